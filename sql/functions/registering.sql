-- Registering users' functions. The engine calls them.

-- A function that will run as the caller, under the path that the caller's sessions begin with,
-- so that no other session can choose it.
CREATE FUNCTION angarium_internal.as_caller(function text, function_owner oid, schema name)
RETURNS angarium_internal.handler
STABLE LANGUAGE sql
RETURN (function, pg_get_userbyid(function_owner)::text,
        pg_get_userbyid(angarium_internal.caller())::text,
        concat_ws(', ', (SELECT nullif(btrim(reset_val), '') FROM pg_settings
                         WHERE name = 'search_path'),
                  quote_ident(schema), 'pg_temp'))::angarium_internal.handler;

-- Checks the function's signature and the caller's right to it. Taking '-' or giving void means
-- any.
CREATE FUNCTION angarium_internal.make_handler(function regproc, takes regtype,
                                               gives regtype DEFAULT 'void')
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
        RAISE EXCEPTION 'function % does not have the signature that is needed',
            function::regprocedure
            USING ERRCODE = 'invalid_function_definition',
                  HINT = format('Give a function that is not temporary and returns no set.%s%s',
                                ' It takes one ' || nullif(takes, 0)::regtype || '.',
                                ' It returns ' || nullif(gives, 'void'::regtype)::regtype || '.');
    END IF;
    IF NOT has_function_privilege(caller, function, 'EXECUTE')
        OR NOT has_schema_privilege(caller, known.schema, 'USAGE') THEN
        RAISE EXCEPTION 'permission denied for function %', function::regprocedure
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'It will run as you, so you must be able to call it.';
    END IF;
    RETURN angarium_internal.as_caller(format('%I.%I', known.nspname, known.proname),
                                       known.proowner, known.nspname);
END
$$;

-- Looks a function up as the caller's sessions would.
CREATE FUNCTION angarium_internal.find_function(name text) RETURNS regproc
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known regproc;
BEGIN
    PERFORM set_config('search_path', s.reset_val, true) FROM pg_settings s
    WHERE s.name = 'search_path';
    known := pg_catalog.to_regproc(name);
    IF known IS NULL THEN
        RAISE EXCEPTION 'function % does not exist, or is overloaded', name
            USING ERRCODE = 'undefined_function',
                  HINT = 'Create it first, and name it with its schema.';
    END IF;
    RETURN known;
END
$$;

-- Whoever creates a function under the name of a dropped one must not inherit its role.
CREATE FUNCTION angarium_internal.has_other_owner(function text, function_owner text, role text)
RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := parse_ident(function);
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_proc p, pg_roles r
        WHERE (p.pronamespace, p.proname) = (to_regnamespace(quote_ident(parts[1])), parts[2])
          AND r.rolname = role
          AND pg_get_userbyid(p.proowner) <> function_owner
          AND NOT pg_has_role(p.proowner, r.oid, 'USAGE'));
END
$$;
