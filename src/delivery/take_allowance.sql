-- $1 endpoint ids, $2 their owners, $3 the bytes that each wants to store, $4 the bytes for a day.
-- Gives the bytes that each may store. An allowance is kept as the time at which it will be full again.
-- One that is nearly spent gives nothing, which also bounds how often its row is written.
WITH open AS MATERIALIZED (
    SELECT wanted.*, e.place, e.refilled_at
    FROM unnest($1, $2, $3) AS wanted (id, owner, bytes),
    LATERAL (
        SELECT ctid AS place, greatest(responses_refilled_at, now()) AS refilled_at
        FROM angarium_internal.endpoints
        WHERE id = wanted.id AND owner = wanted.owner AND (responses_refilled_at > now() + '23 hours') IS NOT TRUE
        FOR UPDATE SKIP LOCKED
    ) AS e
), rate AS MATERIALIZED (
    -- An owner with more than ten endpoints has ten allowances to share among them.
    SELECT owner, greatest($4 * 10 / greatest(10, (
        SELECT count(*) FROM angarium_internal.endpoints e WHERE e.owner = owners.owner AND NOT e.one_off)), 1) AS per_day
    FROM (SELECT DISTINCT owner FROM open) AS owners
), granted AS MATERIALIZED (
    SELECT place, id, refilled_at, per_day,
           least(bytes, per_day * (1 - date_part('epoch', refilled_at - now()) / 86400))::bigint AS bytes
    FROM open JOIN rate USING (owner)
)
UPDATE angarium_internal.endpoints e
SET responses_refilled_at = granted.refilled_at + greatest(granted.bytes::float8 / per_day, 0.001) * interval '24 hours'
FROM granted
WHERE e.ctid = granted.place
RETURNING granted.id, granted.bytes
