SELECT pg_catalog.row_to_json(angarium.receive($1, $2, $3, $4, $5))
