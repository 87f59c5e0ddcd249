SELECT pg_catalog.array_to_json(ARRAY(
    SELECT angarium.try_receive(source, body, headers, url)
    FROM unnest($1, $2, $3, $4) AS request (source, body, headers, url)
))
