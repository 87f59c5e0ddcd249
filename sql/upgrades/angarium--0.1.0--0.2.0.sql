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
            EXECUTE (SELECT format('LOCK %s', string_agg(oid::regclass::text, ', ' ORDER BY oid))
                     FROM pg_class
                     WHERE oid IN (SELECT id FROM angarium_internal.earlier_objects)
                       AND relkind IN ('r', 'v'));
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

-- None of these reads or rewrites a table. Citus passes on the whole text that a command came in,
-- so each is executed by itself. Its other nodes then run this script too, and have the columns
-- already.
DO $$
BEGIN
    EXECUTE 'ALTER TABLE angarium_internal.endpoints
        ADD IF NOT EXISTS left_unverified boolean,
            ADD IF NOT EXISTS responses_refilled_at timestamptz,
        ADD IF NOT EXISTS former_filter jsonpath, ADD IF NOT EXISTS former_filter_selects boolean,
        ADD IF NOT EXISTS former_filter_since timestamptz, ADD IF NOT EXISTS former_filter_until timestamptz';
    EXECUTE 'ALTER TABLE angarium_internal.queue
        ADD IF NOT EXISTS was_cut_off boolean, ADD IF NOT EXISTS has_succeeded boolean';
    EXECUTE 'ALTER TABLE angarium_internal.installation ADD IF NOT EXISTS extension_id uuid';
END
$$;
ALTER TABLE angarium_internal.tokens ADD may_vouch boolean;
\ir ../base/describe.sql
\ir ../extension/functions.sql
\ir ../routing/unrouted_table.sql
\ir ../api/allowances_table.sql
\ir ../watches/table.sql
\ir ../maintenance/erasures_table.sql
\ir ../extension/key_copies.sql
\ir ../extension/extension_id.sql
\ir ../extension/dumped_tables.sql
\ir ../routines.sql

-- The engine does the work of these now. Some of them need others, so they go in one command.
DO $$
DECLARE
    retired name[] := '{
        add_key, admit, answer_challenge, answer_hook_calls, answer_unsigned, api_activity,
        api_attributes, api_body, api_configure, api_content, api_error, api_find_endpoint,
        api_instant, api_member, api_number, api_object, api_operation, api_page, api_parameters,
        api_read, api_schema, api_texts, api_time, api_type, api_write, apply_options, ask,
        ask_for_headers, ask_hooks, ask_url_predicate, bare, call_handler, check_address,
        check_addresses, check_certificate, check_filter, check_filter_text, check_headers,
        check_selectors, check_source, check_url_predicate, check_verifier, conclude, configure,
        configure_address, count_endpoints, count_run, effective_source, ends, find_route,
        fitting_secret, flaw_in_headers, handle, handle_queued, handler_backoff, in_effect,
        insert_endpoint, is_elsewhere, is_held, is_original, is_out_of_tries, is_response_headers,
        is_sync, last_attempt_failed, mark, new_endpoint, new_request, next_outbox_line,
        normalize_headers, parse_again, parse_networks, parse_oauth, parse_params, parse_patterns,
        parse_retry_schedule, parse_secret, parse_timeout, parse_url, preset_options, public_key,
        queue_message, read_signal, read_verdict, render_metrics, request_body, reseal,
        reset_options, resolve_route, response_to, retire, run_as, run_callback, run_route,
        save_endpoint, seal, sending_metrics, shape_response, sign_request, signed_headers,
        status_after, take_callback_run, take_hook_calls, unauthorized, unparsed, unrouted, unseal,
        wants_ed25519, with_secret, wrap
    }';
BEGIN
    EXECUTE (SELECT 'DROP FUNCTION ' || string_agg(oid::regprocedure::text, ', ') FROM pg_proc
             WHERE pronamespace = 'angarium_internal'::regnamespace AND proname = ANY (retired));
END
$$;
DROP FUNCTION angarium_internal.count_results(uuid, text, boolean, integer, boolean, integer);
DROP VIEW angarium_internal.api_routes, angarium_internal.api_schemas;
DROP TYPE angarium_internal.handling, angarium_internal.hook_answer;

SELECT angarium_internal.close_objects(except_for => ARRAY(SELECT id
                                                           FROM angarium_internal.earlier_objects));
DROP TABLE angarium_internal.earlier_objects;

GRANT EXECUTE ON FUNCTION angarium.mute(), angarium.prune(text, boolean) TO PUBLIC;

-- Postgres takes a grant in this script for the extension's own, and pg_dump would leave it out.
SELECT angarium_internal.extend_grants();
DO $$
DECLARE
    granted oid[] := '{angarium.watches, angarium_internal.unrouted, '
                     'angarium_internal.watched}'::regclass[];
BEGIN
    DELETE FROM pg_init_privs WHERE classoid = 'pg_class'::regclass AND objoid = ANY (granted);
    DELETE FROM pg_shdepend
    WHERE dbid = angarium_internal.this_database() AND classid = 'pg_class'::regclass
      AND objid = ANY (granted) AND deptype = 'i';
END
$$;

-- A subscriber has its publisher's id, which must not become its own.
DO $$
DECLARE
    own uuid := angarium_internal.extension_id();
BEGIN
    IF NOT angarium_internal.is_citus_worker()
        AND NOT EXISTS (SELECT FROM pg_subscription_rel
                        WHERE srrelid = 'angarium_internal.installation'::regclass) THEN
        UPDATE angarium_internal.installation SET extension_id = own;
    END IF;
END
$$;

SELECT angarium_internal.note_watched_names(NULL), angarium_internal.share_keys(),
       angarium_internal.wake_worker('deliver');
