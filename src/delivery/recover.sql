-- $1 this worker's token. Releases the claims of workers that have died, and counts those
-- released and those found. An interrupted attempt is logged but not counted.
WITH stale AS (
    SELECT ctid, claimed_by FROM angarium_internal.queue
    WHERE (claimed_by <> $1 OR claimed_by IS NULL AND ordinal < 0) AND angarium_internal.is_mine(endpoint_id)
), reordered AS (
    -- 0.1.0 left a delivery first in its line while it waited for a retry.
    UPDATE angarium_internal.queue SET ordinal = angarium_internal.own_ordinal(ordinal)
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM angarium_internal.queue
                            WHERE ctid = ANY (ARRAY(SELECT ctid FROM stale WHERE claimed_by IS NULL)) FOR UPDATE SKIP LOCKED))
), orphan AS (
    SELECT ctid FROM stale WHERE claimed_by IS NOT NULL
), unlocked AS (
    SELECT ctid, * FROM angarium_internal.queue
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM orphan)) AND claimed_by <> $1
    FOR UPDATE SKIP LOCKED
), logged AS (
    INSERT INTO angarium_internal.attempts (id, delivery_id, endpoint_id, owner, event, attempt, forced, outcome, error,
        created_at)
    SELECT angarium_internal.new_id(), id, endpoint_id, owner, event, attempt_count + 1, forced, 'interrupted',
           'interrupted: the worker stopped before it recorded a result', claimed_at
    FROM unlocked
), released AS (
    UPDATE angarium_internal.queue
    SET claimed_by = NULL, claimed_at = NULL, queued_by = DEFAULT, updated_at = DEFAULT, was_cut_off = true,
        attempt_count = CASE WHEN restart THEN 0 ELSE attempt_count END, restart = false,
        ordinal = angarium_internal.own_ordinal(ordinal)
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM unlocked))
    RETURNING 1
)
SELECT (SELECT count(*) FROM released), (SELECT count(*) FROM orphan)
