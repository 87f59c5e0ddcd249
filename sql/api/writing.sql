-- The JSON API's routes that change something. The router has checked the token's right to the endpoint.

CREATE FUNCTION angarium_internal.check_filter_text(filter text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_filter_text_wrapper';

CREATE FUNCTION angarium_internal.api_body(body bytea) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parsed jsonb;
    flaw text;
BEGIN
    BEGIN
        parsed := ltrim(convert_from(coalesce(body, ''), 'UTF8'), chr(65279))::jsonb;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        GET STACKED DIAGNOSTICS flaw = PG_EXCEPTION_DETAIL;
        RAISE EXCEPTION 'the body is not valid JSON: %', left(coalesce(nullif(flaw, ''), SQLERRM), 200)
            USING ERRCODE = 'invalid_parameter_value';
    END;
    PERFORM angarium_internal.check_printable('the body', parsed);
    RETURN parsed;
END
$$;

-- An object's member, or NULL if it is absent or null. Every array in a request is one of strings.
CREATE FUNCTION angarium_internal.api_member(object jsonb, name text, type text, is_required boolean DEFAULT false)
RETURNS jsonb IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    value jsonb := nullif(object -> name, 'null');
BEGIN
    IF value IS NULL AND is_required THEN
        RAISE EXCEPTION '% is required', name USING ERRCODE = 'invalid_parameter_value';
    ELSIF jsonb_typeof(value) <> type OR type = 'array' AND value @? 'strict $[*] ? (@.type() != "string")' THEN
        RAISE EXCEPTION '% must be a JSON %', name, replace(type, 'array', 'array of strings')
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    RETURN value;
END
$$;

CREATE FUNCTION angarium_internal.api_texts(list jsonb) RETURNS text[]
IMMUTABLE STRICT LANGUAGE sql RETURN ARRAY(SELECT jsonb_array_elements_text(list));

-- A null stands for the attribute's default, where that is not null itself.
CREATE FUNCTION angarium_internal.api_attributes(body jsonb) RETURNS jsonb
IMMUTABLE LANGUAGE sql
RETURN (SELECT given || coalesce((
            SELECT jsonb_object_agg(key, value)
            FROM jsonb_each('{"subscribed_events": ["*"], "allow_private_network": false, "allowed_networks": []}')
            WHERE given -> key = 'null'), '{}')
        FROM angarium_internal.api_member(body, 'endpoint', 'object', is_required => true) given);

-- The keys, beyond those that every token may set, to which a request gives another value. One that is
-- misspelt counts, or `events` would subscribe to everything. A client that sends back what it has read changes none.
CREATE FUNCTION angarium_internal.api_changed_options(endpoint angarium_internal.endpoints, given jsonb) RETURNS SETOF text
STABLE LANGUAGE sql
BEGIN ATOMIC
    SELECT left(key, 64) FROM jsonb_each_text(given)
    WHERE key <> ALL ('{url, name, subscribed_events, custom_headers, allow_private_network, allowed_networks, id, public_key,
                        signing_secret, last_attempt_failed, consecutive_failures, status_changed_at, created_at, updated_at}'::text[])
      AND CASE key WHEN 'rate_limit' THEN given -> key <> coalesce(to_jsonb(endpoint.rate_limit), 'null')
          ELSE value IS DISTINCT FROM jsonb_build_object('filter', endpoint.filter, 'status', endpoint.status,
              'owner', endpoint.owner, 'envelope', coalesce(endpoint.envelope, 'angarium')) ->> key END
    LIMIT 20;
END;

-- The endpoint with a request's attributes applied. null resets one.
CREATE FUNCTION angarium_internal.api_configure(
    token angarium_internal.tokens, endpoint angarium_internal.endpoints, body jsonb
) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given jsonb := angarium_internal.api_attributes(body);
    -- Sending a control's current value changes nothing, and so needs no permission.
    opens boolean := nullif(angarium_internal.api_member(given, 'allow_private_network', 'boolean')::boolean,
        endpoint.allow_private_network IS TRUE);
    networks cidr[] := nullif(
        angarium_internal.parse_networks(angarium_internal.api_texts(angarium_internal.api_member(given, 'allowed_networks', 'array'))),
        coalesce(endpoint.allowed_networks, '{}'));
    denied text[] := ARRAY(
        SELECT control FROM (VALUES ('allow_private_network', opens IS NOT NULL), ('allowed_networks', networks IS NOT NULL))
            AS controls (control, is_changed)
        WHERE is_changed AND control <> ALL (token.attributes)
        UNION ALL SELECT angarium_internal.api_changed_options(endpoint, given) EXCEPT SELECT unnest(token.attributes)
        ORDER BY 1);
    old_url text := endpoint.url;
    filter text := angarium_internal.api_member(given, 'filter', 'string') #>> '{}';
BEGIN
    IF denied <> '{}' THEN
        RAISE EXCEPTION '% is not permitted', array_to_string(denied, ' or ') USING ERRCODE = 'insufficient_privilege';
    END IF;
    PERFORM angarium_internal.check_filter_text(filter);
    endpoint := angarium_internal.reset_options(endpoint, ARRAY(
        SELECT option FROM unnest('{name, custom_headers, filter, rate_limit}'::text[]) option WHERE given -> option = 'null'));
    endpoint := angarium_internal.configure_address(endpoint,
        angarium_internal.api_member(given, 'url', 'string', is_required => given ? 'url' OR endpoint.url IS NULL) #>> '{}',
        opens, networks::text[], may_open => 'allow_private_network' = ANY (token.attributes));
    -- The holder of a token could otherwise read or use the operator's credentials at a host of its choice.
    IF angarium_internal.is_elsewhere(old_url, endpoint.url) THEN
        IF num_nonnulls(endpoint.sealed_certificate, (endpoint.signer).function, (endpoint.header_source).function) > 0 THEN
            RAISE EXCEPTION 'the endpoint''s credentials are not for another host: ask its operator to move it'
                USING ERRCODE = 'invalid_parameter_value';
        ELSIF endpoint.sealed_headers IS NOT NULL AND NOT given ? 'custom_headers' THEN
            RAISE EXCEPTION 'the stored headers are not for another host: give the custom headers again, or remove them'
                USING ERRCODE = 'invalid_parameter_value';
        END IF;
    END IF;
    RETURN angarium_internal.configure(endpoint,
        coalesce(angarium_internal.api_texts(angarium_internal.api_member(given, 'subscribed_events', 'array')),
                 endpoint.subscribed_events, '{*}'),
        angarium_internal.api_member(given, 'name', 'string') #>> '{}',
        angarium_internal.api_member(given, 'custom_headers', 'object'),
        rate_limit => angarium_internal.api_member(given, 'rate_limit', 'number')::double precision,
        filter => filter::jsonpath);
END
$$;

CREATE FUNCTION angarium_internal.api_instant(body jsonb, name text, is_required boolean) RETURNS timestamptz
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given text := btrim(angarium_internal.api_member(body, name, 'string', is_required) #>> '{}');
BEGIN
    IF given !~* '^[0-9]{4}(-[0-9]{2}){2}[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?(Z|[+-][0-9]{2}:?[0-9]{2})$' THEN
        RAISE EXCEPTION '% must be a time with its zone, such as 2026-07-04T12:00:00Z', name
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    RETURN given;
END
$$;

CREATE FUNCTION angarium_internal.api_write(
    operation text, token angarium_internal.tokens, endpoint angarium_internal.endpoints, id uuid, body jsonb
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret text;
    object jsonb;
    changed angarium_internal.endpoints;
    -- Then only a successful ping can enable an endpoint that is new, or that has moved.
    needs_ping boolean := token.create_unverified AND 'verify' <> ALL (token.actions);
BEGIN
    CASE operation
    WHEN 'create_endpoint' THEN
        endpoint := angarium_internal.api_configure(token, angarium_internal.new_endpoint(
            token.owner, CASE WHEN token.create_unverified THEN 'unverified' ELSE 'enabled' END, one_off => false), body);
        secret := angarium_internal.insert_endpoint(endpoint, NULL);
    WHEN 'update_endpoint' THEN
        endpoint := angarium_internal.lock_endpoint(id);
        changed := angarium_internal.api_configure(token, endpoint, body);
        PERFORM angarium_internal.save_endpoint(changed);
        IF token.create_unverified AND changed.url <> endpoint.url AND endpoint.status = 'enabled' THEN
            PERFORM angarium_internal.set_status(endpoint, 'unverified');
        -- One that is off stays off, or a ping would undo an operator's pause.
        ELSIF token.create_unverified AND changed.url <> endpoint.url THEN
            UPDATE angarium_internal.endpoints e SET left_unverified = true WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
        END IF;
    WHEN 'rotate_secret' THEN secret := angarium.rotate_secret(id);
    WHEN 'pause_endpoint' THEN PERFORM angarium.pause_endpoint(id);
    WHEN 'enable_endpoint' THEN
        endpoint := angarium_internal.lock_endpoint(id);
        IF needs_ping AND endpoint.status = 'unverified' THEN
            RAISE EXCEPTION 'the endpoint is unverified: it is enabled when it answers a ping'
                USING ERRCODE = 'invalid_parameter_value';
        ELSIF needs_ping AND endpoint.left_unverified THEN
            PERFORM angarium_internal.set_status(endpoint, 'unverified');
        ELSE
            PERFORM angarium.enable_endpoint(id);
        END IF;
    WHEN 'verify_endpoint' THEN PERFORM angarium.verify_endpoint(id);
    WHEN 'ping' THEN id := angarium.ping(id);
    WHEN 'redeliver' THEN PERFORM angarium.redeliver(id);
    WHEN 'delete_endpoint' THEN
        PERFORM angarium.delete_endpoint(id);
        RETURN NULL;
    WHEN 'replay' THEN
        RETURN jsonb_build_object('replayed', angarium.replay(
            id, angarium_internal.api_instant(body, 'since', true), angarium_internal.api_instant(body, 'until', false)));
    END CASE;

    IF operation IN ('ping', 'redeliver') THEN
        RETURN jsonb_build_object('delivery', angarium_internal.api_object(angarium_internal.find_delivery(id)));
    END IF;
    object := angarium_internal.api_object(angarium_internal.find_endpoint(endpoint.id));
    -- A receiver verifies ed25519 with the public key, so the private one stays here.
    secret := coalesce(object ->> 'public_key', secret);
    RETURN CASE operation
        WHEN 'create_endpoint' THEN jsonb_build_object('endpoint', object || jsonb_build_object('signing_secret', secret))
        WHEN 'rotate_secret' THEN jsonb_build_object('endpoint', object, 'signing_secret', secret)
        ELSE jsonb_build_object('endpoint', object)
    END;
END
$$;
