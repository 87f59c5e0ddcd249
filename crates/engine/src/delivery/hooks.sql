-- Calls of users' functions that a delivery waits for. The delivery worker adds and removes them,
-- and the hook worker answers them.

-- name: ADD_CALLS
INSERT INTO angarium_internal.hook_calls (id, endpoint_id, delivery_id, owner, claimed_by)
SELECT unnest($1), unnest($2), unnest($3), unnest($4), $5;

-- name: TAKE_ANSWERS
-- $1 the last snapshot, or NULL for every answer. That bound only saves a walk over dead rows.
-- $2 this worker's token. An answer that no one has taken in an hour was for a worker that died.
DELETE FROM angarium_internal.hook_calls
WHERE answered_by >= coalesce(pg_snapshot_xmin($1::pg_snapshot), '0')
  AND (claimed_by = $2 OR id < angarium_internal.last_id_at(now() - interval '1 hour'))
RETURNING id, blocked, error, sealed_headers;

-- name: NEXT_ENDPOINT
-- $1 the endpoint whose turn it was, $2 those that sit out. It counts a try for the first call.
UPDATE angarium_internal.hook_calls SET tries = tries + 1
WHERE id = coalesce(
    (SELECT id FROM angarium_internal.hook_calls
     WHERE answered_by IS NULL AND endpoint_id <> ALL ($2) AND endpoint_id > $1
     ORDER BY endpoint_id, id LIMIT 1),
    (SELECT id FROM angarium_internal.hook_calls
     WHERE answered_by IS NULL AND endpoint_id <> ALL ($2)
     ORDER BY endpoint_id, id LIMIT 1))
RETURNING endpoint_id;

-- name: LIST_CALLS
SELECT id, delivery_id, owner, claimed_by, tries FROM angarium_internal.hook_calls
WHERE endpoint_id = $1 AND answered_by IS NULL ORDER BY id;

-- name: LOAD_ENDPOINT
SELECT * FROM angarium_internal.endpoints WHERE id = $1 AND owner = $2;

-- name: LOAD_CLAIMED_DELIVERY
SELECT id, event_id, event, attempt_count FROM angarium_internal.queue
WHERE id = $1 AND owner = $2 AND claimed_by = $3;

-- name: FIND_DELIVERY
SELECT * FROM angarium_internal.find_delivery($1);

-- name: LOAD_EVENT
SELECT coalesce(wire_type, name) AS wire_type, created_at, payload FROM angarium_internal.events
WHERE id = $1 AND owner = $2;

-- name: STORE_ANSWER
UPDATE angarium_internal.hook_calls
SET answered_by = pg_current_xact_id(), blocked = $3, error = $4, sealed_headers = $5
WHERE id = $1 AND owner = $2;
