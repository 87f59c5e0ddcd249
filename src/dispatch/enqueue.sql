-- $1 event id, $2 owner, $3 event name, $4 payload, $5 its size, $6 delivery ids, $7 their endpoints
WITH event AS (
    INSERT INTO angarium_internal.events (id, owner, name, payload) VALUES ($1, $2, $3, $4)
)
INSERT INTO angarium_internal.queue (id, endpoint_id, event_id, owner, event, payload_bytes)
SELECT unnest($6), unnest($7), $1, $2, $3, $5
