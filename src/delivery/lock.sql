-- $1 delivery ids, $2 this worker's token
SELECT id, ctid, event_id, event, attempt_count, forced, restart, last_attempt_at, created_at, ordering_key, canceled,
       has_succeeded IS TRUE
FROM angarium_internal.queue
WHERE id = ANY ($1) AND claimed_by = $2
FOR UPDATE SKIP LOCKED
