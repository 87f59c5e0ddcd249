CREATE FUNCTION angarium_internal.metrics_text(queue_rows bigint, history_bytes bigint) RETURNS text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'metrics_text_wrapper';

CREATE FUNCTION angarium_internal.history_added() RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'history_added_wrapper';

-- The tables that hold a table's rows on this server: itself, and under Citus its shards.
CREATE FUNCTION angarium_internal.stored_in(name text) RETURNS SETOF regclass
LANGUAGE sql
BEGIN ATOMIC
    SELECT to_regclass('angarium_internal.' || name || suffix)
    FROM (SELECT '' UNION ALL SELECT '_' || id FROM angarium_internal.shards_here()
          WHERE relation = to_regclass('angarium_internal.' || name)) AS tables (suffix);
END;

CREATE FUNCTION angarium_internal.history_bytes() RETURNS bigint
LANGUAGE sql
RETURN (SELECT sum(pg_total_relation_size(stored))
        FROM unnest('{events, idempotency_keys, missed, queue, finished, attempts, callback_runs, inbox}'::text[]) name,
             angarium_internal.stored_in(name) stored);

CREATE FUNCTION angarium_internal.server_metrics() RETURNS text
LANGUAGE sql
RETURN angarium_internal.metrics_text(
    (SELECT sum(pg_stat_get_live_tuples(stored))::bigint FROM angarium_internal.stored_in('queue') stored),
    angarium_internal.history_bytes());

-- Every server has the same lines in the same order. Those of Citus's other nodes get a label.
CREATE FUNCTION angarium_internal.sending_metrics() RETURNS text
LANGUAGE sql
RETURN (
    SELECT string_agg(CASE WHEN node = '' THEN line
        ELSE replace(regexp_replace(line, '[{ ]', format('{node="%s"}\&', node)), '}{', ',') END || E'\n', '' ORDER BY place, node)
    FROM (SELECT '', angarium_internal.server_metrics()
          UNION ALL SELECT node, answer FROM angarium_internal.ask_nodes('SELECT angarium_internal.server_metrics()')
         ) AS servers (node, lines),
         string_to_table(rtrim(lines, E'\n'), E'\n') WITH ORDINALITY AS lines (line, place)
    WHERE node = '' OR NOT line ^@ '#');

-- A source's name and a reason hold no character that a label would have to escape.
CREATE FUNCTION angarium.metrics() RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE sql
RETURN angarium_internal.sending_metrics() || (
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
