CREATE FUNCTION angarium_internal.history_bytes() RETURNS bigint
LANGUAGE sql
RETURN (SELECT sum(pg_total_relation_size(stored))
        FROM unnest(
            '{events, idempotency_keys, missed, queue, finished, attempts, callback_runs, '
            'inbox}'::text[]) name,
             angarium_internal.stored_in(name) stored);

-- Postgres's statistics lag, so they stand in only where counting would take long. An empty queue
-- can still be a large file, which the walk over an index does not read.
CREATE FUNCTION angarium_internal.queue_length(queue regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET enable_bitmapscan = off AS $$
DECLARE
    most CONSTANT integer := 10000;
    counted bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM (SELECT FROM %s ORDER BY id LIMIT %s) head', queue, most)
        INTO counted;
    RETURN CASE WHEN counted < most THEN counted
        ELSE greatest(most, pg_stat_get_live_tuples(queue)) END;
END
$$;
