-- The JSON API's OpenAPI document.

-- A JSON Schema from its short form: `text`, `text?` if it may be null, `[text]` for an array,
-- `a|b` for a choice of words, and a capital for a named schema.
CREATE FUNCTION angarium_internal.api_type(short text) RETURNS jsonb
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE
        WHEN short = 'any' THEN '{}'
        WHEN short LIKE '%?' THEN
            jsonb_build_object('anyOf', ARRAY[angarium_internal.api_type(left(short, -1)), '{"type": "null"}'])
        WHEN short LIKE '[%]' THEN jsonb_build_object('type', 'array', 'items', angarium_internal.api_type(btrim(short, '[]')))
        WHEN short LIKE '%|%' THEN jsonb_build_object('type', 'string', 'enum', string_to_array(short, '|'))
        WHEN short ~ '^[A-Z]' THEN jsonb_build_object('$ref', '#/components/schemas/' || short)
        WHEN short IN ('uuid', 'date-time') THEN jsonb_build_object('type', 'string', 'format', short)
        WHEN short = 'headers' THEN '{"type": "object", "additionalProperties": {"type": "string"}}'
        ELSE jsonb_build_object('type', replace(short, 'text', 'string'))
    END;
END
$$;

-- Each member is `name type`, or `name? type` if it may be absent.
CREATE VIEW angarium_internal.api_schemas (name, members) AS
WITH shared AS (
    SELECT 'id uuid, owner text, name text?, url text, status unverified|enabled|paused|disabled|gone,
            subscribed_events [text], filter text?, rate_limit number?, public_key text?, allow_private_network boolean,
            allowed_networks [text], consecutive_failures integer, status_changed_at date-time?, created_at date-time,
            updated_at date-time, last_attempt_failed boolean' AS endpoint,
           'name? text?, subscribed_events? [text]?, custom_headers? headers?, allow_private_network? boolean?,
            allowed_networks? [text]?, filter? text?, rate_limit? number?' AS attributes
)
SELECT schemas.* FROM shared, LATERAL (VALUES
    ('Endpoint', endpoint),
    ('EndpointWithSecret', endpoint || ', signing_secret text'),
    ('NewAttributes', 'url text, ' || attributes),
    ('ChangedAttributes', 'url? text, ' || attributes),
    ('Delivery', 'id uuid, endpoint_id uuid, event_id uuid, event text,
        state pending|delivering|succeeded|exhausted|blocked|gone|canceled, held boolean, attempt_count integer,
        next_attempt_at date-time?, last_attempt_at date-time?, created_at date-time, updated_at date-time'),
    ('Attempt', 'id uuid, delivery_id uuid, attempt integer?,
        outcome delivered|failed|gone|blocked|unresolvable|canceled|interrupted, response_code integer?,
        response_body text?, error text?, duration number?, created_at date-time'),
    ('EventType', 'name text, description text?, wire_type text, schema any'),
    ('Token', 'name text?, owner text, actions [text], attributes [text], expires_at date-time'),
    ('Bucket', 'at date-time, delivered integer, failed integer'),
    ('Pagination', 'limit integer, offset integer, count integer, total integer?, next_cursor text?'),
    ('NewEndpoint', 'endpoint NewAttributes'),
    ('EndpointChange', 'endpoint ChangedAttributes'),
    ('Span', 'since date-time, until? date-time?'),
    ('OneEndpoint', 'endpoint Endpoint'),
    ('CreatedEndpoint', 'endpoint EndpointWithSecret'),
    ('RotatedSecret', 'endpoint Endpoint, signing_secret text'),
    ('OneDelivery', 'delivery Delivery'),
    ('OneToken', 'token Token'),
    ('Replayed', 'replayed integer'),
    ('Activity', 'buckets [Bucket], is_partial boolean'),
    ('EndpointList', 'endpoints [Endpoint], pagination Pagination'),
    ('DeliveryList', 'deliveries [Delivery], pagination Pagination'),
    ('AttemptList', 'attempts [Attempt], pagination Pagination'),
    ('EventTypeList', 'event_types [EventType], pagination Pagination'),
    ('Error', 'error text, details? [text]')
) AS schemas;

CREATE FUNCTION angarium_internal.api_schema(members text) RETURNS jsonb
STABLE LANGUAGE sql
RETURN (
    SELECT jsonb_build_object('type', 'object',
        'properties', jsonb_object_agg(member[1], angarium_internal.api_type(member[3])),
        'required', coalesce(array_agg(member[1]) FILTER (WHERE member[2] = ''), '{}'))
    FROM regexp_matches(members, '([a-z_]+)([?]?) ([^,]+)', 'g') member);

CREATE FUNCTION angarium_internal.api_content(schema text) RETURNS jsonb
STABLE STRICT LANGUAGE sql
RETURN jsonb_build_object('application/json', jsonb_build_object('schema', angarium_internal.api_type(schema)));

CREATE FUNCTION angarium_internal.api_operation(route angarium_internal.api_routes) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_strip_nulls(jsonb_build_object(
    'operationId', route.operation,
    'summary', route.summary,
    'description', 'The token needs the action `' || route.action || '`.',
    'requestBody', CASE WHEN route.takes IS NOT NULL
        THEN jsonb_build_object('required', true, 'content', angarium_internal.api_content(route.takes)) END,
    'parameters', (
        SELECT jsonb_agg(jsonb_build_object('name', name, 'in', CASE name WHEN 'id' THEN 'path' ELSE 'query' END,
            'required', name = 'id', 'schema', angarium_internal.api_type(type), 'description', description))
        FROM (VALUES
            ('id', 'uuid', NULL, route.path LIKE '%{id}%'),
            ('limit', 'integer', '50 by default, and at most 200.', route.gives LIKE '%List'),
            ('offset', 'integer', NULL, route.gives LIKE '%List'),
            ('cursor', 'text', '`first`, or a page''s `next_cursor`. Leaves `total` uncounted.', route.gives LIKE '%List'),
            ('state', 'pending|delivering|succeeded|exhausted|blocked|gone|canceled', NULL, route.gives = 'DeliveryList'),
            ('event', 'text', 'An event''s exact name.', route.gives = 'DeliveryList'),
            ('period', 'day|week|month', NULL, route.gives = 'Activity')
        ) AS parameters (name, type, description, applies)
        WHERE applies),
    'responses', (
        SELECT jsonb_object_agg(status, jsonb_build_object(
            'description', description, 'content', angarium_internal.api_content(schema)))
        FROM (VALUES
            (route.status, 'Done.', route.gives),
            (401, 'The token is missing, expired or revoked.', 'Error'),
            (403, 'The token may not do this.', 'Error'),
            (404, 'Nothing of that id is in the token''s scope.', 'Error'),
            (413, 'The body is too large.', 'Error'),
            (422, 'The request is not valid; `details` says why.', 'Error'),
            (429, 'The owner has used up its pings, redeliveries and replays for now.', 'Error'),
            (503, 'The database is away. Try again.', 'Error')
        ) AS responses (status, description, schema))));

CREATE FUNCTION angarium.openapi() RETURNS jsonb
STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE sql
RETURN jsonb_build_object(
    'openapi', '3.1.0',
    'info', jsonb_build_object('title', 'angarium', 'version', (SELECT extversion FROM pg_extension WHERE extname = 'angarium')),
    'servers', '[{"url": "."}]'::jsonb,
    'security', '[{"token": []}]'::jsonb,
    'paths', (
        SELECT jsonb_object_agg(path, operations) FROM (
            SELECT r.path, jsonb_object_agg(lower(r.method), angarium_internal.api_operation(r)) AS operations
            FROM angarium_internal.api_routes r GROUP BY r.path) paths),
    'components', jsonb_build_object(
        'securitySchemes', '{"token": {"type": "http", "scheme": "bearer"}}'::jsonb,
        'schemas', '{"Payload": {}}' ||
            (SELECT jsonb_object_agg(name, angarium_internal.api_schema(members)) FROM angarium_internal.api_schemas)));
SELECT angarium_internal.describe('openapi', 'The OpenAPI document of the JSON API.');
