-- $1 the last snapshot, or NULL for every answer. The bound only saves a walk over dead rows.
DELETE FROM angarium_internal.hook_calls
WHERE answered_by >= coalesce(pg_snapshot_xmin($1::pg_snapshot), '0') AND angarium_internal.is_mine(endpoint_id)
RETURNING id, blocked, error, sealed_headers
