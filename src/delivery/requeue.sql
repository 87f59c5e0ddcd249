-- $1 queue rows, $2 attempt counts, $3 the times of the last attempts, $4 the times of the retries, if any,
-- $5 whether each has ever succeeded, $6 whether its attempt timed out, if there was one
UPDATE angarium_internal.queue q
SET claimed_by = NULL, claimed_at = NULL, queued_by = DEFAULT, updated_at = DEFAULT, restart = false,
    attempt_count = CASE WHEN q.restart THEN 0 ELSE result.attempt_count END,
    last_attempt_at = result.last_attempt_at,
    due_at = CASE WHEN q.canceled THEN q.due_at ELSE coalesce(result.retry_at, q.due_at) END,
    scheduled = q.scheduled OR result.retry_at IS NOT NULL,
    was_cut_off = coalesce(result.timed_out, q.was_cut_off),
    has_succeeded = result.has_succeeded,
    ordinal = angarium_internal.own_ordinal(q.ordinal),
    -- Force lasts for one attempt.
    forced = q.forced AND result.retry_at IS NULL
FROM unnest($1, $2, $3, $4, $5, $6) AS result (place, attempt_count, last_attempt_at, retry_at, has_succeeded, timed_out)
WHERE q.ctid = result.place
