-- An option's argument has the name of its field in crates/engine/src/endpoints/spec.rs.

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
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET log_min_error_statement = panic
LANGUAGE c AS 'MODULE_PATHNAME', 'create_endpoint_wrapper';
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
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET log_min_error_statement = panic
LANGUAGE c AS 'MODULE_PATHNAME', 'update_endpoint_wrapper';
SELECT angarium_internal.describe('update_endpoint',
    'Changes the options that are given. Those named in reset go back to their defaults first.');

CREATE FUNCTION angarium.signing_secret(id uuid) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'signing_secret_wrapper';
SELECT angarium_internal.describe('signing_secret', 'An endpoint''s current signing secret.');

CREATE FUNCTION angarium.rotate_secret(id uuid, secret text DEFAULT NULL,
                                       grace interval DEFAULT NULL) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET log_min_error_statement = panic
LANGUAGE c AS 'MODULE_PATHNAME', 'rotate_secret_wrapper';
SELECT angarium_internal.describe('rotate_secret',
    'Gives an endpoint a new secret, and returns it. '
    'The old one also signs until the grace window ends.');
