-- For each lane: $1 its endpoint, $2 and $3 the position to go on from, $4 the latest due time, $5 how many.
SELECT lane.number, head.*
FROM unnest($1, $2, $3, $4, $5) WITH ORDINALITY AS lane (endpoint_id, after_due, after_id, horizon, quota, number),
LATERAL (
    SELECT ctid, due_at, id, payload_bytes
    FROM angarium_internal.queue
    WHERE endpoint_id = lane.endpoint_id
      AND (due_at, id) > (lane.after_due, lane.after_id)
      AND due_at >= lane.after_due AND due_at <= lane.horizon
      AND claimed_by IS NULL
    ORDER BY due_at, id
    LIMIT lane.quota
) AS head
ORDER BY lane.number
