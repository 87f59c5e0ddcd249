-- Sending to one place, whatever anyone subscribes to.

CREATE FUNCTION angarium_internal.enqueue_for(endpoint uuid, owner text, event text, payload anyelement, force boolean)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'enqueue_for_wrapper';

-- Each is made for the three types of payload, like dispatch. %1$s is the type.
DO $do$
DECLARE
    payload_type text;
BEGIN
    FOREACH payload_type IN ARRAY '{jsonb, json, text}'::text[] LOOP
        EXECUTE format($create$

CREATE FUNCTION angarium.ping(endpoint uuid, payload %1$s %2$s, force boolean DEFAULT true) RETURNS uuid
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE sql
RETURN angarium_internal.enqueue_for(
    endpoint, (angarium_internal.find_endpoint(endpoint)).owner, 'angarium.ping', coalesce(payload, '{}'), force IS NOT FALSE);

CREATE FUNCTION angarium.send(
    url text,
    event text,
    payload %1$s,
    owner anycompatible DEFAULT '(application)'::text,
    custom_headers jsonb DEFAULT NULL,
    allow_private_network boolean DEFAULT false,
    allowed_networks text[] DEFAULT NULL,
    secret text DEFAULT NULL,
    signing jsonb DEFAULT NULL,
    envelope text DEFAULT NULL,
    retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL,
    OUT delivery_id uuid,
    OUT signing_secret text
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints :=
        angarium_internal.new_endpoint(angarium_internal.parse_owner(owner), 'enabled', one_off => true);
BEGIN
    endpoint := angarium_internal.configure_address(endpoint, url, allow_private_network, allowed_networks);
    endpoint := angarium_internal.configure(endpoint, '{}', NULL, custom_headers, signing, envelope, retry_schedule, retry_on);
    signing_secret := angarium_internal.insert_endpoint(endpoint, secret);
    delivery_id := angarium_internal.enqueue_for(
        endpoint.id, endpoint.owner, angarium_internal.parse_event_name(event), payload, force => false);
END
$$;

        -- Only one overload can have a default, or ping(endpoint) would be ambiguous.
        $create$, payload_type, CASE payload_type WHEN 'text' THEN $$DEFAULT '{}'$$ END);
    END LOOP;
END
$do$;

SELECT angarium_internal.describe('ping',
    'Sends angarium.ping to an endpoint, by default whatever its status. Returns the delivery''s id.');
SELECT angarium_internal.describe('send',
    'Sends one event to a URL, with no endpoint to register. Returns the delivery''s id and the secret.');
