-- $1 now. Every endpoint with a delivery that is due or has to be canceled, at one index probe
-- for each endpoint, however long its queue.
WITH RECURSIVE lane AS (
    (SELECT endpoint_id, owner, due_at FROM angarium_internal.queue ORDER BY endpoint_id, due_at LIMIT 1)
    UNION ALL
    SELECT next.*
    FROM lane, LATERAL (
        SELECT endpoint_id, owner, due_at FROM angarium_internal.queue
        WHERE endpoint_id > lane.endpoint_id
        ORDER BY endpoint_id, due_at LIMIT 1
    ) AS next
)
SELECT endpoint_id, owner, due_at, 15::bigint AS guessed_count
FROM lane
WHERE angarium_internal.is_mine(endpoint_id) AND (due_at <= $1 OR NOT EXISTS (
    SELECT FROM angarium_internal.endpoints e
    WHERE (e.id, e.owner) = (lane.endpoint_id, lane.owner) AND e.status IN ('enabled', 'paused')
    OFFSET 0
))
