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

-- name: SET_FILTER
-- $1 and $2 the endpoint, $3 and $4 its new filter, $5 now.
-- Events that still wait for the routing worker are asked by the filter of their own time.
UPDATE angarium_internal.endpoints
SET filter = $3::jsonpath, filter_selects = $4,
    former_filter = coalesce(filter, former_filter),
    former_filter_selects = coalesce(filter_selects, former_filter_selects),
    former_filter_since = CASE WHEN filter IS NULL THEN former_filter_since
                               ELSE former_filter_until END,
    former_filter_until = CASE WHEN filter IS NULL THEN former_filter_until ELSE $5 END
WHERE id = $1 AND owner = $2;

-- name: PRINT_NETWORK
SELECT $1::cidr::text;
