SELECT url, headers::text, body FROM angarium_internal.inbox WHERE id = $1
