-- For each lane: $1 its endpoint, $2 and $3 the position to go on from, $4 the latest due time, $5 how many.
SELECT lane.number, head.*
FROM unnest($1, $2, $3, $4, $5) WITH ORDINALITY AS lane (endpoint_id, after_due, after_id, horizon, quota, number),
LATERAL (
    SELECT ctid, due_at, id, payload_bytes, canceled, forced, was_cut_off IS TRUE,
           ordering_key IS NOT NULL AND EXISTS (
               SELECT FROM angarium_internal.queue earlier
               WHERE (earlier.endpoint_id, earlier.ordering_key) = (q.endpoint_id, q.ordering_key)
                 AND (earlier.ordinal, earlier.id) < (q.ordinal, q.id)
               -- Backward, the nearest is found at once; forward, the scan would cross those that have left.
               ORDER BY earlier.ordinal DESC, earlier.id DESC OFFSET 0
           ) AS is_behind
    FROM angarium_internal.queue q
    WHERE endpoint_id = lane.endpoint_id
      AND (due_at, id) > (lane.after_due, lane.after_id)
      AND due_at >= lane.after_due AND due_at <= lane.horizon
      AND claimed_by IS NULL
    ORDER BY due_at, id
    LIMIT lane.quota
) AS head
ORDER BY lane.number
