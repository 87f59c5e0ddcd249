-- Checking what a user declares about an endpoint. Creating and updating both come through here.

CREATE FUNCTION angarium_internal.parse_url(given text) RETURNS TABLE (url text, basic_auth text)
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_url_wrapper';

CREATE FUNCTION angarium_internal.check_address(url text, allow_private_network boolean, networks text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_address_wrapper';

CREATE FUNCTION angarium_internal.parse_patterns(patterns text[]) RETURNS text[]
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_patterns_wrapper';

CREATE FUNCTION angarium_internal.parse_secret(secret text) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'parse_secret_wrapper';

CREATE FUNCTION angarium_internal.generate_secret() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'generate_secret_wrapper';

CREATE FUNCTION angarium_internal.check_headers(headers text, has_basic_auth boolean) RETURNS void
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_headers_wrapper';

CREATE FUNCTION angarium_internal.parse_retry_schedule(schedule text) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'parse_retry_schedule_wrapper';

CREATE FUNCTION angarium_internal.parse_networks(given text[]) RETURNS cidr[]
IMMUTABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    network text;
    networks cidr[] := '{}';
BEGIN
    IF cardinality(given) > 100 THEN
        RAISE EXCEPTION 'allowed_networks has more than 100 entries'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Merge neighbouring networks into wider ones.';
    END IF;
    FOREACH network IN ARRAY given LOOP
        networks := networks || coalesce(btrim(network, E' \t\r\n'), '')::cidr;
    END LOOP;
    RETURN networks;
EXCEPTION WHEN invalid_text_representation THEN
    RAISE EXCEPTION 'allowed network % is not a CIDR block', quote_nullable(left(network, 64))
        USING ERRCODE = 'invalid_parameter_value',
              HINT = 'Give each as its first address and a prefix length, such as ''10.0.5.0/24''.';
END
$$;

-- Returns the endpoint with the given options applied. NULL leaves an option as it is.
CREATE FUNCTION angarium_internal.configure(
    endpoint angarium_internal.endpoints,
    url text, subscribed_events text[], name text, custom_headers jsonb,
    allow_private_network boolean, allowed_networks text[],
    envelope text, retry_schedule text, retry_on text, max_concurrency integer
) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before angarium_internal.endpoints := endpoint;
    basic_auth text;
BEGIN
    IF url IS NOT NULL OR endpoint.url IS NULL THEN
        SELECT * INTO endpoint.url, basic_auth FROM angarium_internal.parse_url(url);
        endpoint.sealed_credentials := angarium_internal.seal(endpoint.id, 'credentials', basic_auth);
    END IF;
    IF subscribed_events IS NOT NULL OR endpoint.subscribed_events IS NULL THEN
        endpoint.subscribed_events := angarium_internal.parse_patterns(subscribed_events);
    END IF;
    IF length(name) > 255 THEN
        RAISE EXCEPTION 'endpoint name is longer than 255 characters'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Use a shorter name.';
    END IF;
    IF max_concurrency < 1 THEN
        RAISE EXCEPTION 'max_concurrency must be at least 1'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'To stop sending, call angarium.pause_endpoint.';
    END IF;
    IF custom_headers IS NOT NULL OR basic_auth IS NOT NULL THEN
        PERFORM angarium_internal.check_headers(
            coalesce(custom_headers::text, angarium_internal.unseal(endpoint.id, 'headers', endpoint.sealed_headers)),
            endpoint.sealed_credentials IS NOT NULL);
    END IF;
    IF custom_headers IS NOT NULL THEN
        endpoint.sealed_headers := angarium_internal.seal(endpoint.id, 'headers', nullif(custom_headers, '{}')::text);
    END IF;

    endpoint.name := coalesce(name, endpoint.name);
    endpoint.allow_private_network := coalesce(allow_private_network, endpoint.allow_private_network, false);
    endpoint.allowed_networks := coalesce(angarium_internal.parse_networks(allowed_networks), endpoint.allowed_networks, '{}');
    endpoint.envelope := angarium_internal.parse_choice(
        'envelope', coalesce(envelope, endpoint.envelope, 'angarium'), 'angarium', 'standard', 'axn', 'raw');
    endpoint.retry_on := angarium_internal.parse_choice(
        'retry_on', coalesce(retry_on, endpoint.retry_on, 'all'), 'all', 'transient');
    endpoint.retry_schedule := coalesce(angarium_internal.parse_retry_schedule(retry_schedule), endpoint.retry_schedule);
    endpoint.max_concurrency := coalesce(max_concurrency, endpoint.max_concurrency);
    endpoint.updated_at := clock_timestamp();

    IF (endpoint.url, endpoint.allow_private_network, endpoint.allowed_networks)
        IS DISTINCT FROM (before.url, before.allow_private_network, before.allowed_networks) THEN
        IF endpoint.allow_private_network THEN
            PERFORM angarium_internal.require_private_network_right();
        END IF;
        PERFORM angarium_internal.check_address(
            endpoint.url, endpoint.allow_private_network, array_to_string(endpoint.allowed_networks, ','));
    END IF;
    RETURN endpoint;
END
$$;
