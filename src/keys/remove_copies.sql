DELETE FROM angarium_internal.key_copies
WHERE id IN (SELECT id FROM angarium_internal.key_copies WHERE id = ANY ($1) FOR UPDATE SKIP LOCKED)
