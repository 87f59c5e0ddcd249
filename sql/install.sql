\echo Use "CREATE EXTENSION angarium" to load this file. \quit

\ir extension/schemas.sql
\ir base/types.sql
\ir base/describe.sql
\ir extension/functions.sql

\ir endpoints/tables.sql
\ir routing/tables.sql
\ir routing/unrouted_table.sql
\ir delivery/tables.sql
\ir functions/tables.sql
\ir receiving/tables.sql
\ir api/tables.sql
\ir api/allowances_table.sql
\ir watches/table.sql
\ir installation/tables.sql
\ir maintenance/erasures_table.sql
\ir maintenance/compression.sql
\ir citus/tables.sql
\ir extension/key_copies.sql
\ir extension/extension_id.sql
\ir extension/dumped_tables.sql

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
    angarium.hmac_check(text, text, text, text, text, text, anycompatible, interval, text,
                        timestamptz),
    angarium.hmac_check(text, bytea, text, text, text, text, anycompatible, interval, text,
                        timestamptz)
TO PUBLIC;

SELECT angarium_internal.reset_metrics(), angarium_internal.wake_worker('deliver');
