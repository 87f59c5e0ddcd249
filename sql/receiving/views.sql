CREATE VIEW angarium.sources AS
SELECT s.id, s.owner, s.name, parent.name AS parent, coalesce(s.verify, parent.verify) AS verify,
       s.options,
       s.created_at, s.updated_at
FROM angarium_internal.sources s
LEFT JOIN angarium_internal.sources parent ON parent.id = s.parent_id;
COMMENT ON VIEW angarium.sources IS 'Who may send webhooks in. Secrets are not shown.';

CREATE VIEW angarium.routes AS
SELECT s.name AS source, r.owner, r.key,
       CASE WHEN NOT r.by_convention THEN (r.handler).function END AS handler,
       CASE WHEN r.by_convention THEN (r.handler).function END AS schema,
       (r.via).function AS via, r.mode, r.arguments, (r.handler).role
FROM angarium_internal.routes r
JOIN angarium_internal.sources s ON s.id = r.source_id;
COMMENT ON VIEW angarium.routes IS 'Which function handles which of a source''s events.';

CREATE VIEW angarium.inbox AS
SELECT i.id, i.owner, i.source, i.key, i.message_id, i.state, i.error, i.attempt_count,
       q.due_at AS next_attempt_at,
       i.url, i.headers, i.body, i.payload, i.received_at, i.handled_at
FROM angarium_internal.inbox i
LEFT JOIN angarium_internal.inbox_queue q ON (q.id, q.owner) = (i.id, i.owner);
COMMENT ON VIEW angarium.inbox IS 'Verified messages, '
                                  'with their raw bytes and what became of them.';
