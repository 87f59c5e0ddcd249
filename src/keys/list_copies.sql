SELECT id, server, sealed FROM angarium_internal.key_copies ORDER BY id
