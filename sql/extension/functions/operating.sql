CREATE FUNCTION angarium.api(token text, method text, path text, body bytea DEFAULT NULL)
RETURNS angarium.response
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET log_min_error_statement = panic SET jit = off
LANGUAGE c AS 'MODULE_PATHNAME', 'api_wrapper';
SELECT angarium_internal.describe('api',
    'Answers one request to the JSON API within a token''s scope. Commit, then send its status, '
    'headers and body.');

CREATE FUNCTION angarium.openapi() RETURNS jsonb
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'openapi_wrapper';
SELECT angarium_internal.describe('openapi', 'The OpenAPI document of the JSON API.');

CREATE FUNCTION angarium.metrics() RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'metrics_wrapper';
SELECT angarium_internal.describe('metrics',
    'This database''s counters as Prometheus text. They start again with the server.');

CREATE FUNCTION angarium.rotate_key(generate boolean DEFAULT true) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'rotate_key_wrapper';
SELECT angarium_internal.describe('rotate_key',
    'Puts a new key first in the key file, and seals this database''s secrets under it. '
    'Returns the key''s id.');
