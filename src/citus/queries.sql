-- name: IS_DISTRIBUTED
SELECT EXISTS (
    SELECT FROM pg_dist_partition WHERE logicalrelid = 'angarium_internal.queue'::regclass);

-- name: LIST_QUEUE_SHARDS
SELECT number, id FROM angarium_internal.queue_shards;

-- name: LIST_SHARD_TABLES
-- $1 the shard's number. A table that is copied to every node has none.
SELECT c.relname AS name, s.id
FROM angarium_internal.shards_here() s JOIN pg_class c ON c.oid = s.relation
WHERE coalesce(s.number, $1) = $1;

-- name: HOLD_SHARD
SELECT angarium_internal.hold_shard($1, $2);

-- name: PUT_IN_OUTBOX
SELECT angarium_internal.put_in_outbox($1, $2, $3, $4, $5, $6, $7);

-- name: HAS_OUTBOX
SELECT EXISTS (SELECT FROM angarium_internal.outbox);

-- name: NEXT_DESTINATION
-- $1 the destination whose turn it was, $2 those that sit out
SELECT coalesce(
    (SELECT min(destination) FROM angarium_internal.outbox
     WHERE destination > $1 AND destination <> ALL ($2)),
    (SELECT min(destination) FROM angarium_internal.outbox WHERE destination <> ALL ($2)));

-- name: RELAY
SELECT angarium_internal.relay($1);

-- name: ASK_FOR_METRICS
SELECT node, answer::jsonb AS families
FROM angarium_internal.ask_nodes('SELECT angarium_internal.server_metrics()')
WHERE answer IS NOT NULL;
