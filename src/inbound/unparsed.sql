SELECT (angarium_internal.unparsed($1)).state
