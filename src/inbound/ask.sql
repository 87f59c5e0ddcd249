SELECT result, error FROM angarium_internal.ask($1, $2, angarium_internal.new_request($1, $3, $4, $5, $6::jsonb, $7, $8))
