CREATE FUNCTION angarium.sign(secret text, id text, signed_at bigint, body text) RETURNS text
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'sign_wrapper';

CREATE FUNCTION angarium.sign(secret text, id text, signed_at bigint, body bytea) RETURNS text
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'sign_wrapper';

CREATE FUNCTION angarium.verify(
    secret text, id text, signed_at text, signature text, body text,
    tolerance interval DEFAULT '300s', at timestamptz DEFAULT statement_timestamp()
) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'verify_fields_wrapper';

CREATE FUNCTION angarium.verify(
    secret text, id text, signed_at text, signature text, body bytea,
    tolerance interval DEFAULT '300s', at timestamptz DEFAULT statement_timestamp()
) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'verify_fields_wrapper';

CREATE FUNCTION angarium.verify(
    secret text, headers jsonb, body text,
    tolerance interval DEFAULT '300s', at timestamptz DEFAULT statement_timestamp()
) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'verify_headers_wrapper';

CREATE FUNCTION angarium.verify(
    secret text, headers jsonb, body bytea,
    tolerance interval DEFAULT '300s', at timestamptz DEFAULT statement_timestamp()
) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'verify_headers_wrapper';

CREATE FUNCTION angarium.hmac_check(
    secret text, payload text, signature text, digest text DEFAULT 'sha256',
    encoding text DEFAULT 'hex',
    prefix text DEFAULT NULL, signed_at anycompatible DEFAULT NULL::text,
    tolerance interval DEFAULT NULL,
    unit text DEFAULT 'auto', at timestamptz DEFAULT statement_timestamp()
) RETURNS angarium.verdict
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'hmac_check_wrapper';

CREATE FUNCTION angarium.hmac_check(
    secret text, payload bytea, signature text, digest text DEFAULT 'sha256',
    encoding text DEFAULT 'hex',
    prefix text DEFAULT NULL, signed_at anycompatible DEFAULT NULL::text,
    tolerance interval DEFAULT NULL,
    unit text DEFAULT 'auto', at timestamptz DEFAULT statement_timestamp()
) RETURNS angarium.verdict
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'hmac_check_wrapper';

SELECT angarium_internal.describe('hmac_check',
                                  'Whether a plain HMAC signature verifies, and if not, why.');
SELECT angarium_internal.describe('sign',
                                  'The Standard Webhooks signature of a message, as ''v1,...''.');
SELECT angarium_internal.describe('verify',
    'Whether a request has a valid, recent Standard Webhooks signature.');
