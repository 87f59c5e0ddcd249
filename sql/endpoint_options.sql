-- Checking what a user declares about an endpoint. Creating and updating both come through here.

CREATE FUNCTION angarium_internal.parse_patterns(patterns text[]) RETURNS text[]
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_patterns_wrapper';

CREATE FUNCTION angarium_internal.check_headers(custom text, has_basic_auth boolean, has_oauth boolean, signing text)
RETURNS void IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_headers_wrapper';

CREATE FUNCTION angarium_internal.parse_retry_schedule(schedule text) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'parse_retry_schedule_wrapper';

CREATE FUNCTION angarium_internal.check_certificate(pem text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_certificate_wrapper';

CREATE FUNCTION angarium_internal.check_filter(printed text) RETURNS boolean
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_filter_wrapper';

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

-- The endpoint with its other options applied. NULL leaves an option as it is.
CREATE FUNCTION angarium_internal.configure(
    endpoint angarium_internal.endpoints,
    subscribed_events text[] DEFAULT NULL, name text DEFAULT NULL, custom_headers jsonb DEFAULT NULL,
    signing jsonb DEFAULT NULL, envelope text DEFAULT NULL, retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL, max_concurrency integer DEFAULT NULL,
    rate_limit double precision DEFAULT NULL, filter jsonpath DEFAULT NULL,
    open_timeout interval DEFAULT NULL, http_timeout interval DEFAULT NULL,
    signer regproc DEFAULT NULL, header_source regproc DEFAULT NULL, client_certificate text DEFAULT NULL
) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM angarium_internal.check_printable('custom_headers', custom_headers), angarium_internal.check_printable('signing', signing);
    -- It is measured exactly once it is printed, which for a few numbers such as 1e131071 is safe.
    IF pg_column_size(filter) > 16384 THEN
        RAISE EXCEPTION 'filter is longer than 2048 characters'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Use a shorter filter.';
    END IF;
    IF length(name) > 255 THEN
        RAISE EXCEPTION 'endpoint name is longer than 255 characters'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Use a shorter name.';
    END IF;
    IF max_concurrency < 1 THEN
        RAISE EXCEPTION 'max_concurrency must be at least 1'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'To stop sending, call angarium.pause_endpoint.';
    END IF;
    IF rate_limit NOT BETWEEN 0.001 AND 1000000 THEN
        RAISE EXCEPTION 'rate_limit must be between 0.001 and 1000000 requests a second'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'For no limit, pass reset => ''{rate_limit}''.';
    END IF;
    IF client_certificate IS NOT NULL THEN
        PERFORM angarium_internal.check_certificate(client_certificate);
        endpoint.sealed_certificate := angarium_internal.seal(endpoint.id, 'certificate', client_certificate);
    END IF;
    IF endpoint.sealed_certificate IS NOT NULL AND NOT endpoint.url ^@ 'https:' THEN
        RAISE EXCEPTION 'a client certificate needs an https URL'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Use https, or pass reset => ''{client_certificate}''.';
    END IF;
    IF signing IS NOT NULL AND signer IS NOT NULL THEN
        RAISE EXCEPTION 'both signing and signer are given'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'An endpoint signs in one way; give one of the two.';
    ELSIF signing IS NOT NULL OR signer IS NOT NULL THEN
        endpoint.signing := signing;
        endpoint.signer := angarium_internal.make_handler(signer, 'jsonb', 'jsonb');
    END IF;
    IF custom_headers IS NOT NULL OR signing IS NOT NULL OR coalesce(endpoint.sealed_credentials, endpoint.sealed_oauth) IS NOT NULL
    THEN
        PERFORM angarium_internal.check_headers(
            coalesce(custom_headers::text, angarium_internal.unseal(endpoint.id, 'headers', endpoint.sealed_headers), '{}'),
            endpoint.sealed_credentials IS NOT NULL, endpoint.sealed_oauth IS NOT NULL, coalesce(endpoint.signing, '{}')::text);
    END IF;
    IF custom_headers IS NOT NULL THEN
        endpoint.sealed_headers := angarium_internal.seal(endpoint.id, 'headers', nullif(custom_headers, '{}')::text);
    END IF;

    IF subscribed_events <> endpoint.subscribed_events OR endpoint.subscribed_events IS NULL THEN
        endpoint.subscribed_events := angarium_internal.parse_patterns(subscribed_events);
    END IF;
    endpoint.name := coalesce(name, endpoint.name);
    endpoint.envelope := angarium_internal.parse_choice(
        'envelope', coalesce(envelope, endpoint.envelope, 'angarium'), 'angarium', 'standard', 'axn', 'raw');
    endpoint.retry_on := angarium_internal.parse_choice(
        'retry_on', coalesce(retry_on, endpoint.retry_on, 'all'), 'all', 'transient');
    endpoint.retry_schedule := coalesce(angarium_internal.parse_retry_schedule(retry_schedule), endpoint.retry_schedule);
    endpoint.max_concurrency := coalesce(max_concurrency, endpoint.max_concurrency);
    endpoint.rate_limit := coalesce(rate_limit, endpoint.rate_limit);
    endpoint.filter := coalesce(filter, endpoint.filter);
    endpoint.filter_selects := angarium_internal.check_filter(endpoint.filter::text);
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
            'subscribed_events', 'name', 'custom_headers', 'credentials', 'signing', 'signer', 'header_source', 'envelope',
            'retry_schedule', 'retry_on', 'max_concurrency', 'rate_limit', 'filter', 'open_timeout', 'http_timeout',
            'allow_private_network', 'allowed_networks', 'client_certificate', 'oauth');
        endpoint := jsonb_populate_record(endpoint, CASE option
            WHEN 'subscribed_events' THEN '{"subscribed_events": ["*"]}'
            WHEN 'custom_headers' THEN '{"sealed_headers": null}'
            WHEN 'credentials' THEN '{"sealed_credentials": null}'
            WHEN 'client_certificate' THEN '{"sealed_certificate": null}'
            WHEN 'oauth' THEN '{"sealed_oauth": null, "token_url": null}'
            ELSE jsonb_build_object(option, NULL)
        END);
    END LOOP;
    RETURN endpoint;
END
$$;
