SELECT angarium_internal.put_in_outbox($1, $2, $3, $4, $5, $6, $7)
