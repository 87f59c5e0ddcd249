-- A function that is handed secrets sets log_min_error_statement, so that an error in it does not
-- put the calling statement in the server's log.

-- Makes the worker read the endpoint again, and take back what it has claimed but not sent.
CREATE FUNCTION angarium_internal.note_change(endpoint uuid, endpoint_owner text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.endpoint_changes (endpoint_id, owner) VALUES (endpoint, endpoint_owner) ON CONFLICT DO NOTHING;
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;

CREATE FUNCTION angarium_internal.find_endpoint(endpoint_id uuid) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint angarium_internal.endpoints;
BEGIN
    SELECT * INTO endpoint FROM angarium_internal.endpoints WHERE id = endpoint_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'endpoint % does not exist', endpoint_id
            USING ERRCODE = 'no_data_found', HINT = 'Look its id up in angarium.endpoints; it may have been deleted.';
    END IF;
    RETURN endpoint;
END
$$;

CREATE FUNCTION angarium_internal.lock_endpoint(endpoint_id uuid) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tenant text := (angarium_internal.find_endpoint(endpoint_id)).owner;
BEGIN
    PERFORM FROM angarium_internal.endpoints WHERE id = endpoint_id AND owner = tenant FOR UPDATE;
    RETURN angarium_internal.find_endpoint(endpoint_id);
END
$$;

-- An endpoint that is yet to be configured and stored.
CREATE FUNCTION angarium_internal.new_endpoint(owner text, status text, one_off boolean)
RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint angarium_internal.endpoints;
BEGIN
    SELECT angarium_internal.new_id(), owner, status, one_off, 0, '{}', '{}'
    INTO endpoint.id, endpoint.owner, endpoint.status, endpoint.one_off, endpoint.consecutive_failures,
         endpoint.retired_secrets, endpoint.retired_until;
    RETURN endpoint;
END
$$;

-- Near its limit, an owner's registrations wait for each other, or two could both take the last place.
-- The first one never does, so that a transaction can register for any number of new owners.
CREATE FUNCTION angarium_internal.count_endpoints(tenant text, most integer) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_first bigint := (SELECT count(*) FROM angarium_internal.endpoints e WHERE e.owner = tenant AND NOT e.one_off);
BEGIN
    IF found_first <= greatest(most - 100, 0) THEN
        RETURN found_first;
    END IF;
    PERFORM pg_advisory_xact_lock('angarium_internal.endpoints'::regclass::integer, hashtext(tenant));
    RETURN (SELECT count(*) FROM angarium_internal.endpoints e WHERE e.owner = tenant AND NOT e.one_off);
END
$$;

-- Stores a new endpoint, and returns its secret.
CREATE FUNCTION angarium_internal.insert_endpoint(endpoint angarium_internal.endpoints, secret text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most integer := current_setting('angarium.max_endpoints_per_owner')::integer;
BEGIN
    IF NOT endpoint.one_off AND angarium_internal.count_endpoints(endpoint.owner, most) >= most THEN
        RAISE EXCEPTION 'an owner can have at most % endpoints', most
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Delete one, or raise angarium.max_endpoints_per_owner.';
    END IF;
    secret := coalesce(secret, angarium_internal.generate_secret(angarium_internal.wants_ed25519(endpoint.signing)));
    endpoint := angarium_internal.with_secret(endpoint, secret);
    endpoint.created_at := endpoint.updated_at;
    PERFORM angarium_internal.take_id_if_new();
    INSERT INTO angarium_internal.endpoints SELECT (endpoint).*;
    RETURN angarium_internal.fitting_secret(endpoint, secret);
END
$$;

-- Stores the options and secrets of an endpoint whose row the caller has locked.
CREATE FUNCTION angarium_internal.save_endpoint(endpoint angarium_internal.endpoints) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    printed_filter text := endpoint.filter;
BEGIN
    UPDATE angarium_internal.endpoints e
    SET former_filter = e.filter, former_filter_selects = e.filter_selects,
        former_filter_since = e.former_filter_until, former_filter_until = moment
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner) AND e.filter::text <> coalesce(printed_filter, '');
    UPDATE angarium_internal.endpoints e
    SET url = endpoint.url, name = endpoint.name, subscribed_events = endpoint.subscribed_events,
        filter = endpoint.filter, filter_selects = endpoint.filter_selects,
        allow_private_network = endpoint.allow_private_network, allowed_networks = endpoint.allowed_networks,
        envelope = endpoint.envelope, retry_on = endpoint.retry_on, retry_schedule = endpoint.retry_schedule,
        max_concurrency = endpoint.max_concurrency, rate_limit = endpoint.rate_limit,
        open_timeout = endpoint.open_timeout, http_timeout = endpoint.http_timeout,
        signing = endpoint.signing, signer = endpoint.signer, header_source = endpoint.header_source,
        sealed_secret = endpoint.sealed_secret, public_key = endpoint.public_key,
        retired_secrets = endpoint.retired_secrets, retired_until = endpoint.retired_until,
        sealed_credentials = endpoint.sealed_credentials, sealed_headers = endpoint.sealed_headers,
        sealed_certificate = endpoint.sealed_certificate, sealed_oauth = endpoint.sealed_oauth,
        token_url = endpoint.token_url, updated_at = endpoint.updated_at
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    PERFORM angarium_internal.note_change(endpoint.id, endpoint.owner);
END
$$;

CREATE FUNCTION angarium.create_endpoint(
    url text,
    subscribed_events text[] DEFAULT '{*}',
    owner anycompatible DEFAULT '(application)'::text,
    name text DEFAULT NULL,
    status text DEFAULT 'enabled',
    custom_headers jsonb DEFAULT NULL,
    allow_private_network boolean DEFAULT false,
    allowed_networks text[] DEFAULT NULL,
    secret text DEFAULT NULL,
    signing jsonb DEFAULT NULL,
    envelope text DEFAULT NULL,
    retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL,
    max_concurrency integer DEFAULT NULL,
    rate_limit double precision DEFAULT NULL,
    filter jsonpath DEFAULT NULL,
    open_timeout interval DEFAULT NULL,
    http_timeout interval DEFAULT NULL,
    signer regproc DEFAULT NULL,
    header_source regproc DEFAULT NULL,
    client_certificate text DEFAULT NULL,
    oauth jsonb DEFAULT NULL,
    OUT id uuid,
    OUT signing_secret text
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.new_endpoint(
        angarium_internal.parse_owner(owner),
        angarium_internal.parse_choice('status', coalesce(status, 'enabled'), 'enabled', 'unverified', 'paused'),
        one_off => false);
BEGIN
    endpoint := angarium_internal.configure_address(endpoint, url, allow_private_network, allowed_networks, oauth);
    endpoint := angarium_internal.configure(endpoint, subscribed_events, name, custom_headers, signing, envelope,
        retry_schedule, retry_on, max_concurrency, rate_limit, filter, open_timeout, http_timeout, signer, header_source,
        client_certificate);
    signing_secret := angarium_internal.insert_endpoint(endpoint, secret);
    id := endpoint.id;
END
$$;
SELECT angarium_internal.describe('create_endpoint',
    'Registers a URL for an owner''s events. Returns its id and signing secret.');

CREATE FUNCTION angarium.update_endpoint(
    id uuid,
    url text DEFAULT NULL,
    subscribed_events text[] DEFAULT NULL,
    name text DEFAULT NULL,
    custom_headers jsonb DEFAULT NULL,
    allow_private_network boolean DEFAULT NULL,
    allowed_networks text[] DEFAULT NULL,
    signing jsonb DEFAULT NULL,
    envelope text DEFAULT NULL,
    retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL,
    max_concurrency integer DEFAULT NULL,
    rate_limit double precision DEFAULT NULL,
    filter jsonpath DEFAULT NULL,
    open_timeout interval DEFAULT NULL,
    http_timeout interval DEFAULT NULL,
    signer regproc DEFAULT NULL,
    header_source regproc DEFAULT NULL,
    client_certificate text DEFAULT NULL,
    oauth jsonb DEFAULT NULL,
    reset text[] DEFAULT NULL
) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    before angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
    after angarium_internal.endpoints := angarium_internal.reset_options(before, reset);
BEGIN
    after := angarium_internal.configure_address(after, url, allow_private_network, allowed_networks, oauth);
    after := angarium_internal.configure(after, subscribed_events, name, custom_headers, signing, envelope,
        retry_schedule, retry_on, max_concurrency, rate_limit, filter, open_timeout, http_timeout, signer, header_source,
        client_certificate);
    -- A key of one kind cannot sign as the other.
    IF angarium_internal.wants_ed25519(after.signing) <> angarium_internal.wants_ed25519(before.signing)
        AND angarium_internal.wants_ed25519(after.signing) = (after.public_key IS NULL) THEN
        after := angarium_internal.with_secret(after, angarium_internal.generate_secret(ed25519 => after.public_key IS NULL));
    ELSIF (after.signing, after.signer IS NULL) IS DISTINCT FROM (before.signing, before.signer IS NULL) THEN
        PERFORM angarium_internal.fitting_secret(after, angarium_internal.unseal(id, 'secret', after.sealed_secret));
    END IF;
    PERFORM angarium_internal.save_endpoint(after);
END
$$;
SELECT angarium_internal.describe('update_endpoint',
    'Changes the options that are given. Those named in reset go back to their defaults first.');

CREATE FUNCTION angarium.delete_endpoint(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
BEGIN
    DELETE FROM angarium_internal.endpoints e WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    PERFORM angarium_internal.note_change(endpoint.id, endpoint.owner);
END
$$;
SELECT angarium_internal.describe('delete_endpoint',
    'Deletes an endpoint with its secrets, and cancels what is queued. Its history stays.');
