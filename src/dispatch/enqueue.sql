-- $1 event id, $2 owner, $3 event name, $4 payload, $5 its size, $6 delivery ids, $7 their endpoints,
-- $8 the endpoints that the caller chose, if any, $9 force
WITH event AS (
    INSERT INTO angarium_internal.events (id, owner, name, wire_type, payload, delivery_count, audience)
    VALUES ($1, $2, $3, (SELECT wire_type FROM angarium_internal.event_types WHERE name = $3), $4,
            cardinality($6), nullif($8, '{}'))
)
INSERT INTO angarium_internal.queue (id, endpoint_id, event_id, owner, event, payload_bytes, forced, due_at)
SELECT unnest($6), unnest($7), $1, $2, $3, $5, $9, CASE WHEN $9 THEN '-infinity' ELSE clock_timestamp() END
