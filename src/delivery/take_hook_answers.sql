-- $1 the last snapshot, or NULL for every answer; the bound only saves a walk over dead rows. $2 this worker's token.
-- An answer that no one has taken in an hour was for a worker that died.
DELETE FROM angarium_internal.hook_calls
WHERE answered_by >= coalesce(pg_snapshot_xmin($1::pg_snapshot), '0')
  AND (claimed_by = $2 OR id < angarium_internal.last_id_at(now() - interval '1 hour'))
RETURNING id, blocked, error, sealed_headers
