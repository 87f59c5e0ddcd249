\echo Use "CREATE EXTENSION angarium" to load this file. \quit

DO $$
BEGIN
    IF pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.<>) 'UTF8' THEN
        RAISE EXCEPTION 'angarium needs a UTF8 database'
            USING ERRCODE = 'feature_not_supported', HINT = 'Create the database with ENCODING ''UTF8''.';
    END IF;
    -- The schema's owner could replace any function in it. A restore makes the schema first.
    IF NOT (SELECT r.rolsuper FROM pg_catalog.pg_namespace n, pg_catalog.pg_roles r
            WHERE r.oid OPERATOR(pg_catalog.=) n.nspowner AND n.nspname OPERATOR(pg_catalog.=) 'angarium') THEN
        RAISE EXCEPTION 'schema "angarium" is not owned by a superuser'
            USING ERRCODE = 'insufficient_privilege', HINT = 'Drop or rename the schema, then create the extension.';
    END IF;
END
$$;

SET LOCAL search_path = pg_catalog, pg_temp;

COMMENT ON SCHEMA angarium IS 'Webhooks inside PostgreSQL.';

CREATE SCHEMA angarium_internal;
COMMENT ON SCHEMA angarium_internal IS 'Private to angarium, and free to change. Use the schema angarium.';

CREATE FUNCTION angarium_internal.new_id() RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'new_id_wrapper';

-- Ids begin with their time. None that was made by this one is greater.
CREATE FUNCTION angarium_internal.last_id_at(at timestamptz) RETURNS uuid
STABLE STRICT LANGUAGE sql
RETURN rpad(lpad(to_hex(least(greatest(floor(extract(epoch FROM at) * 1000), 0), 2 ^ 48 - 1)::bigint), 12, '0'), 32, 'f')::uuid;

CREATE FUNCTION angarium_internal.parse_owner(owner anyelement) RETURNS text
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_owner_wrapper';

CREATE FUNCTION angarium_internal.wake_worker(duty text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'wake_worker_wrapper';

CREATE FUNCTION angarium_internal.is_mine(endpoint_id uuid) RETURNS boolean
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'is_mine_wrapper';

CREATE FUNCTION angarium_internal.seal(row_id uuid, purpose text, plain text) RETURNS bytea
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'seal_wrapper';

CREATE FUNCTION angarium_internal.unseal(row_id uuid, purpose text, sealed bytea) RETURNS text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'unseal_wrapper';

-- One of a fixed set of words, in any letter case.
CREATE FUNCTION angarium_internal.parse_choice(what text, given text, VARIADIC choices text[]) RETURNS text
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    choice text := lower(btrim(given, E' \t\r\n'));
BEGIN
    IF choice = ANY (choices) THEN
        RETURN choice;
    END IF;
    RAISE EXCEPTION 'invalid % %', what, quote_nullable(left(given, 64))
        USING ERRCODE = 'invalid_parameter_value', HINT = format('Use one of: %s.', array_to_string(choices, ', '));
END
$$;

-- Comments on every overload of a public function.
CREATE FUNCTION angarium_internal.describe(function_name name, comment text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    overload regprocedure;
BEGIN
    FOR overload IN SELECT oid FROM pg_proc WHERE pronamespace = 'angarium'::regnamespace AND proname = function_name LOOP
        EXECUTE format('COMMENT ON ROUTINE %s IS %L', overload, comment);
    END LOOP;
END
$$;

-- The role that called into angarium. Inside a SECURITY DEFINER function, current_user is not.
CREATE FUNCTION angarium_internal.caller() RETURNS regrole
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'caller_wrapper';

SELECT angarium_internal.wake_worker('deliver');
