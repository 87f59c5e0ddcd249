CREATE FUNCTION angarium.signing_secret(id uuid) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE sql
RETURN angarium_internal.unseal(id, 'secret', (angarium_internal.find_endpoint(id)).sealed_secret);
SELECT angarium_internal.describe('signing_secret', 'An endpoint''s current signing secret.');

CREATE FUNCTION angarium.rotate_secret(id uuid, grace interval DEFAULT NULL, secret text DEFAULT NULL) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
    moment timestamptz := clock_timestamp();
BEGIN
    grace := coalesce(grace, current_setting('angarium.signing_secret_grace_period')::interval);
    IF grace NOT BETWEEN '0' AND '100 years' THEN
        RAISE EXCEPTION 'grace must be between 0 and 100 years'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'To drop the older secrets at once, pass grace => ''0''.';
    END IF;
    secret := angarium_internal.fitting_secret(endpoint, coalesce(secret, angarium_internal.generate_secret()));

    SELECT coalesce(array_agg(old.sealed), '{}'), coalesce(array_agg(old.until), '{}')
    INTO endpoint.retired_secrets, endpoint.retired_until
    FROM unnest(endpoint.sealed_secret || endpoint.retired_secrets, (moment + grace) || endpoint.retired_until)
        AS old (sealed, until)
    WHERE old.until > moment AND grace > '0';
    -- Each one adds a signature to every request.
    IF cardinality(endpoint.retired_secrets) > 32 THEN
        RAISE EXCEPTION 'an endpoint can have at most 32 rotated secrets in their grace window'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Wait for one to expire, or drop them with grace => ''0''.';
    END IF;

    UPDATE angarium_internal.endpoints e
    SET sealed_secret = angarium_internal.seal(e.id, 'secret', secret),
        retired_secrets = endpoint.retired_secrets, retired_until = endpoint.retired_until, updated_at = moment
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    RETURN secret;
END
$$;
SELECT angarium_internal.describe('rotate_secret',
    'Gives an endpoint a new secret, and returns it. The old one also signs until the grace window ends.');
