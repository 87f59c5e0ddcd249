SELECT coalesce('Defined events include: ' || string_agg(name, ', ') || '.', 'No event is defined.')
FROM (SELECT name FROM angarium_internal.event_types ORDER BY name LIMIT 50) AS known
