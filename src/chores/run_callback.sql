SELECT angarium_internal.run_callback($1)
