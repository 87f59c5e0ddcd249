SELECT angarium_internal.unauthorized($1)::text
