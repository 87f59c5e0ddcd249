SELECT angarium_internal.was_loaded()
