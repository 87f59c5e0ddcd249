-- name: PARK
-- $1 queue rows that have to wait for an earlier one with their ordering key
UPDATE angarium_internal.queue SET due_at = 'infinity', scheduled = false
WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM angarium_internal.queue WHERE ctid = ANY ($1) FOR UPDATE SKIP LOCKED))
RETURNING id;

-- name: PROMOTE
-- $1 endpoint ids, $2 ordering keys. Makes the first delivery of each group due, if it was parked.
-- Gives whether all of those could be locked.
WITH head AS MATERIALIZED (
    SELECT first.ctid AS row_id
    FROM unnest($1, $2) AS given (endpoint_id, ordering_key),
    LATERAL (
        SELECT ctid, due_at FROM angarium_internal.queue
        WHERE endpoint_id = given.endpoint_id AND ordering_key = given.ordering_key
        ORDER BY ordinal, id LIMIT 1
    ) AS first
    WHERE first.due_at = 'infinity'
), promoted AS (
    UPDATE angarium_internal.queue
    SET due_at = CASE WHEN forced THEN '-infinity' ELSE statement_timestamp() END,
        queued_by = DEFAULT
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM angarium_internal.queue WHERE ctid = ANY (ARRAY(SELECT row_id FROM head))
        FOR UPDATE SKIP LOCKED))
    RETURNING 1
)
SELECT (SELECT count(*) FROM promoted) = (SELECT count(DISTINCT row_id) FROM head);

-- name: FIND_STALLED_GROUPS
-- The groups whose first delivery is parked, at one index probe for each group.
WITH RECURSIVE head AS (
    (SELECT endpoint_id, ordering_key, due_at FROM angarium_internal.queue
     WHERE ordering_key IS NOT NULL
     ORDER BY endpoint_id, ordering_key, ordinal, id LIMIT 1)
    UNION ALL
    SELECT next.*
    FROM head, LATERAL (
        SELECT endpoint_id, ordering_key, due_at FROM angarium_internal.queue
        WHERE ordering_key IS NOT NULL
          AND (endpoint_id, ordering_key) > (head.endpoint_id, head.ordering_key)
        ORDER BY endpoint_id, ordering_key, ordinal, id LIMIT 1
    ) AS next
)
SELECT endpoint_id, ordering_key FROM head
WHERE due_at = 'infinity' AND angarium_internal.is_mine(endpoint_id);
