-- name: HAS_OTHER_OWNER
SELECT angarium_internal.has_other_owner(function => $1, function_owner => $2, role => $3);

-- name: CHECK_CONSTRAINTS
SET CONSTRAINTS ALL IMMEDIATE;
