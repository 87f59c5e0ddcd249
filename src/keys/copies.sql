-- name: LIST_COPIES
SELECT id, server, sealed FROM angarium_internal.key_copies ORDER BY id;

-- name: ADD_COPY
INSERT INTO angarium_internal.key_copies (id, server, sealed) VALUES ($1, $2, $3);

-- name: REMOVE_COPIES
DELETE FROM angarium_internal.key_copies
WHERE id IN (
    SELECT id FROM angarium_internal.key_copies WHERE id = ANY ($1) FOR UPDATE SKIP LOCKED);
