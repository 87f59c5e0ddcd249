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
        ADD IF NOT EXISTS left_unverified boolean, ADD IF NOT EXISTS responses_refilled_at timestamptz';
    EXECUTE 'ALTER TABLE angarium_internal.queue ADD IF NOT EXISTS was_interrupted boolean';
END
$$;
ALTER TABLE angarium_internal.tokens ADD may_vouch boolean;
\ir ../storage/api_allowances.sql

\ir ../routines.sql

DROP FUNCTION
    angarium_internal.admit(text, bytea, text, text, text, boolean),
    angarium_internal.count_results(uuid, text, boolean, integer, boolean, integer),
    angarium_internal.render_metrics(bigint);

SELECT angarium_internal.close_objects(except_for => ARRAY(SELECT id FROM angarium_internal.earlier_objects));
DROP TABLE angarium_internal.earlier_objects;

SELECT angarium_internal.wake_worker('deliver');
