-- $1 endpoint ids, $2 ordering keys. Makes the first delivery of each line due, if it was waiting.
-- Gives whether all of those could be locked.
WITH head AS MATERIALIZED (
    SELECT first.ctid AS place
    FROM unnest($1, $2) AS line (endpoint_id, ordering_key),
    LATERAL (
        SELECT ctid, due_at FROM angarium_internal.queue
        WHERE endpoint_id = line.endpoint_id AND ordering_key = line.ordering_key
        ORDER BY ordinal, id LIMIT 1
    ) AS first
    WHERE first.due_at = 'infinity'
), promoted AS (
    UPDATE angarium_internal.queue
    SET due_at = CASE WHEN forced THEN '-infinity' ELSE statement_timestamp() END, queued_by = DEFAULT
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM angarium_internal.queue WHERE ctid = ANY (ARRAY(SELECT place FROM head)) FOR UPDATE SKIP LOCKED))
    RETURNING 1
)
SELECT (SELECT count(*) FROM promoted) = (SELECT count(DISTINCT place) FROM head)
