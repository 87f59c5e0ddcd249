-- $1 owner, $2 the patterns that match the event, $3 its name. A pattern may also match its wire type.
SELECT id, status = 'enabled'
FROM angarium_internal.endpoints
WHERE owner = $1 AND NOT one_off
  AND (subscribed_events && $2
       OR subscribed_events && (SELECT wire_patterns FROM angarium_internal.event_types WHERE name = $3))
