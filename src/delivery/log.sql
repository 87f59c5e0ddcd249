-- $1 queue rows; the rest as the names say.
INSERT INTO angarium_internal.attempts
    (id, delivery_id, endpoint_id, owner, event, attempt, forced,
     outcome, response_code, response_body, error, duration, created_at)
SELECT a.id, q.id, q.endpoint_id, q.owner, q.event, CASE WHEN a.outcome <> 'canceled' THEN q.attempt_count + 1 END,
       q.forced, a.outcome, a.response_code, a.response_body, a.error, a.duration, a.ended_at
FROM unnest($1, $2, $3, $4, $5, $6, $7, $8)
         AS a (place, id, outcome, response_code, response_body, error, duration, ended_at),
     LATERAL (SELECT id, endpoint_id, owner, event, attempt_count, forced
              FROM angarium_internal.queue WHERE ctid = a.place OFFSET 0) AS q
