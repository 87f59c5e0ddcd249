-- name: LOAD_SCHEMA
SELECT schema::text FROM angarium_internal.event_types WHERE name = $1 AND schema IS NOT NULL;

-- name: LIST_DEFINED_EVENTS
SELECT name FROM angarium_internal.event_types ORDER BY name LIMIT 50;

-- name: TAKE_IDEMPOTENCY_KEY
-- It waits for another transaction that has taken the same key.
INSERT INTO angarium_internal.idempotency_keys (owner, key, event_id) VALUES ($1, $2, $3)
ON CONFLICT DO NOTHING
RETURNING event_id;

-- name: FIND_IDEMPOTENCY_KEY
SELECT event_id FROM angarium_internal.idempotency_keys WHERE owner = $1 AND key = $2;

-- name: ADD_UNROUTED
INSERT INTO angarium_internal.unrouted
    (event_id, owner, ordering_key, ordinal, decided, undecided, off, is_wanted)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: HAS_UNROUTED
SELECT EXISTS (SELECT FROM angarium_internal.unrouted);

-- name: NEXT_OWNER
-- $1 the owner whose turn it was, $2 those that sit out
SELECT coalesce(
    (SELECT min(owner) FROM angarium_internal.unrouted WHERE owner > $1 AND owner <> ALL ($2)),
    (SELECT min(owner) FROM angarium_internal.unrouted WHERE owner <> ALL ($2)));

-- name: TAKE_UNROUTED
-- $1 the owner. Takes its oldest event, or else the first with that one's ordering key, since the
-- ids of two sessions are in order only to the millisecond.
SELECT event_id, decided, undecided, off FROM angarium_internal.unrouted
WHERE owner = $1 AND event_id = (
    SELECT coalesce(
        (SELECT event_id FROM angarium_internal.unrouted
         WHERE owner = $1 AND ordering_key = oldest.ordering_key ORDER BY ordinal LIMIT 1),
        oldest.event_id)
    FROM (SELECT event_id, ordering_key FROM angarium_internal.unrouted
          WHERE owner = $1 ORDER BY event_id LIMIT 1) AS oldest)
FOR UPDATE SKIP LOCKED;

-- name: LOAD_EVENT
SELECT id, owner, name, created_at, deliver_at, payload_bytes, ordering_key, ordinal, payload
FROM angarium_internal.events WHERE id = $1 AND owner = $2;

-- name: MAY_NODES_LAG
SELECT angarium_internal.may_nodes_lag();

-- name: CONCLUDE_ROUTING
SELECT angarium_internal.conclude_routing(
    event => $1, tenant => $2, left_over => $3, deliveries => $4, is_missed => $5);
