SELECT angarium_internal.conclude($1, $2, $3, $4, $5, $6)::text
