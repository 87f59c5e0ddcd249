SELECT angarium.respond($1)::text
