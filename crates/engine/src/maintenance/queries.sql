-- name: HAS_WORK
SELECT EXISTS (SELECT FROM angarium_internal.callback_runs WHERE failed_at IS NULL)
    OR EXISTS (SELECT FROM angarium_internal.erasures);

-- name: FINISH_ERASURES
SELECT angarium_internal.finish_erasures();

-- name: PRUNE_BATCH
-- $1 the table, $2 the age in seconds, $3 and $4 the shard and the id to go on after.
-- It gives no row at the table's end.
SELECT shard, last_id
FROM angarium_internal.prune_batch($1, clock_timestamp() - make_interval(secs => $2), $3, $4)
WHERE shard IS NOT NULL;

-- name: TAKE_CALLBACK
UPDATE angarium_internal.callback_runs SET tries = tries + 1
WHERE id = (SELECT id FROM angarium_internal.callback_runs WHERE failed_at IS NULL
            ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id;

-- name: LOAD_CALLBACK
SELECT owner, name, handler, argument::text, tries FROM angarium_internal.callback_runs
WHERE id = $1;

-- name: DELETE_CALLBACK
DELETE FROM angarium_internal.callback_runs WHERE id = $1 AND owner = $2;

-- name: FAIL_CALLBACK
UPDATE angarium_internal.callback_runs SET failed_at = clock_timestamp(), error = $3
WHERE id = $1 AND owner = $2;

-- name: LIST_ENDPOINTS
-- In one order, so that two rotations cannot deadlock.
SELECT id, owner FROM angarium_internal.endpoints ORDER BY id;

-- name: LOCK_ENDPOINT
SELECT * FROM angarium_internal.endpoints WHERE id = $1 AND owner = $2 FOR UPDATE;

-- name: LOCK_SOURCES
SELECT * FROM angarium_internal.sources FOR UPDATE;
