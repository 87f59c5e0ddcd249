SELECT coalesce(schema, 'true')::text FROM angarium_internal.event_types WHERE name = $1
