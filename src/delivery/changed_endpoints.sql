-- $1 the last snapshot, or NULL for every change. The bound only saves a walk over dead rows.
DELETE FROM angarium_internal.endpoint_changes
WHERE changed_by >= coalesce(pg_snapshot_xmin($1::pg_snapshot), '0') AND angarium_internal.is_mine(endpoint_id)
RETURNING endpoint_id, owner
