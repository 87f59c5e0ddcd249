-- name: FIND_ENDPOINT
-- It raises for an unknown id, as the next one does.
SELECT * FROM angarium_internal.find_endpoint($1);

-- name: LOCK_ENDPOINT
SELECT * FROM angarium_internal.lock_endpoint($1);

-- name: NOTE_CHANGE
SELECT angarium_internal.note_change($1, $2);

-- name: LOAD_FOR_SENDING
-- $1 endpoint ids
SELECT e.*, EXISTS (SELECT FROM angarium_internal.url_predicate) AS has_url_predicate
FROM angarium_internal.endpoints e
WHERE e.id = ANY ($1);

-- name: COUNT_ENDPOINTS
SELECT count(*) FROM angarium_internal.endpoints WHERE owner = $1 AND NOT one_off;

-- name: LOCK_OWNER
SELECT pg_advisory_xact_lock('angarium_internal.endpoints'::regclass::integer, hashtext($1));

-- name: MAY_OPEN_PRIVATE_NETWORK
SELECT angarium_internal.may_open_private_network();

-- name: FIND_URL_PREDICATE
SELECT handler FROM angarium_internal.url_predicate;

-- name: PRINT_FILTER
SELECT $1::jsonpath::text;

-- name: PRINT_NETWORK
SELECT $1::cidr::text;
