-- $1 owner, $2 the patterns that match the event
SELECT status = 'enabled', id
FROM angarium_internal.endpoints
WHERE owner = $1 AND subscribed_events && $2
