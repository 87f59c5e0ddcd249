-- Where rows live under Citus. A shard's number is its place in the order of hash ranges, which the
-- distributed tables share. Citus's catalogs are named only in code that runs where they exist.

CREATE FUNCTION angarium_internal.is_distributed() RETURNS boolean
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'is_distributed_wrapper';

CREATE FUNCTION angarium_internal.is_citus_worker() RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT angarium_internal.is_distributed() THEN
        RETURN false;
    END IF;
    RETURN NOT citus_is_coordinator();
END
$$;

-- This node's shards. A table that is copied to every node has no number.
CREATE FUNCTION angarium_internal.shards_here() RETURNS TABLE (number integer, relation regclass, id bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT angarium_internal.is_distributed() THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT CASE WHEN s.shardminvalue IS NOT NULL THEN s.place END, s.logicalrelid, s.shardid
    FROM (SELECT *, rank() OVER (PARTITION BY logicalrelid ORDER BY shardminvalue::integer)::integer - 1 AS place
          FROM pg_dist_shard WHERE logicalrelid IN (SELECT oid FROM pg_class WHERE relnamespace = 'angarium_internal'::regnamespace)) s
    JOIN pg_dist_placement p USING (shardid)
    JOIN pg_dist_local_group USING (groupid);
END
$$;

-- The statement with one shard's tables in place of the distributed ones, so that Citus has no part in it.
CREATE FUNCTION angarium_internal.on_shard(statement text, shard integer) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here record;
BEGIN
    FOR here IN SELECT * FROM angarium_internal.shards_here() s WHERE coalesce(s.number, shard) = shard LOOP
        statement := regexp_replace(statement, here.relation || E'\\M', E'\\&_' || here.id, 'g');
    END LOOP;
    RETURN statement;
END
$$;

-- Keeps a shard from moving until the transaction ends, as Citus's own writes do.
-- Returns false if it is not on this node, or a split has given it another number.
CREATE FUNCTION angarium_internal.hold_shard(shard_id bigint, number integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    share_mode CONSTANT integer := 5;
BEGIN
    PERFORM lock_shard_metadata(share_mode, ARRAY[shard_id]);
    PERFORM set_config('citus.enable_manual_changes_to_shards', 'on', true);
    RETURN EXISTS (
        SELECT FROM pg_dist_shard s JOIN pg_dist_placement p USING (shardid) JOIN pg_dist_local_group USING (groupid)
        WHERE s.shardid = shard_id AND number = (
            SELECT count(*) FROM pg_dist_shard other
            WHERE other.logicalrelid = s.logicalrelid AND other.shardminvalue::integer < s.shardminvalue::integer));
END
$$;

CREATE VIEW angarium_internal.queue_shards AS
SELECT number, id FROM angarium_internal.shards_here() WHERE relation = 'angarium_internal.queue'::regclass;

-- What a query of one text value gives on each of the other nodes, or else why it gives nothing.
CREATE FUNCTION angarium_internal.ask_nodes(query text) RETURNS TABLE (node text, answer text, error text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF angarium_internal.is_distributed() AND NOT angarium_internal.is_citus_worker() THEN
        RETURN QUERY
        SELECT r.nodename || ':' || r.nodeport, CASE WHEN r.success THEN r.result END, CASE WHEN NOT r.success THEN r.result END
        FROM run_command_on_workers(query) r ORDER BY 1;
    END IF;
END
$$;
