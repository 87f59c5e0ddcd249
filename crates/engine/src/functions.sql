-- name: REGISTER
SELECT angarium_internal.make_handler($1::oid, takes => $2::regtype, gives => $3::regtype);

-- name: RELEASE_ADVISORY_LOCKS
SELECT pg_advisory_unlock_all();
