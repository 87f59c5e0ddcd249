-- name: API
SELECT pg_catalog.row_to_json(angarium.api($1, $2, $3, $4));

-- name: HEALTH
SELECT angarium.api(NULL, NULL, NULL)::text;

-- name: METRICS
SELECT angarium.metrics();

-- name: OPENAPI
SELECT angarium.openapi()::text;

-- name: RECEIVE
SELECT pg_catalog.row_to_json(angarium.receive($1, $2, $3, $4, $5));

-- name: RECEIVE_BATCH
SELECT pg_catalog.array_to_json(ARRAY(
    SELECT angarium.try_receive(source, body, headers, url)
    FROM unnest($1, $2, $3, $4) AS request (source, body, headers, url)
));
