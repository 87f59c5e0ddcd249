-- $1 queue rows, $2 the time of the attempt if one was made, $3 final states
WITH finished AS (
    DELETE FROM angarium_internal.queue q
    USING unnest($1, $2, $3) AS result (place, attempted_at, state)
    WHERE q.ctid = result.place
    RETURNING q.id, q.endpoint_id, q.event_id, q.owner, q.event, result.state,
              q.attempt_count + (result.attempted_at IS NOT NULL)::integer,
              coalesce(result.attempted_at, q.last_attempt_at), q.created_at, statement_timestamp()
)
INSERT INTO angarium_internal.finished
    (id, endpoint_id, event_id, owner, event, state, attempt_count, last_attempt_at, created_at, updated_at)
SELECT * FROM finished
