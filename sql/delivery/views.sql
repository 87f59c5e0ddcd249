-- A cancellation shows at once, a moment before the worker moves the row out of the queue.
-- The join is outside the union, so that Citus reads a shard's two tables under one snapshot.
CREATE VIEW angarium.deliveries AS
SELECT id, owner, endpoint_id, event_id, event, state, state = 'pending'
    AND paused AS held, attempt_count,
       CASE WHEN state = 'pending' AND due_at < 'infinity'
           THEN coalesce(nullif(due_at, '-infinity'), updated_at)
       END AS next_attempt_at,
       last_attempt_at, created_at, updated_at
FROM (
    SELECT d.id, d.owner, d.endpoint_id, d.event_id, d.event, d.attempt_count, d.last_attempt_at,
           d.created_at, d.updated_at,
           d.due_at, e.status = 'paused' AND NOT d.forced AS paused,
           CASE WHEN d.canceled OR d.due_at IS NOT NULL AND e.id IS NULL
               THEN CASE WHEN d.has_succeeded THEN 'succeeded' ELSE 'canceled' END
                   ELSE d.state END AS state
    FROM (
        SELECT id, owner, endpoint_id, event_id, event, attempt_count, last_attempt_at, created_at,
               greatest(updated_at, claimed_at) AS updated_at, due_at, forced, canceled,
               has_succeeded,
               CASE WHEN claimed_by IS NULL THEN 'pending' ELSE 'delivering' END AS state
        FROM angarium_internal.queue
        UNION ALL
        SELECT id, owner, endpoint_id, event_id, event, attempt_count, last_attempt_at, created_at,
               updated_at,
               NULL, false, false, false, state
        FROM angarium_internal.finished
    ) AS d
    LEFT JOIN angarium_internal.endpoints e ON (e.id, e.owner) = (d.endpoint_id, d.owner)
) AS delivery;
COMMENT ON VIEW angarium.deliveries IS 'One row for each event and endpoint. '
                                       'Its id is the webhook-id header.';

CREATE VIEW angarium.delivery_attempts AS
SELECT id, owner, delivery_id, endpoint_id, event, attempt, outcome,
       response_code, response_body, error, duration, forced, created_at
FROM angarium_internal.attempts;
COMMENT ON VIEW angarium.delivery_attempts IS 'Every try at a delivery, and what came of it. '
                                              'duration is in seconds.';
