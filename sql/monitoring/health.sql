-- Passes, with `fine` as its detail, unless there is a `problem`.
CREATE FUNCTION angarium_internal.finding(name text, fine text, problem text, hint text)
RETURNS angarium.finding
IMMUTABLE LANGUAGE sql
RETURN (name, problem IS NULL, coalesce(problem, fine),
        CASE WHEN problem IS NOT NULL THEN hint END)::angarium.finding;

-- What this server has to say of itself, given the keys that the database's secrets need.
CREATE FUNCTION angarium_internal.server_health(needed_keys text[]) RETURNS SETOF angarium.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state record;
    schema_version text := (SELECT extversion FROM pg_extension WHERE extname = 'angarium');
    is_standby boolean := pg_is_in_recovery();
    absent_keys text;
BEGIN
    SELECT * INTO state FROM angarium_internal.server_state();
    PERFORM pg_stat_clear_snapshot();
    -- A standby has no worker that would do this.
    PERFORM angarium_internal.share_keys() WHERE is_standby;
    absent_keys := angarium_internal.missing_keys(needed_keys);
    RETURN NEXT angarium_internal.finding('version', schema_version,
        CASE WHEN schema_version <> state.library_version THEN
            format('the schema is version %s and the loaded library %s, so workers wait',
                   schema_version, state.library_version) END,
        'Restart the server if the package was upgraded, '
        'then run ALTER EXTENSION angarium UPDATE.');
    RETURN NEXT angarium_internal.finding('enabled', 'angarium.enabled is on',
        CASE WHEN NOT current_setting('angarium.enabled')::boolean
            THEN 'angarium.enabled is off, so nothing is sent' END,
        'Set angarium.enabled = on, and reload.');
    RETURN NEXT angarium_internal.finding('host', 'this machine may send',
        'this machine, ' || angarium_internal.unlisted_host()
            || ', is not in angarium.sending_hosts, so it sends and handles nothing',
        'If it has taken the original''s place, add it to angarium.sending_hosts, and reload.');
    RETURN NEXT angarium_internal.finding('resumed', 'this database is not a held copy',
        CASE WHEN angarium_internal.standing() = 'copy'
            THEN 'this database was restored, cloned or copied, '
                 'so it sends and handles nothing' END,
        'If it has taken the original''s place, call angarium.resume().');
    RETURN NEXT angarium_internal.finding('writable',
        CASE WHEN is_standby THEN 'this is a standby, which sends nothing until it is promoted'
            ELSE 'this is a primary' END,
        (SELECT 'the server is set to be read-only, so workers wait' FROM pg_settings
         WHERE name = 'default_transaction_read_only' AND setting = 'on'
           AND source IN ('configuration file', 'command line')
           AND NOT is_standby),
        'Set default_transaction_read_only = off, and reload.');
    RETURN NEXT angarium_internal.finding('key',
        'keys in use: ' || coalesce(nullif(array_to_string(needed_keys, ', '), ''), 'none'),
        CASE WHEN absent_keys IS NOT NULL
            THEN coalesce((SELECT max(problem) FROM angarium_internal.keys_in_file()),
                format('secrets are sealed under key %s, which is not in the key file',
                       absent_keys)) END,
        CASE WHEN is_standby THEN 'Copy the primary''s key file to this standby.'
             WHEN angarium_internal.is_citus_worker()
                 THEN 'Copy the coordinator''s key file to this node.'
             ELSE 'Add the lines of the key file from your backup, or from the original server, '
                  'to angarium.key_file.' END);
    RETURN NEXT angarium_internal.finding('slots', 'no worker is waiting for a slot',
        CASE WHEN state.is_short_of_slots
            THEN 'there is no free background worker slot, '
                 'so workers take turns or cannot start' END,
        'Raise max_worker_processes, and restart.');
    RETURN NEXT angarium_internal.finding('worker', 'workers start when there is work',
        CASE WHEN is_standby THEN NULL
             WHEN NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'angarium launcher')
                 THEN 'the launcher is not running, so no worker can start'
             ELSE (SELECT format('the %s is %s', backend_type, query) FROM pg_stat_activity
                   WHERE datname = current_database() AND backend_type ^@ 'angarium'
                     AND query ^@ 'waiting after an error' LIMIT 1)
        END,
        'See the server''s log. Look for a full disk, a lock on angarium''s tables, '
        'or too low a max_worker_processes.');
    RETURN NEXT angarium_internal.finding('history',
        format('history takes %s; about %s was added in the %s since the server started',
               pg_size_pretty(angarium_internal.history_bytes()),
               pg_size_pretty(angarium_internal.history_added()),
               date_trunc('second', clock_timestamp() - pg_postmaster_start_time())),
        NULL, NULL);
    RETURN QUERY SELECT * FROM angarium_internal.node_health();
