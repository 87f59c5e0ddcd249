CREATE FUNCTION angarium.create_source(
    name text,
    verify text DEFAULT NULL,
    secret text DEFAULT NULL,
    owner anycompatible DEFAULT '(application)'::text,
    options jsonb DEFAULT '{}',
    parent text DEFAULT NULL
) RETURNS uuid
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET log_min_error_statement = panic
LANGUAGE c AS 'MODULE_PATHNAME', 'create_source_wrapper';
SELECT angarium_internal.describe('create_source',
                                  'Registers a sender of inbound webhooks, and how to verify it.');

CREATE FUNCTION angarium.update_source(name text, options jsonb) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET log_min_error_statement = panic
LANGUAGE c AS 'MODULE_PATHNAME', 'update_source_wrapper';
SELECT angarium_internal.describe('update_source',
                                  'Changes the options that are given. A JSON null removes one.');

CREATE FUNCTION angarium.rotate_source_secret(name text, secret text, grace interval DEFAULT NULL)
RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET log_min_error_statement = panic
LANGUAGE c AS 'MODULE_PATHNAME', 'rotate_source_secret_wrapper';
SELECT angarium_internal.describe('rotate_source_secret',
    'Gives a source a new secret. The old one also verifies until the grace window ends.');

CREATE FUNCTION angarium.signed_request(source text, INOUT body bytea,
                                        INOUT headers jsonb DEFAULT '{}',
    INOUT url text DEFAULT NULL)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'signed_request_wrapper';
SELECT angarium_internal.describe('signed_request',
                                  'Signs a request as the source''s sender would, for your tests.');

CREATE FUNCTION angarium.receive(source text, body bytea, headers jsonb, url text DEFAULT NULL,
                                 method text DEFAULT 'POST')
RETURNS angarium.response
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET log_min_error_statement = panic
LANGUAGE c AS 'MODULE_PATHNAME', 'receive_wrapper';
SELECT angarium_internal.describe('receive',
    'Verifies, stores and routes an inbound request. Commit, then answer with its status, '
    'headers and body.');

CREATE FUNCTION angarium.try_receive(source text, body bytea, headers jsonb, url text DEFAULT NULL)
RETURNS angarium.response
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET log_min_error_statement = panic SET lock_timeout = '20ms'
LANGUAGE c AS 'MODULE_PATHNAME', 'try_receive_wrapper';
SELECT angarium_internal.describe('try_receive',
    'Receives a POST that shares its transaction. Does nothing and returns NULL if it would wait, '
    'fail or run your function.');
