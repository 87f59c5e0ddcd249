-- name: FIND_TOKEN
SELECT * FROM angarium_internal.find_token($1) WHERE id IS NOT NULL;

-- name: READ_ALLOWANCE
SELECT refilled_at FROM angarium_internal.api_allowances WHERE owner = $1;

-- name: SPEND_ALLOWANCE
-- $2 now, $3 the cost in seconds, $4 the latest refill time that leaves enough.
-- It gives no row if another request has spent the rest meanwhile.
INSERT INTO angarium_internal.api_allowances AS a (owner, refilled_at)
VALUES ($1, $2 + make_interval(secs => $3))
ON CONFLICT (owner) DO UPDATE
SET refilled_at = greatest(a.refilled_at, $2) + make_interval(secs => $3)
WHERE a.refilled_at <= $4
RETURNING refilled_at;

-- name: FIND_ENDPOINT_IN_SCOPE
SELECT * FROM angarium_internal.endpoints WHERE id = $1 AND owner = ANY ($2) AND NOT one_off;

-- name: FIND_ENDPOINT_OF_DELIVERY
SELECT endpoint_id FROM angarium.deliveries WHERE id = $1;

-- name: LIST_ENDPOINTS
SELECT * FROM angarium_internal.endpoints WHERE owner = ANY ($1) AND NOT one_off;

-- name: HAS_FAILED_LAST
SELECT outcome NOT IN ('delivered', 'canceled', 'interrupted') FROM angarium_internal.attempts
WHERE endpoint_id = $1 AND owner = $2 ORDER BY created_at DESC LIMIT 1;

-- name: PAUSE
SELECT angarium.pause_endpoint($1);

-- name: ENABLE
SELECT angarium.enable_endpoint($1);

-- name: VERIFY
SELECT angarium.verify_endpoint($1);

-- name: UNVERIFY
SELECT angarium_internal.set_status(angarium_internal.lock_endpoint($1), 'unverified');

-- name: NOTE_UNVERIFIED
UPDATE angarium_internal.endpoints SET left_unverified = true WHERE id = $1 AND owner = $2;

-- name: DELETE_ENDPOINT
SELECT angarium.delete_endpoint($1);

-- name: LIST_DELIVERIES
SELECT * FROM angarium.deliveries
WHERE endpoint_id = $1 AND owner = $2
  AND ($3 IS NULL OR state = $3) AND ($4 IS NULL OR event = $4);

-- name: FIND_DELIVERY
SELECT * FROM angarium_internal.find_delivery($1);

-- name: LOAD_PAYLOAD
SELECT payload FROM angarium_internal.events WHERE id = $1 AND owner = $2;

-- name: LIST_ATTEMPTS
SELECT * FROM angarium.delivery_attempts WHERE delivery_id = $1 AND owner = $2;

-- name: COUNT_ATTEMPTS
-- $3 the start of the first bucket, $4 the hours of each, $5 how many attempts to count at most
SELECT date_bin(make_interval(hours => $4), created_at, $3) AS at, count(*) AS attempts,
       count(*) FILTER (WHERE outcome = 'delivered') AS delivered,
       count(*) FILTER (WHERE outcome NOT IN ('delivered', 'canceled', 'interrupted')) AS failed
FROM (SELECT created_at, outcome FROM angarium_internal.attempts
      WHERE endpoint_id = $1 AND owner = $2 AND created_at >= $3
      ORDER BY created_at DESC LIMIT $5) AS recent
GROUP BY 1;

-- name: PING
SELECT angarium.ping($1);

-- name: REDELIVER
SELECT angarium.redeliver($1);

-- name: REPLAY
SELECT angarium.replay($1, $2::timestamptz, $3::timestamptz);

-- name: LIST_EVENT_TYPES
SELECT * FROM angarium.event_types;
