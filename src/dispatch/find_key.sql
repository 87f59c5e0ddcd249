SELECT event_id FROM angarium_internal.idempotency_keys WHERE owner = $1 AND key = $2
