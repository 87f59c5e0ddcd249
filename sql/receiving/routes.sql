-- Every vendor's preset says where its key is. Any other source has to say so itself.
CREATE FUNCTION angarium_internal.check_routes_have_key(source uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keyless text;
BEGIN
    SELECT s.name INTO keyless
    FROM angarium_internal.sources s
    LEFT JOIN angarium_internal.sources parent ON parent.id = s.parent_id
    WHERE s.id = source
      AND NOT s.options ? 'key' AND (parent.options ? 'key') IS NOT TRUE
      AND coalesce(s.verify, parent.verify, 'function') IN ('hmac', 'basic_auth', 'function')
      AND EXISTS (SELECT FROM angarium_internal.routes r
                  WHERE r.source_id = s.id AND (r.key <> '*' OR r.by_convention));
    IF FOUND THEN
        RAISE EXCEPTION 'source "%" has routes by key, but does not say where its key is', keyless
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Set its option key to a JSON path or a header, or route ''*''.';
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.put_route(
    source angarium_internal.sources, route_key text, route_mode text,
    route_handler angarium_internal.handler,
    is_by_convention boolean, route_via angarium_internal.handler, route_arguments jsonb
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF route_handler IS NULL THEN
        RAISE EXCEPTION 'handler must not be null'
            USING ERRCODE = 'null_value_not_allowed',
                  HINT = 'To remove a route, call angarium.unroute.';
    ELSIF route_key = '' OR length(route_key) > 255 OR route_key ~ '[*,]' AND route_key <> '*' THEN
        RAISE EXCEPTION 'invalid route key %', quote_literal(left(route_key, 64))
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give one exact key of up to 255 characters, or ''*'' for all others.';
    END IF;
    IF route_mode IS NOT NULL THEN
        route_mode := angarium_internal.parse_choice('mode', route_mode, 'async', 'sync');
    END IF;
    DELETE FROM angarium_internal.routes WHERE (source_id, key) = (source.id, route_key);
    INSERT INTO angarium_internal.routes
    VALUES (source.id, source.owner, route_key, route_mode, route_handler, is_by_convention,
            route_via, route_arguments);
    PERFORM angarium_internal.check_routes_have_key(source.id);
END
$$;

-- The argument list that calls a function from the request in $1, or NULL if its signature does
-- not fit. `projected` maps the names of its arguments to JSON paths.
CREATE FUNCTION angarium_internal.argument_list(function regproc, projected jsonb) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE
        WHEN projected IS NOT NULL THEN (
            SELECT string_agg(format(
                CASE WHEN a.type IN ('jsonb'::regtype, 'json'::regtype) THEN '%I => %s::%s'
                     ELSE '%I => (%s OPERATOR(pg_catalog.#>>) ''{}'')::%s' END,
                a.name, format(
                    'pg_catalog.jsonb_path_query_first($1::pg_catalog.jsonb, %L, silent => true)',
                    projected ->> a.name),
                format_type(a.type, -1)), ', ')
            FROM unnest(p.proargnames, p.proargtypes::oid[]) WITH ORDINALITY
                AS a (name, type, position)
            WHERE a.position <= p.pronargs AND projected ? a.name
            HAVING count(*) = (SELECT count(*) FROM jsonb_object_keys(projected))
               AND count(*) FILTER (WHERE a.position <= p.pronargs - p.pronargdefaults)
                   = p.pronargs - p.pronargdefaults)
        WHEN p.pronargs = 1 AND p.proargtypes[0] = 'jsonb'::regtype THEN '$1::pg_catalog.jsonb'
        WHEN p.pronargs = 1 AND p.proargtypes[0] = 'angarium.request'::regtype
            THEN '$1::angarium.request'
    END
    FROM pg_proc p WHERE p.oid = function;
END
$$;

CREATE FUNCTION angarium.route(source text, key text, handler regproc, mode text DEFAULT NULL,
                               arguments jsonb DEFAULT NULL)
RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    PERFORM angarium_internal.check_printable('arguments', arguments);
    IF jsonb_typeof(arguments) <> 'object'
        OR handler IS NOT NULL AND angarium_internal.argument_list(handler, arguments) IS NULL THEN
        RAISE EXCEPTION 'function % does not have the signature that is needed',
            handler::regprocedure
            USING ERRCODE = 'invalid_function_definition',
                  DETAIL = format('It takes (%s).', pg_get_function_arguments(handler)),
                  HINT = 'A handler takes one jsonb or one angarium.request, '
                         'or else the arguments that you project by name.';
    END IF;
    BEGIN
        PERFORM jsonb_path_exists('{}', path.value::jsonpath, silent => true)
        FROM jsonb_each_text(arguments) path;
    EXCEPTION WHEN syntax_error OR undefined_object OR invalid_text_representation THEN
        RAISE EXCEPTION 'arguments holds an invalid JSON path'
            USING ERRCODE = 'invalid_parameter_value', DETAIL = SQLERRM,
                  HINT = 'Give it as ''{"lead_id": "$.id"}''.';
    END;
    PERFORM angarium_internal.put_route(angarium_internal.revise_source(source),
                                        coalesce(btrim(key), '*'), mode,
        angarium_internal.make_handler(handler, takes => '-'), false, NULL, arguments);
END
$$;
SELECT angarium_internal.describe('route',
    'Has a function handle a source''s events with this key, as the caller. '
    'The key * takes all others.');

CREATE FUNCTION angarium.route_schema(source text, schema regnamespace, mode text DEFAULT NULL,
                                      via regproc DEFAULT NULL)
RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    -- The sender picks the function, so the schema must hold nothing but handlers.
    IF (SELECT nspname IN ('public', 'angarium', 'angarium_internal', 'information_schema')
          OR nspname ^@ 'pg_'
        FROM pg_namespace WHERE oid = schema) THEN
        RAISE EXCEPTION 'schema % cannot be routed to', schema
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Create a schema that holds only this source''s handlers.';
    END IF;
    PERFORM angarium_internal.put_route(angarium_internal.revise_source(source), '*', mode,
        (SELECT angarium_internal.as_caller(schema::text, n.nspowner, n.nspname) FROM pg_namespace n
         WHERE n.oid = schema),
        true, angarium_internal.make_handler(via, 'text', 'text'), NULL);
END
$$;
SELECT angarium_internal.describe('route_schema',
    'Has the function that is named after an event''s key handle it: '
    'a.b goes to a_b in this schema.');

CREATE FUNCTION angarium.unroute(source text, key text) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium_internal.sources := angarium_internal.revise_source(source);
BEGIN
    DELETE FROM angarium_internal.routes r
    WHERE (r.source_id, r.key) = (known.id, coalesce(btrim(unroute.key), '*'));
    RETURN FOUND;
END
$$;
SELECT angarium_internal.describe('unroute', 'Removes a route. Returns whether there was one.');
