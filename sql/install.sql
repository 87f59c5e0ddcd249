\echo Use "CREATE EXTENSION angarium" to load this file. \quit

\ir storage/schemas.sql
\ir storage/types.sql
\ir storage/sending.sql
\ir storage/receiving.sql
\ir storage/tokens.sql
\ir storage/api_allowances.sql
\ir storage/installation.sql
\ir storage/routing.sql
\ir storage/watches.sql
\ir storage/erasures.sql
\ir storage/keys.sql
\ir storage/extension_id.sql
\ir storage/citus.sql
\ir storage/compression.sql
\ir routines.sql

SELECT angarium_internal.close_objects(except_for => '{}');
GRANT USAGE ON SCHEMA angarium TO PUBLIC;
GRANT EXECUTE ON FUNCTION
    angarium.mute(),
    angarium.prune(text, boolean),
    angarium.sign(text, text, bigint, text),
    angarium.sign(text, text, bigint, bytea),
    angarium.verify(text, text, text, text, text, interval, timestamptz),
    angarium.verify(text, text, text, text, bytea, interval, timestamptz),
    angarium.verify(text, jsonb, text, interval, timestamptz),
    angarium.verify(text, jsonb, bytea, interval, timestamptz),
    angarium.hmac_check(text, text, text, text, text, text, anycompatible, interval, text, timestamptz),
    angarium.hmac_check(text, bytea, text, text, text, text, anycompatible, interval, text, timestamptz)
TO PUBLIC;

SELECT angarium_internal.reset_metrics(), angarium_internal.wake_worker('deliver');
