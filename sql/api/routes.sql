-- The routes of the JSON API. Both the router and the OpenAPI document are made from this list.
-- `takes` and `gives` name schemas in openapi.sql. A route with no action is open to every token.
CREATE VIEW angarium_internal.api_routes (method, path, operation, action, status, takes, gives, summary) AS VALUES
('GET', '/endpoints', 'list_endpoints', 'index', 200, NULL, 'EndpointList', 'List endpoints'),
('POST', '/endpoints', 'create_endpoint', 'create', 201, 'NewEndpoint', 'CreatedEndpoint', 'Create an endpoint'),
('GET', '/endpoints/{id}', 'show_endpoint', 'show', 200, NULL, 'OneEndpoint', 'Read an endpoint'),
('PATCH', '/endpoints/{id}', 'update_endpoint', 'update', 200, 'EndpointChange', 'OneEndpoint', 'Change an endpoint'),
('DELETE', '/endpoints/{id}', 'delete_endpoint', 'destroy', 204, NULL, NULL, 'Delete an endpoint'),
('POST', '/endpoints/{id}/rotate_secret', 'rotate_secret', 'rotate_secret', 200, NULL, 'RotatedSecret', 'Make a new secret'),
('POST', '/endpoints/{id}/pause', 'pause_endpoint', 'pause', 200, NULL, 'OneEndpoint', 'Hold its deliveries'),
('POST', '/endpoints/{id}/enable', 'enable_endpoint', 'enable', 200, NULL, 'OneEndpoint', 'Enable an endpoint'),
('POST', '/endpoints/{id}/verify', 'verify_endpoint', 'verify', 200, NULL, 'OneEndpoint', 'Enable an unverified endpoint'),
('POST', '/endpoints/{id}/ping', 'ping', 'ping', 202, NULL, 'OneDelivery', 'Send a test event'),
('POST', '/endpoints/{id}/replay', 'replay', 'replay', 202, 'Span', 'Replayed', 'Send what failed or was missed'),
('GET', '/endpoints/{id}/deliveries', 'list_deliveries', 'show', 200, NULL, 'DeliveryList', 'List its deliveries'),
('GET', '/endpoints/{id}/activity', 'show_activity', 'show', 200, NULL, 'Activity', 'Count its attempts over time'),
('GET', '/deliveries/{id}', 'show_delivery', 'show', 200, NULL, 'OneDelivery', 'Read a delivery'),
('GET', '/deliveries/{id}/payload', 'show_payload', 'show', 200, NULL, 'Payload', 'Read its payload, as dispatched'),
('POST', '/deliveries/{id}/redeliver', 'redeliver', 'redeliver', 202, NULL, 'OneDelivery', 'Send a delivery again'),
('GET', '/deliveries/{id}/attempts', 'list_attempts', 'show', 200, NULL, 'AttemptList', 'List its attempts'),
('GET', '/event_types', 'list_event_types', NULL, 200, NULL, 'EventTypeList', 'List the event catalogue'),
('GET', '/token', 'show_token', NULL, 200, NULL, 'OneToken', 'Read what this token may do');

CREATE FUNCTION angarium_internal.api_error(status integer, error text, more jsonb DEFAULT '{}', headers jsonb DEFAULT '{}')
RETURNS angarium.response STABLE LANGUAGE sql
RETURN angarium.respond((jsonb_build_object('error', error) || more)::text, 'application/json', status, headers);

-- Charges an owner for a call that makes deliveries, and so history. Its tokens share one allowance,
-- since an application makes a new one for each visit. Returns the seconds to wait if too little is left.
CREATE FUNCTION angarium_internal.spend_allowance(tenant text, operation text) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    per_day integer := current_setting('angarium.api_sends_per_day');
    sends integer := CASE operation WHEN 'ping' THEN 1 WHEN 'redeliver' THEN 1 WHEN 'replay' THEN 10 END;
    cost interval := interval '24 hours' * least(sends, per_day) / greatest(per_day, 1);
    moment timestamptz := clock_timestamp();
    latest timestamptz := moment + '24 hours' - cost;
    refilled timestamptz;
BEGIN
    IF sends IS NULL OR per_day < 0 THEN
        RETURN 0;
    ELSIF per_day = 0 THEN
        RETURN 86400;
    END IF;
    -- It is read first, so that a refusal writes and locks nothing.
    SELECT a.refilled_at INTO refilled FROM angarium_internal.api_allowances a WHERE a.owner = tenant;
    IF refilled > latest THEN
        RETURN ceil(date_part('epoch', refilled - latest));
    END IF;
    INSERT INTO angarium_internal.api_allowances AS a VALUES (moment + cost, tenant)
    ON CONFLICT (owner) DO UPDATE SET refilled_at = greatest(a.refilled_at, moment) + cost WHERE a.refilled_at <= latest;
    RETURN CASE WHEN FOUND THEN 0 ELSE ceil(date_part('epoch', cost)) END;
