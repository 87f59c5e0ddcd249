-- Telling the application what has happened, by callbacks and by operational events.

CREATE FUNCTION angarium_internal.queue_callbacks(callback text, subject_owner text, subject jsonb)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.callback_runs (owner, name, handler, argument)
    SELECT subject_owner, c.name, c.handler, subject || jsonb_build_object('callback', c.name)
    FROM angarium_internal.callbacks c
    WHERE c.name = callback;
    IF FOUND THEN
        PERFORM angarium_internal.wake_worker('maintenance');
    END IF;
END
$$;

-- Queues the callbacks and the operational event for a change, in the transaction that makes it.
CREATE FUNCTION angarium_internal.announce(callback text, subject_owner text, subject jsonb)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id uuid := angarium_internal.new_id();
    -- Delivering an operational event can cause these two again, so there they are not sent.
    is_sent boolean := CASE callback
        WHEN 'delivery_exhausted' THEN subject ->> 'event' NOT LIKE 'angarium.%'
        WHEN 'endpoint_recovered' THEN
            subject_owner <> '(application)'
                OR NOT subject @? '$.subscribed_events[*] ? (@ starts with "angarium.")'
        ELSE true
    END;
BEGIN
    IF NOT angarium_internal.announce_through_outbox(id, callback, subject_owner, subject,
                                                     is_sent) THEN
        PERFORM angarium_internal.queue_callbacks(callback, subject_owner, subject);
        PERFORM angarium_internal.dispatch_checked(
            id, 'angarium.' || callback, subject::text, '(application)')
        WHERE is_sent;
    END IF;
END
$$;
