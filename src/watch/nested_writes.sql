-- name: REORDER
SELECT angarium_internal.reorder($1);
