SELECT status, headers::text, body FROM angarium.receive($1, $2, $3::jsonb, $4, $5)
