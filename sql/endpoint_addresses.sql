-- Where an endpoint may be reached. Its URL and its token URL pass the same checks.

CREATE FUNCTION angarium_internal.parse_url(given text) RETURNS TABLE (url text, basic_auth text)
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_url_wrapper';

CREATE FUNCTION angarium_internal.check_address(url text, allow_private_network boolean, networks text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_address_wrapper';

CREATE FUNCTION angarium_internal.parse_oauth(options text) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'parse_oauth_wrapper';

-- Whether credentials that were given for the first URL must not follow it to the second.
CREATE FUNCTION angarium_internal.is_elsewhere(old_url text, new_url text) RETURNS boolean
IMMUTABLE LANGUAGE sql
RETURN split_part(old_url, '/', 3) <> split_part(new_url, '/', 3) OR old_url ^@ 'https:' AND new_url ^@ 'http:';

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

CREATE FUNCTION angarium_internal.check_addresses(endpoint angarium_internal.endpoints, is_demoted boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    url text;
    detail text;
    hint text;
BEGIN
    FOREACH url IN ARRAY array_remove(ARRAY[endpoint.url, endpoint.token_url], NULL) LOOP
        PERFORM angarium_internal.check_address(
            url, endpoint.allow_private_network, array_to_string(endpoint.allowed_networks, ','));
    END LOOP;
EXCEPTION WHEN invalid_parameter_value THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    IF url = endpoint.url AND NOT is_demoted THEN
        RAISE;
    END IF;
    -- The usual hint says to pass allow_private_network, which is not a demoted caller's to do.
    RAISE EXCEPTION '%', CASE url WHEN endpoint.url THEN SQLERRM ELSE replace(SQLERRM, 'endpoint URL', 'token_url') END
        USING ERRCODE = CASE WHEN is_demoted THEN 'insufficient_privilege' ELSE 'invalid_parameter_value' END,
              DETAIL = detail,
              HINT = CASE WHEN is_demoted
                  THEN 'A new URL loses allow_private_network, unless a role with the admin level sets it.' ELSE hint END;
END
$$;

-- The endpoint with its URL, network and OAuth2 options applied, and checked if they changed.
-- A token gives may_open, in place of the caller's own right to the private network.
CREATE FUNCTION angarium_internal.configure_address(
    endpoint angarium_internal.endpoints, url text, allow_private_network boolean, allowed_networks text[],
    oauth jsonb DEFAULT NULL, may_open boolean DEFAULT NULL
) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before angarium_internal.endpoints;
    basic_auth text;
    has_moved boolean;
    is_demoted boolean := false;
BEGIN
    SELECT * INTO before FROM angarium_internal.endpoints e WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    -- One that is stored stays as it is, whatever today's rules would say of it.
    IF url <> endpoint.url OR endpoint.url IS NULL THEN
        SELECT parsed.url, parsed.basic_auth INTO endpoint.url, basic_auth FROM angarium_internal.parse_url(url) parsed;
        -- The URL is shown without its user, so an edited one keeps it, but never for another host.
        IF basic_auth IS NOT NULL OR angarium_internal.is_elsewhere(before.url, endpoint.url) THEN
            endpoint.sealed_credentials := angarium_internal.seal(endpoint.id, 'credentials', basic_auth);
        END IF;
    END IF;
    IF oauth IS NOT NULL THEN
        PERFORM angarium_internal.check_printable('oauth', oauth);
        endpoint.token_url := angarium_internal.parse_oauth(oauth::text);
        endpoint.sealed_oauth := angarium_internal.seal(endpoint.id, 'oauth', oauth::text);
    ELSIF endpoint.token_url IS NOT NULL AND angarium_internal.is_elsewhere(before.url, endpoint.url) THEN
        RAISE EXCEPTION 'the endpoint''s OAuth2 tokens are not for another host'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Pass oauth again with the new URL, or reset => ''{oauth}''.';
    END IF;
    endpoint.allow_private_network := coalesce(allow_private_network, endpoint.allow_private_network, false);
    endpoint.allowed_networks :=
        coalesce(angarium_internal.parse_networks(allowed_networks), endpoint.allowed_networks, '{}');
    has_moved := endpoint.url IS DISTINCT FROM before.url
        OR endpoint.token_url IS NOT NULL AND endpoint.token_url IS DISTINCT FROM before.token_url;
    IF NOT has_moved AND (endpoint.allow_private_network, endpoint.allowed_networks)
        = (before.allow_private_network, before.allowed_networks) THEN
        RETURN endpoint;
    END IF;

    IF endpoint.allow_private_network AND NOT coalesce(may_open, angarium_internal.may_open_private_network()) THEN
        IF has_moved AND allow_private_network IS NULL THEN
            -- An admin allowed the old URL, not this one.
            SELECT true, false INTO is_demoted, endpoint.allow_private_network;
        -- A first list of networks only narrows what was allowed.
        ELSIF has_moved OR NOT before.allow_private_network OR before.allowed_networks <> '{}' THEN
            RAISE EXCEPTION 'permission denied to point an endpoint at the private network'
                USING ERRCODE = 'insufficient_privilege',
                      HINT = 'Setting allow_private_network, or changing such an endpoint''s networks, needs the admin level.';
        END IF;
    END IF;
    PERFORM angarium_internal.check_addresses(endpoint, is_demoted);
    IF has_moved THEN
        PERFORM angarium_internal.check_url_predicate(endpoint);
    END IF;
    RETURN endpoint;
END
$$;
