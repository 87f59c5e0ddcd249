-- All that the rest of the SQL asks about Citus. On a single server each does nothing, or the plain
-- thing.

CREATE FUNCTION angarium_internal.is_citus_worker() RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT angarium_internal.is_distributed() THEN
        RETURN false;
    END IF;
    RETURN NOT citus_is_coordinator();
END
$$;

-- What a query of one text value gives on each of the other nodes, or else why it gives nothing.
CREATE FUNCTION angarium_internal.ask_nodes(query text)
RETURNS TABLE (node text, answer text, error text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF angarium_internal.is_distributed() AND NOT angarium_internal.is_citus_worker() THEN
        RETURN QUERY
        SELECT r.nodename || ':' || r.nodeport, CASE WHEN r.success THEN r.result END, CASE
            WHEN NOT r.success THEN r.result END
        FROM run_command_on_workers(query) r ORDER BY 1;
    END IF;
END
$$;

-- A commit shows on the coordinator before it does on the nodes. When this is false, all that
-- showed here before the call shows there too.
CREATE FUNCTION angarium_internal.may_nodes_lag() RETURNS boolean
LANGUAGE sql RETURN EXISTS (
    SELECT FROM angarium_internal.ask_nodes(
        'SELECT count(*) FROM pg_prepared_xacts WHERE database = current_database()')
    WHERE answer IS DISTINCT FROM '0');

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

CREATE FUNCTION angarium_internal.is_sharded(name text) RETURNS boolean
LANGUAGE sql
RETURN angarium_internal.is_distributed() AND name IN ('attempts', 'finished', 'events');

-- Whether a table's shard is on this server. It then stays until the transaction ends.
CREATE FUNCTION angarium_internal.has_rows_here(name text, shard integer) RETURNS boolean
LANGUAGE sql
RETURN CASE WHEN angarium_internal.is_sharded(name)
    THEN (SELECT angarium_internal.hold_shard(id, number) FROM angarium_internal.queue_shards
          WHERE number = shard) IS TRUE
    ELSE true END;

-- The table's next shard on this server, or NULL after the last. Any other table has only shard 0.
CREATE FUNCTION angarium_internal.next_shard(name text, shard integer) RETURNS integer
LANGUAGE sql
RETURN (SELECT min(number) FROM angarium_internal.queue_shards
        WHERE number > shard AND angarium_internal.is_sharded(name));

-- Returns false, having done nothing, unless the tables are distributed.
CREATE FUNCTION angarium_internal.announce_through_outbox(
    id uuid, callback text, subject_owner text, subject jsonb, is_sent boolean
) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT angarium_internal.is_distributed() THEN
        RETURN false;
    END IF;
    PERFORM angarium_internal.put_in_outbox(
        id, callback, subject::text, subject_owner, is_callback => true);
    PERFORM angarium_internal.put_in_outbox(id, 'angarium.' || callback, subject::text,
                                            '(application)')
    WHERE is_sent;
    RETURN true;
END
$$;

CREATE FUNCTION angarium_internal.node_health() RETURNS SETOF angarium.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT f.* FROM angarium_internal.finding('outbox', 'nothing waits to be relayed',
        (SELECT 'events have waited since ' || date_trunc('second', min(created_at))
         || ' to be relayed to their nodes'
         FROM angarium_internal.outbox WHERE created_at < now() - interval '1 minute'),
        'See whether a node is down.') f
    WHERE angarium_internal.is_distributed();
END
$$;

-- Citus wants to be told that a trigger on a shard keeps to its own node, as this one does.
CREATE FUNCTION angarium_internal.allow_triggers_on_shards() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('citus.enable_unsafe_triggers', 'on', true)
    WHERE angarium_internal.is_distributed();
END
$$;

-- Has SET LOCAL reach the other nodes, where the triggers of a distributed table fire.
CREATE FUNCTION angarium_internal.propagate_settings() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('citus.propagate_set_commands', 'local', true)
    WHERE angarium_internal.is_distributed();
END
$$;

-- Citus passes on no grant of an extension's function, and reads shards with the reader's own
-- rights.
CREATE FUNCTION angarium_internal.share_grants() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    views oid[] := '{angarium.endpoints, angarium.events, angarium.deliveries, '
                   'angarium.delivery_attempts}'::regclass[];
    reader regrole;
    grants text := '';
    failure text;
BEGIN
    IF NOT angarium_internal.is_distributed() THEN
        RETURN;
    END IF;
    FOR reader IN
        SELECT acl.grantee FROM pg_class c, aclexplode(c.relacl) acl
        WHERE c.oid = ANY (views) AND acl.privilege_type = 'SELECT'
          AND acl.grantee NOT IN (0, c.relowner)
        GROUP BY 1 HAVING count(DISTINCT c.oid) = cardinality(views)
    LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA angarium_internal TO %1$s;
            GRANT SELECT ON angarium_internal.endpoints, angarium_internal.events,
                angarium_internal.queue,
                angarium_internal.finished, angarium_internal.attempts, angarium_internal.event_types TO %1$s', reader);
        grants := grants || format('GRANT USAGE ON SCHEMA angarium_internal TO %s;', reader);
    END LOOP;
    SELECT concat(grants, string_agg(format('GRANT EXECUTE ON FUNCTION %s TO %s;',
                                            p.oid::regprocedure, acl.grantee::regrole), ''))
    INTO grants
    FROM pg_proc p, aclexplode(p.proacl) acl
    WHERE p.pronamespace = 'angarium'::regnamespace AND p.proname = 'dispatch'
      AND acl.grantee NOT IN (0, p.proowner);
    SELECT node || ': ' || error INTO failure
    FROM angarium_internal.ask_nodes(format('DO %L',
        concat('BEGIN SET LOCAL citus.enable_ddl_propagation = off;', grants, ' END')))
    WHERE error IS NOT NULL;
    IF FOUND THEN
        RAISE WARNING 'could not repeat angarium''s grants on node %', failure
            USING HINT
                = 'Call angarium.distribute() when every node is up and any new role is committed.';
    END IF;
END
$$;
