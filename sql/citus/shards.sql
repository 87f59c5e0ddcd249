-- Where rows live under Citus. A shard's number is its place in the order of hash ranges, which the
-- distributed tables share. Citus's catalogs are named only in code that runs where they exist.

-- This node's shards. A table that is copied to every node has no number.
CREATE FUNCTION angarium_internal.shards_here()
RETURNS TABLE (number integer, relation regclass, id bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT angarium_internal.is_distributed() THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT CASE WHEN s.shardminvalue IS NOT NULL THEN s.place END, s.logicalrelid, s.shardid
    FROM (SELECT *, rank() OVER (PARTITION BY logicalrelid
                                 ORDER BY shardminvalue::integer)::integer - 1 AS place
          FROM pg_dist_shard WHERE logicalrelid IN (SELECT oid FROM pg_class
              WHERE relnamespace = 'angarium_internal'::regnamespace)) s
    JOIN pg_dist_placement p USING (shardid)
    JOIN pg_dist_local_group USING (groupid);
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
        SELECT FROM pg_dist_shard s JOIN pg_dist_placement p USING (shardid)
        JOIN pg_dist_local_group USING (groupid)
        WHERE s.shardid = shard_id AND number = (
            SELECT count(*) FROM pg_dist_shard other
            WHERE other.logicalrelid = s.logicalrelid
              AND other.shardminvalue::integer < s.shardminvalue::integer));
END
$$;

CREATE VIEW angarium_internal.queue_shards AS
SELECT number, id FROM angarium_internal.shards_here()
WHERE relation = 'angarium_internal.queue'::regclass;
