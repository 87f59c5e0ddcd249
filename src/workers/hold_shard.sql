SELECT angarium_internal.hold_shard($1, $2)
