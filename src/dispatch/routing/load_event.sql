SELECT name, created_at, deliver_at, payload_bytes, ordering_key, ordinal, payload
FROM angarium_internal.events WHERE id = $1 AND owner = $2
