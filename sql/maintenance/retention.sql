-- The statement that prunes a table's rows from after id $1 up to id $2 which are older than $3,
-- and counts them. Rows that someone has locked are left for the next pass.
CREATE FUNCTION angarium_internal.pruning(history text) RETURNS text
IMMUTABLE LANGUAGE sql RETURN CASE history
    WHEN 'attempts' THEN $$
        WITH pruned AS (
            DELETE FROM angarium_internal.attempts WHERE ctid = ANY (ARRAY(
                SELECT a.ctid FROM angarium_internal.attempts a
                WHERE a.delivery_id > $1 AND a.delivery_id <= $2 AND a.created_at < $3
                  AND NOT EXISTS (SELECT FROM angarium_internal.queue q
                                  WHERE (q.id, q.owner) = (a.delivery_id, a.owner) OFFSET 0)
                FOR UPDATE SKIP LOCKED))
            RETURNING 1
        )$$
    WHEN 'finished' THEN $$
        WITH pruned AS (
            DELETE FROM angarium_internal.finished WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM angarium_internal.finished
                WHERE id > $1 AND id <= $2 AND updated_at < $3
                FOR UPDATE SKIP LOCKED))
            RETURNING id, endpoint_id
        ), their_attempts AS (
            DELETE FROM angarium_internal.attempts
            WHERE delivery_id = ANY (ARRAY(SELECT id FROM pruned))
        ), their_one_offs AS (
            DELETE FROM angarium_internal.endpoints
            WHERE id = ANY (ARRAY(SELECT endpoint_id FROM pruned)) AND one_off
        )$$
    WHEN 'events' THEN $$
        WITH unused AS MATERIALIZED (
            SELECT e.ctid AS place, e.id FROM angarium_internal.events e
            WHERE e.id > $1 AND e.id <= $2 AND greatest(e.created_at, e.deliver_at) < $3
              AND NOT EXISTS (SELECT FROM angarium_internal.queue q
                              WHERE (q.event_id, q.owner) = (e.id, e.owner) OFFSET 0)
              AND NOT EXISTS (SELECT FROM angarium_internal.unrouted u
                              WHERE (u.owner, u.event_id) = (e.owner, e.id) OFFSET 0)
              AND NOT EXISTS (SELECT FROM angarium_internal.finished f
                              WHERE (f.event_id, f.owner) = (e.id, e.owner) OFFSET 0)
            FOR UPDATE SKIP LOCKED
        ), misses AS (
            DELETE FROM angarium_internal.missed WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM angarium_internal.missed
                WHERE event_id = ANY (ARRAY(SELECT id FROM unused))
                FOR UPDATE SKIP LOCKED))
            RETURNING event_id, endpoint_id
        ), replayed AS (
            SELECT event_id, endpoint_id FROM angarium_internal.missed
            WHERE event_id = ANY (ARRAY(SELECT id FROM unused))
            EXCEPT TABLE misses
        ), pruned AS (
            DELETE FROM angarium_internal.events
            WHERE ctid = ANY (ARRAY(SELECT place FROM unused
                                    WHERE id NOT IN (SELECT event_id FROM replayed)))
            RETURNING owner, idempotency_key
        ), their_keys AS (
            DELETE FROM angarium_internal.idempotency_keys k USING pruned p
            WHERE (k.owner, k.key) = (p.owner, p.idempotency_key) AND p.idempotency_key IS NOT NULL
        )$$
    WHEN 'inbox' THEN $$
        WITH pruned AS (
            DELETE FROM angarium_internal.inbox WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM angarium_internal.inbox
                WHERE id > $1 AND id <= $2 AND greatest(received_at, handled_at) < $3
                  AND state <> 'pending'
                FOR UPDATE SKIP LOCKED))
            RETURNING 1
        )$$
    WHEN 'callback_runs' THEN $$
        WITH pruned AS (
            DELETE FROM angarium_internal.callback_runs WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM angarium_internal.callback_runs
                WHERE id > $1 AND id <= $2 AND failed_at < $3
                FOR UPDATE SKIP LOCKED))
            RETURNING 1
        )$$
END || ' SELECT count(*) FROM pruned';

