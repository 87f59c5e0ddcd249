-- Checking what a user declares about an endpoint. Creating and updating both come through here.

CREATE FUNCTION angarium_internal.parse_url(given text) RETURNS TABLE (url text, basic_auth text)
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_url_wrapper';

CREATE FUNCTION angarium_internal.check_address(url text, allow_private_network boolean, networks text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_address_wrapper';

CREATE FUNCTION angarium_internal.parse_patterns(patterns text[]) RETURNS text[]
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_patterns_wrapper';

CREATE FUNCTION angarium_internal.parse_secret(secret text, signing text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_secret_wrapper';

CREATE FUNCTION angarium_internal.generate_secret() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'generate_secret_wrapper';

CREATE FUNCTION angarium_internal.check_headers(custom text, has_basic_auth boolean, signing text) RETURNS void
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

CREATE FUNCTION angarium_internal.parse_timeout(what text, given interval) RETURNS interval
IMMUTABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF extract(epoch FROM given) NOT BETWEEN 0.001 AND 86400 THEN
        RAISE EXCEPTION '% must be between 1 millisecond and 1 day', what
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give an interval, such as ''10s''.';
    END IF;
    RETURN given;
END
$$;

-- The secret as it is stored, if it suits the way that the endpoint signs.
CREATE FUNCTION angarium_internal.fitting_secret(endpoint angarium_internal.endpoints, secret text) RETURNS text
IMMUTABLE LANGUAGE sql
RETURN angarium_internal.parse_secret(
    secret, CASE WHEN (endpoint).signer IS NULL THEN coalesce((endpoint).signing, '{}')::text END);

-- The usual refusal would tell the caller to pass allow_private_network, which is not theirs to do.
CREATE FUNCTION angarium_internal.check_demoted_address(endpoint angarium_internal.endpoints) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM angarium_internal.check_address(endpoint.url, false, array_to_string(endpoint.allowed_networks, ','));
EXCEPTION WHEN invalid_parameter_value THEN
    RAISE EXCEPTION '%', SQLERRM USING ERRCODE = 'insufficient_privilege',
        HINT = 'A new URL loses allow_private_network, unless a role with the admin level sets it.';
END
$$;

-- The endpoint with its URL and network options applied, and checked if they changed.
CREATE FUNCTION angarium_internal.configure_address(
    endpoint angarium_internal.endpoints, url text, allow_private_network boolean, allowed_networks text[]
) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before angarium_internal.endpoints;
    basic_auth text;
    is_demoted boolean := false;
BEGIN
    SELECT * INTO before FROM angarium_internal.endpoints e WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    IF url IS NOT NULL OR endpoint.url IS NULL THEN
        SELECT parsed.url, parsed.basic_auth INTO endpoint.url, basic_auth FROM angarium_internal.parse_url(url) parsed;
        -- The URL is shown without its user, so an edited one keeps it, but never for another host.
        IF basic_auth IS NOT NULL OR split_part(endpoint.url, '/', 3) <> split_part(before.url, '/', 3) THEN
            endpoint.sealed_credentials := angarium_internal.seal(endpoint.id, 'credentials', basic_auth);
        END IF;
    END IF;
    endpoint.allow_private_network := coalesce(allow_private_network, endpoint.allow_private_network, false);
    endpoint.allowed_networks :=
        coalesce(angarium_internal.parse_networks(allowed_networks), endpoint.allowed_networks, '{}');
    IF (endpoint.url, endpoint.allow_private_network, endpoint.allowed_networks)
        IS NOT DISTINCT FROM (before.url, before.allow_private_network, before.allowed_networks) THEN
        RETURN endpoint;
    END IF;

    IF endpoint.allow_private_network AND NOT angarium_internal.may_open_private_network() THEN
        IF endpoint.url <> before.url AND allow_private_network IS NULL THEN
            -- An admin allowed the old URL, not this one.
            SELECT true, false INTO is_demoted, endpoint.allow_private_network;
        -- A first list of networks only narrows what was allowed.
        ELSIF (endpoint.url, true, '{}'::cidr[])
            IS DISTINCT FROM (before.url, before.allow_private_network, before.allowed_networks) THEN
            RAISE EXCEPTION 'permission denied to point an endpoint at the private network'
                USING ERRCODE = 'insufficient_privilege',
                      HINT = 'Setting allow_private_network, or changing such an endpoint''s networks, needs the admin level.';
        END IF;
    END IF;
    IF is_demoted THEN
        PERFORM angarium_internal.check_demoted_address(endpoint);
    ELSE
        PERFORM angarium_internal.check_address(
            endpoint.url, endpoint.allow_private_network, array_to_string(endpoint.allowed_networks, ','));
    END IF;
    IF endpoint.url IS DISTINCT FROM before.url THEN
        PERFORM angarium_internal.check_url_predicate(endpoint.url);
    END IF;
    RETURN endpoint;
END
$$;

-- The endpoint with its other options applied. NULL leaves an option as it is.
CREATE FUNCTION angarium_internal.configure(
    endpoint angarium_internal.endpoints,
    subscribed_events text[] DEFAULT NULL, name text DEFAULT NULL, custom_headers jsonb DEFAULT NULL,
    signing jsonb DEFAULT NULL, envelope text DEFAULT NULL, retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL, max_concurrency integer DEFAULT NULL,
    open_timeout interval DEFAULT NULL, http_timeout interval DEFAULT NULL,
    signer regproc DEFAULT NULL, header_source regproc DEFAULT NULL
) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF length(name) > 255 THEN
        RAISE EXCEPTION 'endpoint name is longer than 255 characters'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Use a shorter name.';
    END IF;
    IF max_concurrency < 1 THEN
        RAISE EXCEPTION 'max_concurrency must be at least 1'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'To stop sending, call angarium.pause_endpoint.';
    END IF;
    IF signing IS NOT NULL AND signer IS NOT NULL THEN
        RAISE EXCEPTION 'both signing and signer are given'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'An endpoint signs in one way; give one of the two.';
    ELSIF signing IS NOT NULL OR signer IS NOT NULL THEN
        endpoint.signing := signing;
        endpoint.signer := angarium_internal.make_handler(signer, 'jsonb', 'jsonb');
    END IF;
    IF custom_headers IS NOT NULL OR signing IS NOT NULL OR endpoint.sealed_credentials IS NOT NULL THEN
        PERFORM angarium_internal.check_headers(
            coalesce(custom_headers::text, angarium_internal.unseal(endpoint.id, 'headers', endpoint.sealed_headers), '{}'),
            endpoint.sealed_credentials IS NOT NULL, coalesce(endpoint.signing, '{}')::text);
    END IF;
    IF custom_headers IS NOT NULL THEN
        endpoint.sealed_headers := angarium_internal.seal(endpoint.id, 'headers', nullif(custom_headers, '{}')::text);
    END IF;

    endpoint.subscribed_events := angarium_internal.parse_patterns(coalesce(subscribed_events, endpoint.subscribed_events));
    endpoint.name := coalesce(name, endpoint.name);
    endpoint.envelope := angarium_internal.parse_choice(
        'envelope', coalesce(envelope, endpoint.envelope, 'angarium'), 'angarium', 'standard', 'axn', 'raw');
    endpoint.retry_on := angarium_internal.parse_choice(
        'retry_on', coalesce(retry_on, endpoint.retry_on, 'all'), 'all', 'transient');
    endpoint.retry_schedule := coalesce(angarium_internal.parse_retry_schedule(retry_schedule), endpoint.retry_schedule);
    endpoint.max_concurrency := coalesce(max_concurrency, endpoint.max_concurrency);
    endpoint.open_timeout := coalesce(angarium_internal.parse_timeout('open_timeout', open_timeout), endpoint.open_timeout);
    endpoint.http_timeout := coalesce(angarium_internal.parse_timeout('http_timeout', http_timeout), endpoint.http_timeout);
    endpoint.header_source :=
        coalesce(angarium_internal.make_handler(header_source, 'jsonb', 'jsonb'), endpoint.header_source);
    endpoint.updated_at := clock_timestamp();
    RETURN endpoint;
END
$$;

-- The endpoint with the named options back at their defaults.
CREATE FUNCTION angarium_internal.reset_options(endpoint angarium_internal.endpoints, options text[])
RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    option text;
BEGIN
    FOREACH option IN ARRAY coalesce(options, '{}') LOOP
        option := angarium_internal.parse_choice('option to reset', option,
            'name', 'custom_headers', 'credentials', 'signing', 'signer', 'header_source', 'envelope',
            'retry_schedule', 'retry_on', 'max_concurrency', 'open_timeout', 'http_timeout',
            'allow_private_network', 'allowed_networks');
        endpoint := jsonb_populate_record(endpoint, jsonb_build_object(
            CASE option WHEN 'custom_headers' THEN 'sealed_headers' WHEN 'credentials' THEN 'sealed_credentials'
                ELSE option END,
            NULL));
    END LOOP;
    RETURN endpoint;
END
$$;
