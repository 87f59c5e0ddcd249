-- $1 queue rows that have to wait for an earlier one with their ordering key
UPDATE angarium_internal.queue SET due_at = 'infinity', scheduled = false
WHERE ctid = ANY (ARRAY(SELECT ctid FROM angarium_internal.queue WHERE ctid = ANY ($1) FOR UPDATE SKIP LOCKED))
RETURNING id
