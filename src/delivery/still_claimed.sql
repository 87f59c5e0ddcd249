-- $1 delivery ids, $2 this worker's token
SELECT id FROM angarium_internal.queue WHERE id = ANY ($1) AND claimed_by = $2
