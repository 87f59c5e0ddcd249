SELECT CASE WHEN schema IS NOT NULL THEN revision END FROM angarium_internal.event_types WHERE name = $1
