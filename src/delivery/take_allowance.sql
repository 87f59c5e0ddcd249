-- $1 endpoint ids, $2 their owners, $3 the bytes that each wants to store, $4 the bytes for a day.
-- Gives the bytes that each may store. An allowance is kept as the time at which it will be full again.
-- One that is nearly spent gives nothing, which also bounds how often its row is written.
WITH granted AS MATERIALIZED (
    SELECT e.place, wanted.id, e.refilled_at, least(wanted.bytes, e.share_left * $4)::bigint AS bytes
    FROM unnest($1, $2, $3) AS wanted (id, owner, bytes),
    LATERAL (
        SELECT ctid AS place, greatest(responses_refilled_at, now()) AS refilled_at,
               1 - date_part('epoch', greatest(responses_refilled_at, now()) - now()) / 86400 AS share_left
        FROM angarium_internal.endpoints
        WHERE id = wanted.id AND owner = wanted.owner AND (responses_refilled_at > now() + '23 hours') IS NOT TRUE
        FOR UPDATE SKIP LOCKED
    ) AS e
)
UPDATE angarium_internal.endpoints e
SET responses_refilled_at = granted.refilled_at + greatest(granted.bytes::float8 / greatest($4, 1), 0.001) * interval '24 hours'
FROM granted
WHERE e.ctid = granted.place
RETURNING granted.id, granted.bytes
