-- Telling the application what has happened, by callbacks and by operational events.

CREATE FUNCTION angarium_internal.dispatch_checked(
    id uuid, event text, payload text, owner text,
    idempotency_key text DEFAULT NULL, deliver_at timestamptz DEFAULT NULL, ordering_key text DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'dispatch_checked_wrapper';

CREATE FUNCTION angarium_internal.queue_callbacks(callback text, subject_owner text, subject jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.callback_runs (owner, name, handler, argument)
    SELECT subject_owner, c.name, c.handler, subject || jsonb_build_object('callback', c.name)
    FROM angarium_internal.callbacks c
    WHERE c.name = callback;
    IF FOUND THEN
        PERFORM angarium_internal.wake_worker('chores');
    END IF;
END
$$;

-- Queues the callbacks and the operational event for a change, in the transaction that makes it.
CREATE FUNCTION angarium_internal.announce(callback text, subject_owner text, subject jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id uuid := angarium_internal.new_id();
    -- Delivering an operational event can cause these two again, so there they are not sent.
    is_sent boolean := CASE callback
        WHEN 'delivery_exhausted' THEN subject ->> 'event' NOT LIKE 'angarium.%'
        WHEN 'endpoint_recovered' THEN
            subject_owner <> '(application)' OR NOT subject @? '$.subscribed_events[*] ? (@ starts with "angarium.")'
        ELSE true
    END;
BEGIN
    IF angarium_internal.is_distributed() THEN
        PERFORM angarium_internal.put_in_outbox(id, callback, subject::text, subject_owner, is_callback => true);
        PERFORM angarium_internal.put_in_outbox(id, 'angarium.' || callback, subject::text, '(application)') WHERE is_sent;
    ELSE
        PERFORM angarium_internal.queue_callbacks(callback, subject_owner, subject);
        PERFORM angarium_internal.dispatch_checked(id, 'angarium.' || callback, subject::text, '(application)') WHERE is_sent;
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.announce_endpoint(callback text, endpoint angarium_internal.endpoints, reason text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shown angarium.endpoints;
BEGIN
    SELECT * INTO shown FROM angarium.endpoints e WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    IF FOUND THEN
        PERFORM angarium_internal.announce(
            callback, shown.owner, to_jsonb(shown) || jsonb_strip_nulls(jsonb_build_object('endpoint_id', shown.id, 'reason', reason)));
    END IF;
END
$$;
