SELECT angarium_internal.standing()