END
$$;

-- The endpoint that a path leads to, by itself or through one of its deliveries, if the token may see it.
CREATE FUNCTION angarium_internal.api_find_endpoint(token angarium_internal.tokens, collection text, given text)
RETURNS angarium_internal.endpoints
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted uuid := substring(given FROM '^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$');
    endpoint angarium_internal.endpoints;
BEGIN
    IF collection = 'deliveries' THEN
        SELECT d.endpoint_id INTO wanted FROM angarium.deliveries d WHERE d.id = wanted;
    END IF;
    SELECT * INTO endpoint FROM angarium_internal.endpoints e
    WHERE e.id = wanted AND e.owner = ANY (token.owners) AND NOT e.one_off;
    RETURN endpoint;
END
$$;

CREATE FUNCTION angarium.api(token text, method text, path text, body bytea DEFAULT NULL) RETURNS angarium.response
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic SET TimeZone = 'UTC'
LANGUAGE plpgsql AS $$
DECLARE
    -- No route is nearly this long.
    segments text[] := string_to_array(btrim(split_part(left(path, 1000), '?', 1), '/'), '/');
    template text := '/' || array_to_string(segments[:1] || CASE WHEN segments[2] IS NOT NULL THEN '{id}' END || segments[3:], '/');
    verb text := replace(upper(btrim(method)), 'HEAD', 'GET');
    route angarium_internal.api_routes;
    policy angarium_internal.tokens;
    endpoint angarium_internal.endpoints;
    answer text;
    wait integer;
BEGIN
    SELECT * INTO route FROM angarium_internal.api_routes r WHERE r.path = template ORDER BY r.method = verb DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN angarium_internal.api_error(404, 'not found');
    ELSIF route.method IS DISTINCT FROM verb THEN
        RETURN angarium_internal.api_error(405, 'method not allowed', headers => jsonb_build_object('allow',
            (SELECT string_agg(r.method, ', ') FROM angarium_internal.api_routes r WHERE r.path = template)));
    END IF;
    policy := angarium_internal.find_token(token);
    IF policy.id IS NULL THEN
        RETURN angarium_internal.api_error(401, 'authentication required', headers => '{"www-authenticate": "Bearer"}');
    END IF;
    endpoint := angarium_internal.api_find_endpoint(policy, segments[1], segments[2]);
    IF segments[2] IS NOT NULL AND endpoint.id IS NULL THEN
        RETURN angarium_internal.api_error(404, 'not found');
    ELSIF route.action IS NOT NULL AND route.action <> ALL (policy.actions) THEN
        RETURN angarium_internal.api_error(403, 'forbidden');
    ELSIF octet_length(body) > 1 << 18 THEN
        RETURN angarium_internal.api_error(413, 'the body is larger than 256 kB');
    ELSIF octet_length(path) > 1 << 17 THEN
        RETURN angarium_internal.api_error(414, 'the query is longer than 128 kB');
    END IF;

    wait := angarium_internal.spend_allowance(endpoint.owner, route.operation);
    IF wait > 0 THEN
        RETURN angarium_internal.api_error(429, 'too many requests',
            '{"details": ["the daily limit on tests, redeliveries and replays is reached"]}',
            jsonb_build_object('retry-after', wait::text));
    ELSIF verb = 'GET' THEN
        answer := angarium_internal.api_read(
            route.operation, policy, endpoint, segments[2]::uuid, angarium_internal.api_parameters(path));
    ELSE
        answer := angarium_internal.api_write(route.operation, policy, endpoint, segments[2]::uuid,
            CASE WHEN route.takes IS NOT NULL THEN angarium_internal.api_body(body) END);
    END IF;
    RETURN angarium.respond(answer, 'application/json', route.status);
EXCEPTION
    WHEN no_data_found THEN
        RETURN angarium_internal.api_error(404, 'not found');
    -- Only the message is passed on. A detail can name an internal address, and a hint speaks of SQL.
    WHEN data_exception OR program_limit_exceeded OR insufficient_privilege OR syntax_error THEN
        RETURN angarium_internal.api_error(422, 'validation failed', jsonb_build_object('details', ARRAY[left(SQLERRM, 1000)]));
    WHEN OTHERS THEN
        RAISE WARNING 'angarium could not answer % %: %', route.method, route.path, to_json(SQLERRM);
        RETURN angarium_internal.api_error(angarium_internal.status_after(SQLSTATE), 'the request could not be completed');
END
$$;
SELECT angarium_internal.describe('api',
    'Answers one request to the JSON API within a token''s scope. Commit, then send its status, headers and body.');
