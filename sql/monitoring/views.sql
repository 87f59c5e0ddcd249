-- A window of attempts, not of time, so that a row costs the same however busy the endpoint is.
CREATE VIEW angarium.endpoint_stats AS
SELECT e.id AS endpoint_id, e.owner, e.name, e.status,
       recent.attempts, recent.success_rate, recent.latency_p50, recent.latency_p95,
       recent.latency_p99,
       queued.backlog, queued.oldest_queued_at, recent.last_success_at, recent.last_error_at,
       recent.last_error
FROM angarium.endpoints e,
LATERAL (
    SELECT count(*) AS attempts,
           avg((outcome = 'delivered')::integer)::double precision AS success_rate,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY duration) AS latency_p50,
           percentile_cont(0.95) WITHIN GROUP (ORDER BY duration) AS latency_p95,
           percentile_cont(0.99) WITHIN GROUP (ORDER BY duration) AS latency_p99,
           max(created_at) FILTER (WHERE outcome = 'delivered') AS last_success_at,
           max(created_at) FILTER (WHERE outcome <> 'delivered') AS last_error_at,
           (array_agg(coalesce(error, 'HTTP ' || response_code) ORDER BY created_at DESC)
               FILTER (WHERE outcome <> 'delivered'))[1] AS last_error
    FROM (
        SELECT outcome, duration, error, response_code, created_at FROM angarium_internal.attempts a
        WHERE (a.endpoint_id, a.owner) = (e.id, e.owner)
        ORDER BY created_at DESC LIMIT 1000
    ) AS latest
    WHERE outcome NOT IN ('canceled', 'interrupted')
) AS recent,
LATERAL (
    SELECT count(*) AS backlog, min(created_at) AS oldest_queued_at FROM angarium_internal.queue q
    WHERE (q.endpoint_id, q.owner) = (e.id, e.owner) AND NOT q.canceled
) AS queued;
COMMENT ON VIEW angarium.endpoint_stats IS
    'Each endpoint''s backlog, and its success rate, '
    'latency in seconds and last error over its last 1,000 attempts.';

CREATE VIEW angarium.rejections AS
SELECT s.name AS source, s.owner, c.label AS reason, c.count, c.last_at,
       nullif(c.last_detail, '') AS last_detail
FROM angarium_internal.inbound_counts() c
JOIN angarium_internal.sources s ON s.id = c.source_id
WHERE c.is_rejection;
COMMENT ON VIEW angarium.rejections IS 'Requests that did not verify since the server started, '
                                       'by source and reason.';

-- Registered functions that can no longer be called. An endpoint's own show in its failed attempts.
CREATE VIEW angarium_internal.broken_functions AS
SELECT * FROM (
    SELECT purpose, (handler).function,
           CASE WHEN NOT EXISTS (SELECT FROM pg_namespace n
                                 WHERE n.nspname = parts[1] AND (parts[2] IS NULL OR EXISTS (
                                     SELECT FROM pg_proc p WHERE (p.pronamespace, p.proname)
                                         = (n.oid, parts[2]))))
                    THEN 'it does not exist'
                WHEN NOT EXISTS (SELECT FROM pg_roles WHERE rolname = (handler).role)
                    THEN 'its role does not exist'
                WHEN angarium_internal.has_other_owner(
                        (handler).function, (handler).function_owner, (handler).role)
                    THEN 'it has another owner'
           END AS problem
    FROM (
        SELECT min(purpose) AS purpose, handler FROM (
            SELECT 'callback ' || name, handler FROM angarium_internal.callbacks
            UNION ALL SELECT 'the URL predicate', angarium_internal.find_url_predicate()
            UNION ALL SELECT 'source ' || s.name, unnest(ARRAY[r.handler, r.via])
                      FROM angarium_internal.routes r
                      JOIN angarium_internal.sources s ON s.id = r.source_id
            UNION ALL SELECT 'source ' || s.name,
                jsonb_populate_record(NULL::angarium_internal.handler, f.value)
                      FROM angarium_internal.sources s, jsonb_each(s.functions) f
        ) AS uses (purpose, handler)
        WHERE (handler).function IS NOT NULL GROUP BY handler
    ) AS registered, parse_ident((handler).function) AS parts
) AS checked
WHERE problem IS NOT NULL;
