INSERT INTO angarium_internal.key_copies (id, server, sealed) VALUES ($1, $2, $3)
