SELECT angarium_internal.handle_queued($1)
