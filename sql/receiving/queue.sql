-- The queue of messages for async handlers.

-- Takes a due message from the next source that no other worker is serving, and holds that source
-- until the message is handled. With no message, next_due says when to ask again. The try is
-- committed before the handler runs, so that one which kills its worker is not run for ever.
CREATE FUNCTION angarium_internal.take_message(last_source uuid, OUT message uuid, OUT source uuid,
                                               OUT next_due timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET enable_bitmapscan = off AS $$
DECLARE
    head record;
    wrapped boolean := false;
BEGIN
    PERFORM pg_advisory_unlock_all();
    source := last_source;
    LOOP
        SELECT q.source_id, q.due_at INTO head FROM angarium_internal.inbox_queue q
        WHERE q.source_id > source ORDER BY q.source_id, q.due_at LIMIT 1;
        EXIT WHEN wrapped AND (head.source_id <= last_source) IS NOT TRUE;
        wrapped := wrapped OR head.source_id IS NULL;
        source := coalesce(head.source_id, '00000000-0000-0000-0000-000000000000');
        IF head.due_at > clock_timestamp() THEN
            next_due := least(next_due, head.due_at);
        ELSIF pg_try_advisory_lock('angarium_internal.inbox_queue'::regclass::integer,
                                   uuid_hash(head.source_id)) THEN
            UPDATE angarium_internal.inbox_queue SET tries = tries + 1
            WHERE id = (SELECT q.id FROM angarium_internal.inbox_queue q WHERE q.source_id = source
                AND q.due_at <= statement_timestamp()
                        ORDER BY q.due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
            RETURNING id INTO message;
            EXIT WHEN FOUND;
            next_due := least(next_due, clock_timestamp() + '100ms');
            PERFORM pg_advisory_unlock_all();
        END IF;
    END LOOP;

    -- This handler may be slow, so another worker looks after the other sources.
    IF message IS NOT NULL
        AND (EXISTS (SELECT FROM angarium_internal.inbox_queue q WHERE q.source_id < source)
                             OR EXISTS (SELECT FROM angarium_internal.inbox_queue q
                                        WHERE q.source_id > source)) THEN
        PERFORM angarium_internal.wake_worker('inbox');
    END IF;
END
$$;

CREATE FUNCTION angarium.replay_message(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    message angarium_internal.inbox;
BEGIN
    -- The queue's row first, as a worker takes them.
    PERFORM FROM angarium_internal.inbox_queue q WHERE q.id = replay_message.id FOR UPDATE;
    UPDATE angarium_internal.inbox i SET state = 'pending'
    WHERE i.id = replay_message.id RETURNING * INTO message;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'message % does not exist', id
            USING ERRCODE = 'no_data_found', HINT = 'Look its id up in angarium.inbox.';
    END IF;
    INSERT INTO angarium_internal.inbox_queue (id, source_id, owner)
    VALUES (message.id, message.source_id, message.owner)
    ON CONFLICT ON CONSTRAINT inbox_queue_pkey DO UPDATE SET due_at = excluded.due_at, failures = 0;
    PERFORM angarium_internal.wake_worker('inbox');
END
$$;
SELECT angarium_internal.describe('replay_message',
    'Handles a stored message again, in the background, by today''s routes.');
