UPDATE angarium_internal.inbox SET payload = $2, key = $3, error = $4 WHERE id = $1