END
$$;

CREATE FUNCTION angarium_internal.backlog_health(cutoff timestamptz) RETURNS angarium.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    late record;
BEGIN
    -- One index probe for each endpoint, however long its queue.
    SELECT count(*) AS endpoints, min(head.due_at) AS since INTO late
    FROM angarium_internal.endpoints e, LATERAL (
        SELECT q.due_at FROM angarium_internal.queue q
        WHERE q.endpoint_id = e.id AND q.owner = e.owner AND q.due_at > '-infinity'
          AND q.due_at < cutoff
        ORDER BY q.due_at LIMIT 1
    ) AS head
    WHERE e.status = 'enabled';
    RETURN angarium_internal.finding('backlog', 'no delivery is overdue',
        CASE WHEN late.endpoints > 0
            THEN format('%s of the enabled endpoints have overdue deliveries, the oldest since %s',
                        late.endpoints, date_trunc('second', late.since)) END,
        'If all else is well, find them in angarium.endpoint_stats: they are slow, '
        'rate-limited or behind an open breaker.');
END
$$;

CREATE FUNCTION angarium.health(max_delay interval DEFAULT '5 minutes')
RETURNS SETOF angarium.finding
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz := clock_timestamp() - max_delay;
    keys text[] := '{}';
    unreachable text := (SELECT string_agg(node, ', ') FROM angarium_internal.ask_nodes('SELECT 1')
                         WHERE error IS NOT NULL);
    late record;
BEGIN
    -- These two read every node's shards.
    IF unreachable IS NULL THEN
        keys := ARRAY(SELECT key_id FROM angarium_internal.keys_in_use ORDER BY 1);
        RETURN NEXT angarium_internal.backlog_health(cutoff);
    ELSE
        RETURN NEXT angarium_internal.finding('nodes', NULL, 'no answer from ' || unreachable,
            'Start that node. Its owners'' deliveries wait until then.');
    END IF;
    RETURN QUERY SELECT * FROM angarium_internal.server_health(keys);
    RETURN QUERY
    SELECT f.name, f.ok, format('node %s: %s', n.node, f.detail), f.hint
    FROM angarium_internal.ask_nodes(
        format('SELECT json_agg(f) FROM angarium_internal.server_health(%L) f', keys)) n,
         json_populate_recordset(NULL::angarium.finding, n.answer::json) f;
    RETURN NEXT angarium_internal.finding('watches', 'every watch is in order',
        (SELECT left(string_agg(format('%s: %s', relation, problem), '; '), 1000)
         FROM angarium.watches WHERE problem IS NOT NULL),
        'Call angarium.watch for the table again, or angarium.unwatch.');
    RETURN NEXT angarium_internal.finding('functions', 'every registered function can be called',
        (SELECT left(string_agg(format('%s of %s: %s', function, purpose, problem), '; '), 1000)
         FROM angarium_internal.broken_functions),
        'Register the function again under its new name, owner or role, '
        'or remove the registration.');

    SELECT count(*) AS events, min(e.created_at) AS since INTO late
    FROM angarium_internal.unrouted e WHERE e.created_at < cutoff;
    RETURN NEXT angarium_internal.finding('routing', 'no event is overdue for its filters',
        CASE WHEN late.events > 0
            THEN format('%s events wait for their endpoints'' filters, the oldest since %s',
                        late.events, date_trunc('second', late.since)) END,
        'If all else is well, an owner has more filters, or slower ones, '
        'than its events leave time for.');

    SELECT count(*) AS messages, min(q.due_at) AS since INTO late
    FROM angarium_internal.inbox_queue q WHERE q.due_at < cutoff;
    RETURN NEXT angarium_internal.finding('inbox', 'no message is overdue',
        CASE WHEN late.messages > 0
            THEN format('%s of the received messages are overdue, the oldest since %s',
                        late.messages, date_trunc('second', late.since)) END,
        'If all else is well, their handlers are slow: '
        'see angarium_handler_seconds_total in angarium.metrics().');
END
$$;
SELECT angarium_internal.describe('health',
    'One row for each way that work can be stuck, with the fix where it is.');
