-- Registering and calling users' functions.

CREATE FUNCTION angarium_internal.run_as(role text, search_path text, query text, argument text)
RETURNS TABLE (result text, error text, timed_out boolean, is_signal boolean)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'run_as_wrapper';

-- A function that will run as the caller, under the path that the caller's sessions begin with,
-- so that no other session can choose it.
CREATE FUNCTION angarium_internal.as_caller(function text, function_owner oid, schema name) RETURNS angarium_internal.handler
STABLE LANGUAGE sql
RETURN (function, pg_get_userbyid(function_owner)::text, pg_get_userbyid(angarium_internal.caller())::text,
        concat_ws(', ', (SELECT nullif(btrim(reset_val), '') FROM pg_settings WHERE name = 'search_path'),
                  quote_ident(schema), 'pg_temp'))::angarium_internal.handler;

-- Checks the function's signature and the caller's right to it. Taking '-' or giving void means any.
CREATE FUNCTION angarium_internal.make_handler(function regproc, takes regtype, gives regtype DEFAULT 'void')
RETURNS angarium_internal.handler
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller regrole := angarium_internal.caller();
    known record;
BEGIN
    SELECT p.proname, p.proowner, n.nspname, n.oid AS schema INTO known
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE p.oid = function AND p.prokind = 'f' AND NOT p.proretset
        AND (takes = 0 OR p.pronargs = 1 AND p.proargtypes[0] = takes)
      AND gives IN (p.prorettype, 'void'::regtype) AND NOT n.nspname ^@ 'pg_temp_';
    IF NOT FOUND THEN
        RAISE EXCEPTION 'function % does not have the signature that is needed', function::regprocedure
            USING ERRCODE = 'invalid_function_definition',
                  HINT = format('Give a function that is not temporary and returns no set.%s%s',
                                ' It takes one ' || nullif(takes, 0)::regtype || '.',
                                ' It returns ' || nullif(gives, 'void'::regtype) || '.');
    END IF;
    IF NOT has_function_privilege(caller, function, 'EXECUTE') OR NOT has_schema_privilege(caller, known.schema, 'USAGE') THEN
        RAISE EXCEPTION 'permission denied for function %', function::regprocedure
            USING ERRCODE = 'insufficient_privilege', HINT = 'It will run as you, so you must be able to call it.';
    END IF;
    RETURN angarium_internal.as_caller(format('%I.%I', known.nspname, known.proname), known.proowner, known.nspname);
END
$$;

-- Whoever creates a function under the name of a dropped one must not inherit its role.
CREATE FUNCTION angarium_internal.has_other_owner(handler angarium_internal.handler) RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := parse_ident(handler.function);
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_proc p, pg_roles r
        WHERE (p.pronamespace, p.proname) = (to_regnamespace(quote_ident(parts[1])), parts[2])
          AND r.rolname = handler.role
          AND pg_get_userbyid(p.proowner) <> handler.function_owner AND NOT pg_has_role(p.proowner, r.oid, 'USAGE'));
END
$$;

-- Returns the function's result as text, or else why it failed. A failure's writes are undone.
-- The error begins with the function's name, unless it is the signal of retry_later or decline.
-- An error may quote the function's input, so the secret that it was given is taken out.
-- `arguments` is SQL that makes the function's arguments from the text of `argument`, in $1.
CREATE FUNCTION angarium_internal.call_handler(
    handler angarium_internal.handler, argument anyelement, secret text DEFAULT NULL,
    arguments text DEFAULT NULL, as_json boolean DEFAULT false,
    OUT result text, OUT error text, OUT timed_out boolean
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    argument_text text := argument::text;
    is_signal boolean;
BEGIN
    IF angarium_internal.has_other_owner(handler) THEN
        error := 'its owner is not the one that it was registered with';
    ELSIF argument_text IS NULL THEN
        error := 'there is nothing to call it with';
    ELSE
        SELECT * INTO result, error, timed_out, is_signal FROM angarium_internal.run_as(
            handler.role, handler.search_path,
            format(CASE WHEN as_json THEN 'SELECT pg_catalog.to_jsonb(%s(%s))::pg_catalog.text'
                ELSE 'SELECT %s(%s)::pg_catalog.text' END,
                   handler.function, coalesce(arguments, '$1::pg_catalog.' || pg_typeof(argument))),
            argument_text);
    END IF;
    secret := rtrim(regexp_replace(secret, '^whsec_', ''), '=');
    error := CASE WHEN is_signal THEN '' ELSE handler.function || ' failed: ' END
        || left(coalesce(replace(error, secret, '(secret)'), error), 1000);
END
$$;

-- A try is committed before a user's function runs, so one that takes its worker down is given up on.
CREATE FUNCTION angarium_internal.is_out_of_tries(tries integer) RETURNS boolean
IMMUTABLE LANGUAGE sql RETURN tries > 3;
