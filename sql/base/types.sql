-- A user's function, with the role and the search_path that it runs under. Names survive a dump.
CREATE TYPE angarium_internal.handler
    AS (function text, function_owner text, role text, search_path text);

CREATE TYPE angarium.verdict AS (ok boolean, reason text, skew bigint, suggested_unit text);
COMMENT ON TYPE angarium.verdict IS 'What hmac_check returns, '
                                    'and what a verifier may return to name its reason.';

CREATE TYPE angarium.request AS (
    id uuid, source text, owner text, key text, message_id text, method text, url text,
    headers jsonb, params jsonb, body bytea, payload jsonb, secret text
);
COMMENT ON TYPE angarium.request IS 'A request as a user''s function gets it. '
                                    'Only a verifier is given the secret.';

CREATE TYPE angarium.response AS (status integer, headers jsonb, body text);
COMMENT ON TYPE angarium.response IS 'What receive returns, '
                                     'and what a sync handler may return to shape it.';

CREATE TYPE angarium.finding AS (name text, ok boolean, detail text, hint text);
COMMENT ON TYPE angarium.finding IS 'A row of health().';
