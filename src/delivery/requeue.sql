-- $1 queue rows, $2 the time of the attempt if one was made, $3 the time of the retry if there is one
UPDATE angarium_internal.queue q
SET claimed_by = NULL, claimed_at = NULL, queued_by = DEFAULT, updated_at = DEFAULT, restart = false,
    attempt_count = CASE WHEN q.restart THEN 0 ELSE q.attempt_count + (result.attempted_at IS NOT NULL)::integer END,
    last_attempt_at = coalesce(result.attempted_at, q.last_attempt_at),
    due_at = CASE WHEN q.canceled THEN q.due_at ELSE coalesce(result.retry_at, q.due_at) END,
    scheduled = q.scheduled OR result.retry_at IS NOT NULL,
    -- Force lasts for one attempt.
    forced = q.forced AND result.retry_at IS NULL
FROM unnest($1, $2, $3) AS result (place, attempted_at, retry_at)
WHERE q.ctid = result.place
