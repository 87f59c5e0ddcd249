-- name: FIND_SOURCE
-- By name. It raises for an unknown one, as the next two do.
SELECT * FROM angarium_internal.find_source($1);

-- name: LOCK_SOURCE
SELECT * FROM angarium_internal.lock_source($1);

-- name: REVISE_SOURCE
SELECT * FROM angarium_internal.revise_source($1);

-- name: LOAD_BY_ID
SELECT * FROM angarium_internal.sources WHERE id = $1;

-- name: LIST_CHILDREN
SELECT * FROM angarium_internal.sources WHERE parent_id = $1;

-- name: INSERT_SOURCE
-- $1 the row as JSON. It gives no id if the name is taken.
INSERT INTO angarium_internal.sources
SELECT * FROM jsonb_populate_record(NULL::angarium_internal.sources, $1::jsonb)
ON CONFLICT DO NOTHING
RETURNING id;

-- name: CHECK_ROUTES
SELECT angarium_internal.check_routes_have_key($1);

-- name: FIND_FUNCTION
SELECT angarium_internal.find_function($1)::oid;

-- name: FIND_REVISION
SELECT revision FROM angarium_internal.sources WHERE id = $1;

-- name: LOAD_SOURCE
-- The source and its parent, each with its routes. They are read under one snapshot, or a new
-- revision could be cached with an old parent or with old routes.
SELECT s.*,
       (SELECT coalesce(jsonb_agg(r), '[]') FROM angarium_internal.routes r
        WHERE r.source_id = s.id) AS routes
FROM angarium_internal.sources s
WHERE s.id = ANY (ARRAY[$1, (SELECT parent_id FROM angarium_internal.sources WHERE id = $1)]);

-- name: FIND_HANDLER
-- $1 a function's name with its schema, or else a schema in which $2 names the function.
-- $3 the arguments that are projected, if any are.
SELECT format('%I.%I', parts[1], p.proname) AS name, arguments,
       arguments = '$1::angarium.request' AS takes_request,
       p.prorettype = 'angarium.response'::regtype AS responds
FROM parse_ident($1) AS parts,
     pg_proc p,
     angarium_internal.argument_list(p.oid, $3::jsonb) AS arguments
WHERE p.pronamespace = to_regnamespace(quote_ident(parts[1]))
  AND p.proname = coalesce($2, parts[2]) AND arguments IS NOT NULL
ORDER BY p.oid LIMIT 1;

-- name: STORE_MESSAGE
-- Of two copies that arrive at once, the second waits here until the first has committed.
INSERT INTO angarium_internal.inbox
    (source_id, owner, message_id, state, error, key, url, headers, body, payload, id, source,
     received_at, attempt_count)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8::jsonb, $9, $10, $11, $12, clock_timestamp(), 0)
ON CONFLICT (source_id, message_id, owner) WHERE message_id IS NOT NULL DO NOTHING
RETURNING id;

-- name: STORE_REPEAT
-- A repeat takes the place of a message that was not handled.
UPDATE angarium_internal.inbox
SET state = $4, error = $5, key = $6, url = $7, headers = $8::jsonb, body = $9, payload = $10
WHERE (source_id, owner, message_id) = ($1, $2, $3)
  AND state IN ('failed', 'deferred', 'declined', 'unparseable')
RETURNING id;

-- name: LOAD_REQUEST
SELECT url, headers::text, body, key, message_id, payload::text
FROM angarium_internal.inbox WHERE id = $1 AND owner = $2;

-- name: LOAD_PAYLOAD
SELECT payload::text FROM angarium_internal.inbox
WHERE id = $1 AND owner = $2 AND payload IS NOT NULL;

-- name: LOCK_MESSAGE
SELECT key, payload IS NOT NULL AS has_payload FROM angarium_internal.inbox
WHERE id = $1 AND owner = $2 FOR UPDATE;

-- name: SET_PAYLOAD
UPDATE angarium_internal.inbox SET payload = $3, key = $4 WHERE id = $1 AND owner = $2;

-- name: MARK_MESSAGE
-- $5 whether it counts as an attempt
UPDATE angarium_internal.inbox
SET state = $3, error = $4, attempt_count = attempt_count + $5::integer,
    handled_at = CASE WHEN $3 = 'handled' THEN clock_timestamp() END
WHERE id = $1 AND owner = $2
RETURNING source;

-- name: QUEUE_MESSAGE
INSERT INTO angarium_internal.inbox_queue (id, source_id, owner) VALUES ($1, $2, $3)
ON CONFLICT (id, owner) DO UPDATE SET due_at = excluded.due_at, failures = 0;

-- name: HAS_QUEUED
SELECT EXISTS (SELECT FROM angarium_internal.inbox_queue);

-- name: TAKE_MESSAGE
-- $1 the source whose turn it was
SELECT message, source, next_due FROM angarium_internal.take_message($1);

-- name: LOCK_QUEUED
SELECT id, source_id, owner, failures, tries FROM angarium_internal.inbox_queue
WHERE id = $1 AND due_at <= clock_timestamp() FOR UPDATE SKIP LOCKED;

-- name: RETRY_MESSAGE
-- $3 the wait in seconds
UPDATE angarium_internal.inbox_queue
SET due_at = clock_timestamp() + make_interval(secs => $3), failures = failures + 1, tries = 0
WHERE id = $1 AND owner = $2;

-- name: DEQUEUE
DELETE FROM angarium_internal.inbox_queue WHERE id = $1 AND owner = $2;