-- Prunes the next thousand rows of one table on this server. It gives where to go on, or NULL at
-- the end. Ids begin with their time, so the walk ends at the cutoff and needs no index of its own.
CREATE FUNCTION angarium_internal.prune_batch(
    history text, cutoff timestamptz, INOUT shard integer, INOUT last_id uuid, OUT removed bigint
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    after uuid := last_id;
BEGIN
    removed := 0;
    last_id := NULL;
    IF angarium_internal.has_rows_here(history, shard) THEN
        EXECUTE angarium_internal.on_shard(format(
            'SELECT id FROM (SELECT %1$I AS id FROM angarium_internal.%2$I WHERE %1$I > $1 AND %1$I <= $2 ORDER BY 1 LIMIT 1000) batch
             ORDER BY id DESC LIMIT 1',
            CASE history WHEN 'attempts' THEN 'delivery_id' ELSE 'id' END, history), shard)
        INTO last_id USING after, angarium_internal.last_id_at(cutoff);
    END IF;
    IF last_id IS NOT NULL THEN
        EXECUTE angarium_internal.on_shard(angarium_internal.pruning(history), shard)
            INTO removed USING after, last_id, cutoff;
    ELSE
        shard := angarium_internal.next_shard(history, shard);
        last_id := '00000000-0000-0000-0000-000000000000';
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.prune_table(history text, cutoff timestamptz) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    node record;
    total bigint;
BEGIN
    WITH RECURSIVE batch (shard, last_id, removed) AS (
        SELECT 0, '00000000-0000-0000-0000-000000000000'::uuid, 0::bigint
        UNION ALL
        SELECT next.* FROM batch,
               angarium_internal.prune_batch(history, cutoff, batch.shard, batch.last_id) AS next
        WHERE next.shard IS NOT NULL
    )
    SELECT sum(removed) INTO total FROM batch;
    FOR node IN
        SELECT * FROM angarium_internal.ask_nodes(
            format('SELECT angarium_internal.prune_table(%L, %L)', history,
                   to_json(cutoff) #>> '{}'))
    LOOP
        IF node.error IS NOT NULL THEN
            RAISE WARNING 'angarium could not prune % on node %: %', history, node.node, node.error;
        END IF;
        total := total + coalesce(node.answer::bigint, 0);
    END LOOP;
    RETURN total;
END
$$;

CREATE FUNCTION angarium.prune(
    older_than interval, attempts_only boolean DEFAULT false,
    OUT attempts bigint, OUT deliveries bigint, OUT events bigint, OUT messages bigint
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz;
BEGIN
    IF older_than IS NULL OR older_than NOT BETWEEN '0' AND '1000 years' THEN
        RAISE EXCEPTION 'older_than must be an age between 0 and 1000 years'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give an interval, such as ''90 days''.';
    END IF;
    cutoff := clock_timestamp() - older_than;
    PERFORM angarium_internal.prune_table('callback_runs', cutoff);
    attempts := angarium_internal.prune_table('attempts', cutoff);
    deliveries := CASE WHEN attempts_only THEN 0
        ELSE angarium_internal.prune_table('finished', cutoff) END;
    events := CASE WHEN attempts_only THEN 0
        ELSE angarium_internal.prune_table('events', cutoff) END;
    messages := CASE WHEN attempts_only THEN 0
        ELSE angarium_internal.prune_table('inbox', cutoff) END;
END
$$;

-- An untyped literal comes here. As an interval, '30' would be thirty seconds, and nearly all
-- history would go. It runs with the caller's own right to the function above.
CREATE FUNCTION angarium.prune(
    older_than text, attempts_only boolean DEFAULT false,
    OUT attempts bigint, OUT deliveries bigint, OUT events bigint, OUT messages bigint
)
SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    IF older_than ~ '^[[:space:]+]*[0-9.]*[1-9][0-9.]*[[:space:]]*$' THEN
        RAISE EXCEPTION 'older_than has no unit'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give an interval, such as ''90 days''.';
    END IF;
    SELECT * INTO attempts, deliveries, events, messages
    FROM angarium.prune(older_than::interval, attempts_only);
END
$$;
SELECT angarium_internal.describe('prune',
    'Deletes finished deliveries, their attempts and events, and received messages past an age. '
    'Returns how many of each.');
