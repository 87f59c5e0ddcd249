CREATE FUNCTION angarium_internal.metrics_text(queue_rows bigint, history_bytes bigint) RETURNS text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'metrics_text_wrapper';

CREATE FUNCTION angarium_internal.history_added() RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'history_added_wrapper';

-- The tables that hold a table's rows on this server: itself, or under Citus its shards.
CREATE FUNCTION angarium_internal.stored_in(name text) RETURNS SETOF regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    whole regclass := 'angarium_internal.' || name;
BEGIN
    IF NOT angarium_internal.is_distributed() THEN
        RETURN NEXT whole;
    ELSIF NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = whole) THEN
        RETURN NEXT whole;
    ELSE
        RETURN QUERY SELECT to_regclass(format('angarium_internal.%s_%s', name, s.id))
        FROM angarium_internal.shards_here() s WHERE s.relation = whole;
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.history_bytes() RETURNS bigint
LANGUAGE sql
RETURN (SELECT sum(pg_total_relation_size(stored))
        FROM unnest('{events, idempotency_keys, missed, queue, finished, attempts, callback_runs, inbox}'::text[]) name,
             angarium_internal.stored_in(name) stored);

-- Postgres's statistics lag, so they stand in only where counting would take long. An empty queue can
-- still be a large file, which the walk over an index does not read.
CREATE FUNCTION angarium_internal.queue_length(queue regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    most CONSTANT integer := 10000;
    counted bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM (SELECT FROM %s ORDER BY id LIMIT %s) head', queue, most) INTO counted;
    RETURN CASE WHEN counted < most THEN counted ELSE greatest(most, pg_stat_get_live_tuples(queue)) END;
END
$$;

CREATE FUNCTION angarium_internal.server_metrics() RETURNS text
LANGUAGE sql
RETURN angarium_internal.metrics_text(
    (SELECT coalesce(sum(angarium_internal.queue_length(stored)), 0)::bigint FROM angarium_internal.stored_in('queue') stored),
    angarium_internal.history_bytes());

-- Every server has the same lines in the same order. Those of Citus's other nodes get a label.
CREATE FUNCTION angarium_internal.sending_metrics() RETURNS text
LANGUAGE sql
RETURN (
    SELECT string_agg(CASE WHEN node = '' THEN line
        ELSE replace(regexp_replace(line, '[{ ]', format(E'{node="%s"}\\&', node)), '}{', ',') END || E'\n', '' ORDER BY place, node)
    FROM (SELECT '', angarium_internal.server_metrics()
          UNION ALL SELECT node, answer FROM angarium_internal.ask_nodes('SELECT angarium_internal.server_metrics()')
         ) AS servers (node, lines),
         string_to_table(rtrim(lines, E'\n'), E'\n') WITH ORDINALITY AS lines (line, place)
    WHERE node = '' OR NOT line ^@ '#');

-- A source's name and a reason hold no character that a label would have to escape.
CREATE FUNCTION angarium.metrics() RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE sql
RETURN angarium_internal.sending_metrics() || (
    SELECT string_agg(format(E'# HELP %1$s %2$s\n# TYPE %1$s gauge\n%1$s %3$s\n', name, help, value), '')
    FROM (VALUES
        ('angarium_broken_watches', 'Watches that were lost, are disabled or lack a column that they need.',
         (SELECT count(*) FROM angarium.watches WHERE problem IS NOT NULL)),
        ('angarium_broken_functions', 'Registered functions that can no longer be called.',
         (SELECT count(*) FROM angarium_internal.broken_functions))
    ) AS gauge (name, help, value)
) || (
    SELECT string_agg(format(E'# HELP %1$s %2$s\n# TYPE %1$s counter\n', family.name, family.help) || coalesce((
        SELECT string_agg(format(E'%s{source="%s",%s="%s"} %s\n', family.name, s.name, family.label, c.label,
                                 CASE WHEN family.is_time THEN c.seconds ELSE c.count END), '' ORDER BY s.name, c.label)
        FROM angarium_internal.inbound_counts() c JOIN angarium_internal.sources s ON s.id = c.source_id
        WHERE c.is_rejection = (family.label = 'reason')), ''), '')
    FROM (VALUES
        ('angarium_rejections_total', 'Inbound requests that did not verify.', 'reason', false),
        ('angarium_handler_runs_total', 'Runs of inbound handlers.', 'outcome', false),
        ('angarium_handler_seconds_total', 'Time that those runs took.', 'outcome', true)
    ) AS family (name, help, label, is_time)
);
SELECT angarium_internal.describe('metrics', 'This database''s counters as Prometheus text. They start again with the server.');

CREATE FUNCTION angarium_internal.reset_metrics() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'reset_metrics_wrapper';
