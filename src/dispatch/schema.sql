SELECT schema::text FROM angarium_internal.event_types WHERE name = $1
