-- name: READ_CLOCK
-- The time is read after the snapshot was taken, so all that the snapshot shows was queued before
-- it.
SELECT pg_current_snapshot()::text AS snapshot,
       clock.now,
       (SELECT min(due_at) FROM angarium_internal.queue WHERE scheduled AND due_at > clock.now)
           AS next_due,
       EXISTS (SELECT FROM angarium_internal.url_predicate) AS has_url_predicate
FROM clock_timestamp() AS clock (now);

-- name: TAKE_CHANGED_ENDPOINTS
-- $1 the last snapshot, or NULL for every change. The bound only saves a walk over dead rows.
DELETE FROM angarium_internal.endpoint_changes
WHERE changed_by >= coalesce(pg_snapshot_xmin($1::pg_snapshot), '0')
  AND angarium_internal.is_mine(endpoint_id)
RETURNING endpoint_id, owner;

-- name: FIND_NEW_WORK
-- $1 the last snapshot, $2 its time, $3 now
SELECT endpoint_id, owner, min(due_at) AS first_due, count(*) AS count
FROM (
    -- Transactions that began since. The upper bound leaves out stamps from another server's dump.
    SELECT endpoint_id, owner, due_at FROM angarium_internal.queue
    WHERE queued_by >= pg_snapshot_xmax($1::pg_snapshot)
      AND queued_by < pg_snapshot_xmax(pg_current_snapshot())
    UNION ALL
    -- This round's own, and those that were running then and have committed since.
    SELECT endpoint_id, owner, due_at FROM angarium_internal.queue
    WHERE queued_by = ANY (pg_current_xact_id_if_assigned() || ARRAY(
        SELECT xid FROM pg_snapshot_xip($1::pg_snapshot) AS xid
        WHERE pg_visible_in_snapshot(xid, pg_current_snapshot())))
    UNION ALL
    -- What has fallen due since.
    SELECT endpoint_id, owner, due_at FROM angarium_internal.queue
    WHERE scheduled AND due_at > $2 AND due_at <= $3
) AS new_work
GROUP BY endpoint_id, owner
HAVING angarium_internal.is_mine(endpoint_id);

-- name: SWEEP
-- $1 now. Every endpoint with a delivery that is due or has to be canceled, at one index probe for
-- each endpoint, however long its queue. So the count is only a guess.
WITH RECURSIVE lane AS (
    (SELECT endpoint_id, owner, due_at FROM angarium_internal.queue
     ORDER BY endpoint_id, due_at LIMIT 1)
    UNION ALL
    SELECT next.*
    FROM lane, LATERAL (
        SELECT endpoint_id, owner, due_at FROM angarium_internal.queue
        WHERE endpoint_id > lane.endpoint_id
        ORDER BY endpoint_id, due_at LIMIT 1
    ) AS next
)
SELECT endpoint_id, owner, due_at AS first_due, 15 AS count
FROM lane
WHERE angarium_internal.is_mine(endpoint_id) AND (due_at <= $1 OR NOT EXISTS (
    SELECT FROM angarium_internal.endpoints e
    WHERE (e.id, e.owner) = (lane.endpoint_id, lane.owner) AND e.status IN ('enabled', 'paused')
    OFFSET 0
));

-- name: RECOVER
-- $1 this worker's token. Releases the claims of workers that have died. An interrupted attempt is
-- logged, but does not count against the delivery's retries.
WITH stale AS (
    SELECT ctid, claimed_by FROM angarium_internal.queue
    WHERE (claimed_by <> $1 OR claimed_by IS NULL AND ordinal < 0)
      AND angarium_internal.is_mine(endpoint_id)
), reordered AS (
    -- 0.1.0 left a delivery first in its group while it waited for a retry.
    UPDATE angarium_internal.queue SET ordinal = angarium_internal.own_ordinal(ordinal)
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM angarium_internal.queue
        WHERE ctid = ANY (ARRAY(SELECT ctid FROM stale WHERE claimed_by IS NULL))
        FOR UPDATE SKIP LOCKED))
), orphan AS (
    SELECT ctid FROM stale WHERE claimed_by IS NOT NULL
), unlocked AS (
    SELECT ctid, * FROM angarium_internal.queue
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM orphan)) AND claimed_by <> $1
    FOR UPDATE SKIP LOCKED
), logged AS (
    INSERT INTO angarium_internal.attempts
        (id, delivery_id, endpoint_id, owner, event, attempt, forced, outcome, error, created_at)
    SELECT angarium_internal.new_id(), id, endpoint_id, owner, event, attempt_count + 1, forced,
           'interrupted', 'interrupted: the worker stopped before it recorded a result', claimed_at
    FROM unlocked
), released AS (
    UPDATE angarium_internal.queue
    SET claimed_by = NULL, claimed_at = NULL, queued_by = DEFAULT, updated_at = DEFAULT,
        attempt_count = CASE WHEN restart THEN 0 ELSE attempt_count END, restart = false,
        was_cut_off = true, ordinal = angarium_internal.own_ordinal(ordinal)
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM unlocked))
    RETURNING 1
)
SELECT (SELECT count(*) FROM orphan) AS found, (SELECT count(*) FROM released) AS released;
