-- $6 the failures that disable an endpoint. A healthy endpoint that stays healthy is only read.
SELECT tally.id
FROM unnest($1, $2, $3, $4, $5) AS tally (id, owner, succeeded_at, failures, gone),
LATERAL (
    SELECT consecutive_failures > 0 OR status = 'unverified' AS can_recover
    FROM angarium_internal.endpoints WHERE id = tally.id AND owner = tally.owner OFFSET 0
) AS endpoint
WHERE CASE WHEN tally.failures > 0 OR tally.gone OR tally.succeeded_at IS NOT NULL AND endpoint.can_recover
           THEN NOT angarium_internal.count_results(tally.id, tally.owner, tally.succeeded_at, tally.failures, tally.gone, $6)
      END
