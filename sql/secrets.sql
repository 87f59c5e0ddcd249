CREATE FUNCTION angarium_internal.parse_secret(secret text, signing text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_secret_wrapper';

CREATE FUNCTION angarium_internal.generate_secret(ed25519 boolean DEFAULT false) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'generate_secret_wrapper';

CREATE FUNCTION angarium_internal.public_key(secret text) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'public_key_wrapper';

CREATE FUNCTION angarium_internal.grace_seconds() RETURNS double precision
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'grace_seconds_wrapper';

CREATE FUNCTION angarium_internal.wants_ed25519(signing jsonb) RETURNS boolean
IMMUTABLE LANGUAGE sql
RETURN lower(btrim(signing ->> 'scheme', E' \t\r\n')) IS NOT DISTINCT FROM 'ed25519';

-- The secret as it is stored, if it suits the way that the endpoint signs.
CREATE FUNCTION angarium_internal.fitting_secret(endpoint angarium_internal.endpoints, secret text) RETURNS text
IMMUTABLE LANGUAGE sql
RETURN angarium_internal.parse_secret(
    secret, CASE WHEN (endpoint).signer IS NULL THEN coalesce((endpoint).signing, '{}')::text END);

CREATE FUNCTION angarium.signing_secret(id uuid) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.find_endpoint(id);
BEGIN
    RETURN angarium_internal.unseal(endpoint.id, 'secret', endpoint.sealed_secret);
END
$$;
SELECT angarium_internal.describe('signing_secret', 'An endpoint''s current signing secret.');

-- The retired secrets after a rotation: the one that was current, and those whose window is still open.
CREATE FUNCTION angarium_internal.retire(
    current_secret bytea, INOUT secrets bytea[], INOUT until timestamptz[], grace interval
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    grace := coalesce(grace, make_interval(secs => angarium_internal.grace_seconds()));
    IF grace NOT BETWEEN '0' AND '100 years' THEN
        RAISE EXCEPTION 'grace must be between 0 and 100 years'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'To drop the older secrets at once, pass grace => ''0''.';
    END IF;
    SELECT coalesce(array_agg(old.sealed), '{}'), coalesce(array_agg(old.ends), '{}') INTO secrets, until
    FROM unnest(current_secret || secrets, (moment + grace) || until) AS old (sealed, ends)
    WHERE old.ends > moment AND old.sealed IS NOT NULL AND grace > '0';
    -- Each one costs a signature on every request.
    IF cardinality(secrets) > 32 THEN
        RAISE EXCEPTION 'at most 32 rotated secrets can be in their grace window'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Wait for one to expire, or drop them with grace => ''0''.';
    END IF;
END
$$;

-- The endpoint with a new secret. The one that it had, if any, is retired.
CREATE FUNCTION angarium_internal.with_secret(endpoint angarium_internal.endpoints, secret text, grace interval DEFAULT NULL)
RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    secret := angarium_internal.fitting_secret(endpoint, secret);
    SELECT * INTO endpoint.retired_secrets, endpoint.retired_until
    FROM angarium_internal.retire(endpoint.sealed_secret, endpoint.retired_secrets, endpoint.retired_until, grace);
    endpoint.sealed_secret := angarium_internal.seal(endpoint.id, 'secret', secret);
    endpoint.public_key := angarium_internal.public_key(secret);
    RETURN endpoint;
END
$$;

CREATE FUNCTION angarium.rotate_secret(id uuid, secret text DEFAULT NULL, grace interval DEFAULT NULL) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
BEGIN
    secret := coalesce(secret, angarium_internal.generate_secret(ed25519 => endpoint.public_key IS NOT NULL));
    endpoint.updated_at := clock_timestamp();
    PERFORM angarium_internal.save_endpoint(angarium_internal.with_secret(endpoint, secret, grace));
    RETURN angarium_internal.fitting_secret(endpoint, secret);
END
$$;
SELECT angarium_internal.describe('rotate_secret',
    'Gives an endpoint a new secret, and returns it. The old one also signs until the grace window ends.');
