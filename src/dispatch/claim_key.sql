-- $1 owner, $2 idempotency key, $3 event id. Waits for another transaction that has the same key.
INSERT INTO angarium_internal.idempotency_keys (owner, key, event_id) VALUES ($1, $2, $3)
ON CONFLICT DO NOTHING
RETURNING event_id
