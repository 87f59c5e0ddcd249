SELECT status, headers::text, body FROM angarium.api($1, $2, $3, $4)
