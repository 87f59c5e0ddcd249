-- Of two copies that arrive at once, the second waits here until the first has committed.
INSERT INTO angarium_internal.inbox
    (source_id, owner, message_id, state, error, key, url, headers, body, payload, id, source, received_at, attempt_count)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8::jsonb, $9, $10, $11, $12, clock_timestamp(), 0)
ON CONFLICT (source_id, message_id, owner) WHERE message_id IS NOT NULL DO NOTHING
RETURNING id
