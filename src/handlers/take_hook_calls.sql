SELECT angarium_internal.take_hook_calls($1, $2)
