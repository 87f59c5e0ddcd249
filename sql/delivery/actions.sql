-- Acting on one delivery. These mark its queue row; the worker does the rest.

-- A delivery's place among those with its ordering key. While it is claimed, the stored one is
-- negative, which puts it first.
CREATE FUNCTION angarium_internal.own_ordinal(ordinal bigint) RETURNS bigint
IMMUTABLE LANGUAGE sql RETURN CASE WHEN ordinal < 0 THEN ordinal + (1::bigint << 62)
    ELSE ordinal END;

CREATE FUNCTION angarium_internal.find_delivery(delivery_id uuid) RETURNS angarium.deliveries
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    delivery angarium.deliveries;
BEGIN
    SELECT * INTO delivery FROM angarium.deliveries WHERE id = delivery_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'delivery % does not exist', delivery_id
            USING ERRCODE = 'no_data_found',
                  HINT = 'Look its id up in angarium.deliveries. '
                         'What dispatch returns is the event_id there.';
    END IF;
    RETURN delivery;
END
$$;

CREATE FUNCTION angarium.redeliver(delivery uuid, force boolean DEFAULT false) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium.deliveries;
    moment timestamptz := clock_timestamp();
    ended angarium_internal.finished;
    event record;
    due timestamptz := CASE WHEN force THEN '-infinity' ELSE moment END;
BEGIN
    -- The row can move between the two tables while this waits for its lock.
    LOOP
        known := angarium_internal.find_delivery(delivery);
        PERFORM angarium_internal.find_endpoint(known.endpoint_id);

        -- An attempt that is under way ends first; restart tells the worker to begin again then.
        UPDATE angarium_internal.queue q
        SET due_at = due, forced = force IS TRUE, canceled = false, queued_by = DEFAULT,
            updated_at = moment,
            restart = q.claimed_by IS NOT NULL,
            attempt_count = CASE WHEN q.claimed_by IS NULL THEN 0 ELSE q.attempt_count END
        WHERE (q.id, q.owner) = (known.id, known.owner);
        EXIT WHEN FOUND;

        DELETE FROM angarium_internal.finished f WHERE (f.id, f.owner) = (known.id, known.owner)
        RETURNING f.* INTO ended;
        CONTINUE WHEN NOT FOUND;
        SELECT e.payload_bytes, e.ordering_key, e.ordinal INTO event
        FROM angarium_internal.events e WHERE (e.id, e.owner) = (ended.event_id, ended.owner);
        IF event.payload_bytes = 0 THEN
            RAISE EXCEPTION 'the delivery''s payload was too large to keep, so it cannot be sent'
                USING ERRCODE = 'invalid_parameter_value',
                      HINT = 'Raise angarium.max_payload_bytes, and write the row again.';
        END IF;
        INSERT INTO angarium_internal.queue
            (id, endpoint_id, event_id, owner, event, created_at, last_attempt_at, due_at, forced,
             payload_bytes,
             ordering_key, ordinal, has_succeeded)
        VALUES (ended.id, ended.endpoint_id, ended.event_id, ended.owner, ended.event,
                ended.created_at, ended.last_attempt_at,
                due, force IS TRUE, coalesce(event.payload_bytes, 0), event.ordering_key,
                event.ordinal, ended.state = 'succeeded');
        EXIT;
    END LOOP;
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;
SELECT angarium_internal.describe('redeliver',
    'Sends a delivery again from any state, with the same id and a new retry cycle.');

CREATE FUNCTION angarium.cancel(delivery uuid) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium.deliveries := angarium_internal.find_delivery(delivery);
    moment timestamptz := clock_timestamp();
    is_claimed boolean;
BEGIN
    UPDATE angarium_internal.queue q
    SET canceled = true, restart = false, forced = false, due_at = '-infinity', queued_by = DEFAULT,
        updated_at = moment
    WHERE (q.id, q.owner) = (known.id, known.owner) AND NOT q.canceled
    RETURNING q.claimed_by IS NOT NULL INTO is_claimed;
    IF is_claimed THEN
        PERFORM angarium_internal.note_change(known.endpoint_id, known.owner);
    END IF;
    PERFORM angarium_internal.wake_worker('deliver');
    RETURN is_claimed IS NOT NULL;
END
$$;
SELECT angarium_internal.describe('cancel',
                                  'Cancels a delivery that has not ended. Returns whether it did.');

-- A procedure that commits can have no SET clause, so every name in it is qualified.
CREATE PROCEDURE angarium.wait_for(
    delivery uuid,
    timeout interval DEFAULT '30s',
    first_attempt boolean DEFAULT false,
    INOUT state text DEFAULT NULL,
    INOUT response_code integer DEFAULT NULL,
    INOUT response_body text DEFAULT NULL,
    INOUT error text DEFAULT NULL
)
LANGUAGE plpgsql AS $$
DECLARE
    deadline pg_catalog.timestamptz := pg_catalog.clock_timestamp() OPERATOR(pg_catalog.+) COALESCE(
        timeout, '30s');
    attempts integer;
    pause double precision := 0.002;
BEGIN
    LOOP
        -- The worker sees only what has committed, and a long wait must hold no snapshot.
        COMMIT;
        SELECT d.state, d.attempt_count, a.response_code, a.response_body, a.error
        INTO state, attempts, response_code, response_body, error
        FROM angarium.deliveries d
        LEFT JOIN angarium.delivery_attempts a ON a.delivery_id OPERATOR(pg_catalog.=) d.id
        WHERE d.id OPERATOR(pg_catalog.=) delivery
        ORDER BY a.created_at DESC LIMIT 1;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'delivery % does not exist', delivery
                USING ERRCODE = 'no_data_found',
                      HINT = 'Pass an id from angarium.deliveries, '
                             'or one that ping or send returned.';
        END IF;
        EXIT WHEN state OPERATOR(pg_catalog.<>) ALL ('{pending, delivering}')
            OR first_attempt AND attempts OPERATOR(pg_catalog.>) 0
            OR pg_catalog.clock_timestamp() OPERATOR(pg_catalog.>=) deadline;
        PERFORM pg_catalog.pg_sleep(pause);
        pause := LEAST(pause OPERATOR(pg_catalog.*) 1.5, 0.1);
    END LOOP;
END
$$;
SELECT angarium_internal.describe('wait_for',
    'Commits, then waits until a delivery has ended or the time is up. '
    'Returns its state and last response.');
