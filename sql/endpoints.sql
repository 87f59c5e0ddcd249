-- A function that is handed secrets sets log_min_error_statement, so that an error in it does not
-- put the calling statement in the server's log.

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
    envelope text DEFAULT NULL,
    retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL,
    max_concurrency integer DEFAULT NULL,
    OUT id uuid,
    OUT signing_secret text
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints;
    most integer := current_setting('angarium.max_endpoints_per_owner');
BEGIN
    endpoint.id := angarium_internal.new_id();
    endpoint.owner := angarium_internal.parse_owner(owner);
    endpoint.status := angarium_internal.parse_choice('status', coalesce(status, 'enabled'), 'enabled', 'unverified', 'paused');
    endpoint.consecutive_failures := 0;
    IF (SELECT count(*) FROM angarium_internal.endpoints e WHERE e.owner = endpoint.owner) >= most THEN
        RAISE EXCEPTION 'an owner can have at most % endpoints', most
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Delete one, or raise angarium.max_endpoints_per_owner.';
    END IF;
    signing_secret := coalesce(angarium_internal.parse_secret(secret), angarium_internal.generate_secret());
    endpoint.sealed_secret := angarium_internal.seal(endpoint.id, 'secret', signing_secret);
    endpoint := angarium_internal.configure(endpoint, url, subscribed_events, name, custom_headers,
        allow_private_network, allowed_networks, envelope, retry_schedule, retry_on, max_concurrency);
    endpoint.created_at := endpoint.updated_at;

    INSERT INTO angarium_internal.endpoints SELECT (endpoint).*;
    id := endpoint.id;
END
$$;
SELECT angarium_internal.describe('create_endpoint', 'Registers a URL for an owner''s events. Returns its id and signing secret.');

CREATE FUNCTION angarium_internal.announce_endpoint_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.endpoint_changes (endpoint_id, owner) VALUES (OLD.id, OLD.owner) ON CONFLICT DO NOTHING;
    PERFORM angarium_internal.wake_worker();
    RETURN NULL;
END
$$;

-- Counting a failure leaves updated_at out, and so does not disturb the worker.
CREATE TRIGGER announce_change AFTER UPDATE OF updated_at OR DELETE ON angarium_internal.endpoints
FOR EACH ROW EXECUTE FUNCTION angarium_internal.announce_endpoint_change();
