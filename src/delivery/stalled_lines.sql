-- The lines whose first delivery is waiting, at one index probe for each line.
WITH RECURSIVE line AS (
    (SELECT endpoint_id, ordering_key, due_at FROM angarium_internal.queue WHERE ordering_key IS NOT NULL
     ORDER BY endpoint_id, ordering_key, ordinal, id LIMIT 1)
    UNION ALL
    SELECT next.*
    FROM line, LATERAL (
        SELECT endpoint_id, ordering_key, due_at FROM angarium_internal.queue
        WHERE ordering_key IS NOT NULL AND (endpoint_id, ordering_key) > (line.endpoint_id, line.ordering_key)
        ORDER BY endpoint_id, ordering_key, ordinal, id LIMIT 1
    ) AS next
)
SELECT endpoint_id, ordering_key FROM line WHERE due_at = 'infinity' AND angarium_internal.is_mine(endpoint_id)
