SELECT angarium_internal.is_held()
