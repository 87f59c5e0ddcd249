SELECT angarium_internal.reorder($1)
