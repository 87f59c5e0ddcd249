\echo Use "ALTER EXTENSION angarium UPDATE" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

CREATE TABLE angarium_internal.earlier_objects AS
SELECT angarium_internal.members('pg_proc') AS id
UNION ALL SELECT angarium_internal.members('pg_class')
UNION ALL SELECT oid FROM pg_namespace WHERE nspname IN ('angarium', 'angarium_internal');

-- A wait for a lock holds up every writer behind it, and a writer that holds one of these tables
-- may want the next. So all are taken at once or not at all, with short waits and pauses between.
DO $$
DECLARE
    own_timeout text := current_setting('lock_timeout');
    patience interval := nullif(own_timeout, '0');
    began timestamptz := clock_timestamp();
BEGIN
    LOOP
        BEGIN
            SET LOCAL lock_timeout = '50ms';
            EXECUTE (SELECT format('LOCK %s', string_agg(oid::regclass::text, ', ' ORDER BY oid)) FROM pg_class
                     WHERE oid IN (SELECT id FROM angarium_internal.earlier_objects) AND relkind IN ('r', 'v'));
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() - began > patience THEN
                RAISE;
            END IF;
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', own_timeout, true);
END
$$;

-- None of these reads or rewrites a table. Citus passes on the whole text that a command came in, so each
-- is executed by itself. Its other nodes then run this script too, and have the columns already.
DO $$
BEGIN
    EXECUTE 'ALTER TABLE angarium_internal.endpoints
        ADD IF NOT EXISTS left_unverified boolean, ADD IF NOT EXISTS responses_refilled_at timestamptz,
        ADD IF NOT EXISTS former_filter jsonpath, ADD IF NOT EXISTS former_filter_selects boolean,
        ADD IF NOT EXISTS former_filter_since timestamptz, ADD IF NOT EXISTS former_filter_until timestamptz';
    EXECUTE 'ALTER TABLE angarium_internal.queue
        ADD IF NOT EXISTS was_cut_off boolean, ADD IF NOT EXISTS has_succeeded boolean';
    EXECUTE 'ALTER TABLE angarium_internal.installation ADD IF NOT EXISTS extension_id uuid';
END
$$;
ALTER TABLE angarium_internal.tokens ADD may_vouch boolean;
\ir ../storage/api_allowances.sql
\ir ../storage/routing.sql
\ir ../storage/watches.sql
\ir ../storage/erasures.sql
\ir ../storage/keys.sql
\ir ../storage/extension_id.sql

\ir ../routines.sql

DROP FUNCTION
    angarium_internal.admit(text, bytea, text, text, text, boolean),
    angarium_internal.count_results(uuid, text, boolean, integer, boolean, integer),
    angarium_internal.is_held(),
    angarium_internal.is_original(),
    angarium_internal.render_metrics(bigint);

SELECT angarium_internal.close_objects(except_for => ARRAY(SELECT id FROM angarium_internal.earlier_objects));
DROP TABLE angarium_internal.earlier_objects;

GRANT EXECUTE ON FUNCTION angarium.mute(), angarium.prune(text, boolean) TO PUBLIC;

-- Postgres takes a grant in this script for the extension's own, and pg_dump would leave it out.
SELECT angarium_internal.extend_grants();
DO $$
DECLARE
    granted oid[] := '{angarium.watches, angarium_internal.unrouted, angarium_internal.watched}'::regclass[];
BEGIN
    DELETE FROM pg_init_privs WHERE classoid = 'pg_class'::regclass AND objoid = ANY (granted);
    DELETE FROM pg_shdepend
    WHERE dbid = angarium_internal.this_database() AND classid = 'pg_class'::regclass AND objid = ANY (granted) AND deptype = 'i';
END
$$;

-- A subscriber has its publisher's id, which must not become its own.
DO $$
DECLARE
    own uuid := angarium_internal.extension_id();
BEGIN
    IF NOT angarium_internal.is_citus_worker()
        AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'angarium_internal.installation'::regclass) THEN
        UPDATE angarium_internal.installation SET extension_id = own;
    END IF;
END
$$;

SELECT angarium_internal.note_watched_names(NULL), angarium_internal.share_keys(), angarium_internal.wake_worker('deliver');
