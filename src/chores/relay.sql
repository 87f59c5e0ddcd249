SELECT angarium_internal.relay($1)
