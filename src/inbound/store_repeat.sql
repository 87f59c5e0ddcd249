-- A repeat takes the place of a message that was not handled.
UPDATE angarium_internal.inbox
SET state = $4, error = $5, key = $6, url = $7, headers = $8::jsonb, body = $9, payload = $10
WHERE (source_id, owner, message_id) = ($1, $2, $3) AND state IN ('failed', 'deferred', 'declined', 'unparseable')
RETURNING id
