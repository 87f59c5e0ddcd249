-- name: MEASURE_STORAGE
SELECT (SELECT coalesce(sum(angarium_internal.queue_length(stored)), 0)::bigint
        FROM angarium_internal.stored_in('queue') stored) AS queue_rows,
       angarium_internal.history_bytes() AS history_bytes;

-- name: COUNT_BROKEN
SELECT (SELECT count(*) FROM angarium.watches WHERE problem IS NOT NULL) AS watches,
       (SELECT count(*) FROM angarium_internal.broken_functions) AS functions;

-- name: LIST_INBOUND_COUNTS
SELECT s.name AS source, c.is_rejection, c.label, c.count, c.seconds
FROM angarium_internal.inbound_counts() c
JOIN angarium_internal.sources s ON s.id = c.source_id
ORDER BY s.name, c.label;
