-- The queue of messages for async handlers.

CREATE FUNCTION angarium_internal.queue_message(message angarium_internal.inbox) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.inbox_queue (id, source_id, owner) VALUES (message.id, message.source_id, message.owner)
    ON CONFLICT (id, owner) DO UPDATE SET due_at = excluded.due_at, failures = 0;
    PERFORM angarium_internal.wake_worker('inbox');
END
$$;

-- Takes a due message from the next source that no other worker is serving, and holds that source
-- until handle_queued lets go. With no message, next_due says when to ask again. The try is
-- committed before the handler runs, so that one which kills its worker is not run for ever.
CREATE FUNCTION angarium_internal.take_message(last_source uuid, OUT message uuid, OUT source uuid, OUT next_due timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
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
        ELSIF pg_try_advisory_lock('angarium_internal.inbox_queue'::regclass::integer, uuid_hash(head.source_id)) THEN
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

    -- This handler may be slow, so a colleague looks after the other sources.
    IF message IS NOT NULL AND (EXISTS (SELECT FROM angarium_internal.inbox_queue q WHERE q.source_id < source)
                             OR EXISTS (SELECT FROM angarium_internal.inbox_queue q WHERE q.source_id > source)) THEN
        PERFORM angarium_internal.wake_worker('inbox');
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.parse_again(message uuid, source text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'parse_again_wrapper';

CREATE FUNCTION angarium_internal.handle_queued(message_to_handle uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queued angarium_internal.inbox_queue;
    message angarium_internal.inbox;
    source angarium_internal.sources;
    outcome angarium_internal.handling;
    has_payload boolean;
    wait double precision;
BEGIN
    SELECT * INTO queued FROM angarium_internal.inbox_queue q
    WHERE q.id = message_to_handle AND q.due_at <= clock_timestamp() FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    source := angarium_internal.effective_source(queued.source_id);
    -- A replayed message that did not parse before gets another chance to.
    PERFORM angarium_internal.parse_again(i.id, source.name) FROM angarium_internal.inbox i
    WHERE (i.id, i.owner) = (queued.id, queued.owner) AND i.payload IS NULL
      AND NOT angarium_internal.is_out_of_tries(queued.tries);
    SELECT i.id, i.source_id, i.owner, i.source, i.key, i.error, i.payload IS NOT NULL
    INTO message.id, message.source_id, message.owner, message.source, message.key, message.error, has_payload
    FROM angarium_internal.inbox i WHERE (i.id, i.owner) = (queued.id, queued.owner) FOR UPDATE;

    IF message.id IS NULL OR source.id IS NULL THEN
        outcome := angarium_internal.ends('failed', 'its source was deleted');
    ELSE
        outcome := CASE WHEN angarium_internal.is_out_of_tries(queued.tries)
                            THEN angarium_internal.ends('failed', 'the handler''s worker stopped each time')
                        WHEN NOT has_payload THEN angarium_internal.unparsed(message.error)
                        ELSE angarium_internal.handle(source, message, may_queue => false, may_run => true) END;
        IF outcome.state IN ('failed', 'deferred') THEN
            wait := angarium_internal.handler_backoff(source.options ->> 'retry_schedule', queued.failures);
            outcome.state := CASE WHEN wait IS NULL THEN 'failed' ELSE 'pending' END;
        END IF;
    END IF;

    PERFORM angarium_internal.mark(message, outcome), pg_advisory_unlock_all();
    IF wait IS NULL THEN
        DELETE FROM angarium_internal.inbox_queue q WHERE (q.id, q.owner) = (queued.id, queued.owner);
    ELSE
        wait := coalesce(outcome.retry_after, wait * (1 + random() * current_setting('angarium.retry_jitter')::float8));
        UPDATE angarium_internal.inbox_queue q
        SET due_at = clock_timestamp() + make_interval(secs => wait), failures = q.failures + 1, tries = 0
        WHERE (q.id, q.owner) = (queued.id, queued.owner);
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
    PERFORM angarium_internal.queue_message(message);
END
$$;
SELECT angarium_internal.describe('replay_message', 'Handles a stored message again, in the background, by today''s routes.');
