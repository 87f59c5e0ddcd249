-- name: PEEK
-- For each lane: $1 its endpoint, $2 and $3 the position to go on from, $4 the latest due time,
-- $5 how many rows to look at.
SELECT lane.number AS lane, head.*
FROM unnest($1, $2, $3, $4, $5) WITH ORDINALITY
    AS lane (endpoint_id, after_due, after_id, latest_due, quota, number),
LATERAL (
    SELECT ctid AS row_id, due_at, id, payload_bytes, canceled, forced,
           was_cut_off IS TRUE AS was_cut_off,
           ordering_key IS NOT NULL AND EXISTS (
               SELECT FROM angarium_internal.queue earlier
               WHERE (earlier.endpoint_id, earlier.ordering_key) = (q.endpoint_id, q.ordering_key)
                 AND (earlier.ordinal, earlier.id) < (q.ordinal, q.id)
               -- Backward, the nearest is found at once. Forward, the scan would cross dead rows.
               ORDER BY earlier.ordinal DESC, earlier.id DESC OFFSET 0
           ) AS is_behind
    FROM angarium_internal.queue q
    WHERE endpoint_id = lane.endpoint_id
      AND (due_at, id) > (lane.after_due, lane.after_id)
      AND due_at >= lane.after_due AND due_at <= lane.latest_due
      AND claimed_by IS NULL
    ORDER BY due_at, id
    LIMIT lane.quota
) AS head
ORDER BY lane.number;

-- name: CLAIM
-- $1 queue rows, $2 this worker's token.
-- Without an ordering key no indexed column changes, so the update stays on its page. With one, the
-- ordinal is made negative for as long as the delivery is claimed. That puts it first in its group,
-- so that an earlier one which is replayed or committed meanwhile does not go out beside it.
WITH claimed AS (
    UPDATE angarium_internal.queue
    SET claimed_by = $2, claimed_at = statement_timestamp(),
        ordinal = CASE WHEN ordinal > 0 AND NOT canceled THEN ordinal - (1::bigint << 62)
                       ELSE ordinal END
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM angarium_internal.queue WHERE ctid = ANY ($1) FOR UPDATE SKIP LOCKED))
    RETURNING id, owner, event_id, canceled, forced
)
SELECT claimed.id, claimed.canceled, claimed.forced, event.*
FROM claimed
LEFT JOIN LATERAL (
    SELECT coalesce(wire_type, name) AS event, created_at, payload FROM angarium_internal.events
    WHERE id = claimed.event_id AND owner = claimed.owner
    OFFSET 0
) AS event ON true;
