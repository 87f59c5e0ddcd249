-- $1 owner, $2 endpoint ids. One that is not this owner's gives NULL.
SELECT chosen.id, e.status = 'enabled'
FROM (SELECT DISTINCT unnest($2)) AS chosen (id)
LEFT JOIN angarium_internal.endpoints e ON e.id = chosen.id AND e.owner = $1 AND NOT e.one_off
