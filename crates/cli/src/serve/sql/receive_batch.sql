-- One response for each request, or null where it has to go alone.
SELECT pg_catalog.array_to_json(ARRAY(
    SELECT CASE WHEN source = ANY (ARRAY(
                    SELECT name FROM (SELECT DISTINCT pg_catalog.unnest($1)) AS named (name) WHERE angarium.only_stores(name)))
                THEN angarium.receive(source, body, headers, url) END
    FROM unnest($1, $2, $3, $4) AS request (source, body, headers, url)
))
