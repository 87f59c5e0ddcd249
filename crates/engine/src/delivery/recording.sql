-- name: LOCK_CLAIMED
-- $1 delivery ids, $2 this worker's token
SELECT id, ctid AS row_id, event_id, event, attempt_count, forced, restart, last_attempt_at,
       created_at, ordering_key, canceled, has_succeeded IS TRUE AS has_succeeded
FROM angarium_internal.queue
WHERE id = ANY ($1) AND claimed_by = $2
FOR UPDATE SKIP LOCKED;

-- name: FIND_CLAIMED
-- $1 delivery ids, $2 this worker's token
SELECT id FROM angarium_internal.queue WHERE id = ANY ($1) AND claimed_by = $2;

-- name: LOG_ATTEMPTS
INSERT INTO angarium_internal.attempts
    (id, delivery_id, endpoint_id, owner, event, attempt, forced,
     outcome, response_code, response_body, error, duration, created_at)
SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7),
       unnest($8), unnest($9), unnest($10), unnest($11), unnest($12), unnest($13);

-- name: REQUEUE
UPDATE angarium_internal.queue q
SET claimed_by = NULL, claimed_at = NULL, queued_by = DEFAULT, updated_at = DEFAULT,
    attempt_count = CASE WHEN q.restart THEN 0 ELSE result.attempt_count END, restart = false,
    last_attempt_at = result.last_attempt_at,
    due_at = CASE WHEN q.canceled THEN q.due_at ELSE coalesce(result.retry_at, q.due_at) END,
    scheduled = q.scheduled OR result.retry_at IS NOT NULL,
    was_cut_off = coalesce(result.timed_out, q.was_cut_off),
    has_succeeded = result.has_succeeded,
    ordinal = angarium_internal.own_ordinal(q.ordinal),
    -- Force lasts for one attempt.
    forced = q.forced AND result.retry_at IS NULL
FROM unnest($1, $2, $3, $4, $5, $6)
    AS result (row_id, attempt_count, last_attempt_at, retry_at, has_succeeded, timed_out)
WHERE q.ctid = result.row_id;

-- name: FINISH
-- $1 queue rows, and the rest as the columns say
WITH removed AS (
    DELETE FROM angarium_internal.queue WHERE ctid = ANY ($1)
)
INSERT INTO angarium_internal.finished
    (id, endpoint_id, event_id, owner, event, state,
     attempt_count, last_attempt_at, created_at, withdrawn, updated_at)
SELECT unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7),
       unnest($8), unnest($9), unnest($10), unnest($11), statement_timestamp();

-- name: ANNOUNCE_EXHAUSTED
-- $1 delivery ids
SELECT angarium_internal.announce('delivery_exhausted', d.owner,
    to_jsonb(d) - 'withdrawn' || jsonb_build_object('delivery_id', d.id))
FROM angarium_internal.finished d
WHERE d.id = ANY ($1);

-- name: COUNT_RESULTS
-- $6 the failures that disable an endpoint. Gives the endpoints that are locked.
-- A healthy endpoint that stays healthy is only read.
SELECT result.id
FROM unnest($1, $2, $3, $4, $5) AS result (id, owner, succeeded_at, failures, gone),
LATERAL (
    SELECT consecutive_failures > 0 OR status = 'unverified' AS can_recover
    FROM angarium_internal.endpoints WHERE id = result.id AND owner = result.owner OFFSET 0
) AS endpoint
WHERE CASE WHEN result.failures > 0 OR result.gone
                OR result.succeeded_at IS NOT NULL AND endpoint.can_recover
           THEN NOT angarium_internal.count_results(
                result.id, result.owner, result.succeeded_at, result.failures, result.gone, $6)
      END;

-- name: TAKE_ALLOWANCE
-- $1 endpoint ids, $2 their owners, $3 the bytes that each wants to store, $4 the bytes for a day.
-- An allowance is kept as the time at which it will be full again. One that is nearly spent gives
-- nothing, which also bounds how often its row is written.
WITH open AS MATERIALIZED (
    SELECT wanted.*, e.row_id, e.refilled_at
    FROM unnest($1, $2, $3) AS wanted (id, owner, bytes),
    LATERAL (
        SELECT ctid AS row_id, greatest(responses_refilled_at, now()) AS refilled_at
        FROM angarium_internal.endpoints
        WHERE id = wanted.id AND owner = wanted.owner
          AND (responses_refilled_at > now() + '23 hours') IS NOT TRUE
        FOR UPDATE SKIP LOCKED
    ) AS e
), rate AS MATERIALIZED (
    -- An owner with more than ten endpoints has ten allowances to divide among them.
    SELECT owner, greatest($4 * 10 / greatest(10, (
        SELECT count(*) FROM angarium_internal.endpoints e
        WHERE e.owner = owners.owner AND NOT e.one_off)), 1) AS per_day
    FROM (SELECT DISTINCT owner FROM open) AS owners
), granted AS MATERIALIZED (
    SELECT row_id, id, refilled_at, per_day,
           least(bytes, per_day * (1 - date_part('epoch', refilled_at - now()) / 86400))::bigint
               AS bytes
    FROM open JOIN rate USING (owner)
)
UPDATE angarium_internal.endpoints e
SET responses_refilled_at =
    granted.refilled_at + greatest(granted.bytes::float8 / per_day, 0.001) * interval '24 hours'
FROM granted
WHERE e.ctid = granted.row_id
RETURNING granted.id AS endpoint_id, granted.bytes;
