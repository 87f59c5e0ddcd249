-- $1 the owner. Its oldest event, or else the first with that one's ordering key: two sessions' ids
-- are in order only to the millisecond.
SELECT event_id, decided, undecided, off FROM angarium_internal.unrouted
WHERE owner = $1 AND event_id = (
    SELECT coalesce((SELECT event_id FROM angarium_internal.unrouted
                     WHERE owner = $1 AND ordering_key = oldest.ordering_key ORDER BY ordinal LIMIT 1), oldest.event_id)
    FROM (SELECT event_id, ordering_key FROM angarium_internal.unrouted WHERE owner = $1 ORDER BY event_id LIMIT 1) AS oldest)
FOR UPDATE SKIP LOCKED
