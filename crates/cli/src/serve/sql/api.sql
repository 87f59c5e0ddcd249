SELECT pg_catalog.row_to_json(angarium.api($1, $2, $3, $4))
