-- $1 the last snapshot, $2 its time, $3 now
SELECT endpoint_id, owner, min(due_at), count(*)
FROM (
    -- The upper bound leaves out stamps that were restored from another server.
    SELECT endpoint_id, owner, due_at FROM angarium_internal.queue
    WHERE queued_by >= pg_snapshot_xmax($1::pg_snapshot) AND queued_by < pg_snapshot_xmax(pg_current_snapshot())
    UNION ALL
    SELECT endpoint_id, owner, due_at FROM angarium_internal.queue
    -- What this round has just put back counts too.
    WHERE queued_by = ANY (pg_current_xact_id_if_assigned() || ARRAY(
        -- A transaction that is still running may have written many rows, none of them visible.
        SELECT xid FROM pg_snapshot_xip($1::pg_snapshot) AS xid WHERE pg_visible_in_snapshot(xid, pg_current_snapshot())
    ))
    UNION ALL
    SELECT endpoint_id, owner, due_at FROM angarium_internal.queue
    WHERE scheduled AND due_at > $2 AND due_at <= $3
) AS news
GROUP BY endpoint_id, owner
HAVING angarium_internal.is_mine(endpoint_id)
