-- $1 rows, $2 this worker's token. Without an ordering key no indexed column changes, so the update
-- stays on its page. With one, the delivery is first in its line for as long as it is claimed, so
-- that an earlier one which is replayed or committed meanwhile does not go out beside it.
WITH leased AS (
    UPDATE angarium_internal.queue
    SET claimed_by = $2, claimed_at = statement_timestamp(),
        ordinal = CASE WHEN ordinal > 0 AND NOT canceled THEN ordinal - (1::bigint << 62) ELSE ordinal END
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM angarium_internal.queue WHERE ctid = ANY ($1) FOR UPDATE SKIP LOCKED))
    RETURNING id, owner, event_id, canceled, forced
)
SELECT leased.id, leased.canceled, leased.forced, event.*
FROM leased
LEFT JOIN LATERAL (
    SELECT coalesce(wire_type, name), created_at, payload FROM angarium_internal.events
    WHERE id = leased.event_id AND owner = leased.owner
    OFFSET 0
) AS event ON true
