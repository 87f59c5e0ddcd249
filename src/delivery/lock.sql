-- $1 delivery ids, $2 their owners, $3 this worker's token.
-- The two places differ when another transaction holds the row or has just changed it.
SELECT seen.ctid, locked.ctid, locked.restart
FROM unnest($1, $2) WITH ORDINALITY AS result (id, owner, number)
LEFT JOIN LATERAL (
    SELECT ctid FROM angarium_internal.queue WHERE id = result.id AND owner = result.owner AND claimed_by = $3 OFFSET 0
) AS seen ON true
LEFT JOIN LATERAL (
    SELECT ctid, restart FROM angarium_internal.queue WHERE ctid = seen.ctid FOR UPDATE SKIP LOCKED
) AS locked ON true
ORDER BY result.number
