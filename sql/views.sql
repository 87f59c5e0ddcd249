CREATE VIEW angarium.endpoints AS
SELECT id, owner, name, url, status, subscribed_events, allow_private_network, allowed_networks,
       envelope, retry_schedule, retry_on, max_concurrency,
       consecutive_failures, status_changed_at, created_at, updated_at
FROM angarium_internal.endpoints;
COMMENT ON VIEW angarium.endpoints IS 'Where webhooks go. Secrets and custom headers are not shown.';

CREATE VIEW angarium.events AS
SELECT id, owner, name, payload, created_at
FROM angarium_internal.events;
COMMENT ON VIEW angarium.events IS 'Dispatched events that some endpoint subscribed to.';

CREATE VIEW angarium.deliveries AS
SELECT id, owner, endpoint_id, event_id, event,
       CASE WHEN claimed_by IS NOT NULL THEN 'delivering' ELSE 'pending' END AS state,
       attempt_count,
       CASE WHEN claimed_by IS NULL THEN due_at END AS next_attempt_at,
       last_attempt_at, created_at, greatest(updated_at, claimed_at) AS updated_at
FROM angarium_internal.queue
UNION ALL
SELECT id, owner, endpoint_id, event_id, event, state, attempt_count, NULL, last_attempt_at, created_at, updated_at
FROM angarium_internal.finished;
COMMENT ON VIEW angarium.deliveries IS 'One row for each event and endpoint. Its id is the webhook-id header.';

CREATE VIEW angarium.delivery_attempts AS
SELECT id, owner, delivery_id, endpoint_id, event, attempt, outcome,
       response_code, response_body, error, duration, forced, created_at
FROM angarium_internal.attempts;
COMMENT ON VIEW angarium.delivery_attempts IS 'Every try at a delivery, and what came of it. duration is in seconds.';
