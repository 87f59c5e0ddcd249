-- Running handlers. Sync and async ones both go through run_route. A record is copied whenever it
-- is assigned, so a `message` here is one without its body and payload.

CREATE FUNCTION angarium_internal.count_run(source uuid, outcome text, seconds float8) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'count_run_wrapper';

CREATE FUNCTION angarium_internal.parse_params(body bytea, content_type text, url text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_params_wrapper';

CREATE FUNCTION angarium_internal.handler_backoff(schedule text, earlier integer) RETURNS double precision
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'handler_backoff_wrapper';

-- Leaves the route's handler pointing at the function that takes this key, and says how to call it.
-- `arguments` is NULL if there is none, and `error` is set if via failed.
CREATE FUNCTION angarium_internal.resolve_route(
    INOUT route angarium_internal.routes, key text, OUT arguments text, OUT responds boolean, OUT error text
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    handler angarium_internal.handler := route.handler;
    parts text[] := parse_ident(handler.function);
    name text := parts[2];
BEGIN
    IF route.by_convention THEN
        name := btrim(regexp_replace(lower(key), '[^a-z0-9]+', '_', 'g'), '_');
        IF route.via IS NOT NULL AND key IS NOT NULL THEN
            SELECT call.result, call.error INTO name, error FROM angarium_internal.call_handler(route.via, key) call;
        END IF;
        handler.function := format('%I.%I', parts[1], coalesce(name, ''));
        route.handler := handler;
    END IF;
    SELECT list, p.prorettype = 'angarium.response'::regtype INTO arguments, responds
    FROM pg_proc p, angarium_internal.argument_list(p.oid, route.arguments) list
    WHERE p.pronamespace = to_regnamespace(quote_ident(parts[1])) AND p.proname = name AND list IS NOT NULL
    ORDER BY p.oid LIMIT 1;
END
$$;

CREATE FUNCTION angarium_internal.run_route(
    route angarium_internal.routes, arguments text, responds boolean, message angarium_internal.inbox
) RETURNS angarium_internal.handling
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began timestamptz := clock_timestamp();
    outcome angarium_internal.handling;
    call record;
BEGIN
    -- A deferred constraint would be checked at the commit, with the rights of whoever commits.
    -- This fires the triggers that the caller has deferred so far, so it has to run as the caller.
    SELECT * INTO call FROM angarium_internal.run_as(
        pg_get_userbyid(angarium_internal.first_caller()), '"$user", public', 'SET CONSTRAINTS ALL IMMEDIATE', '');
    IF call.error IS NOT NULL THEN
        RAISE EXCEPTION 'a deferred constraint failed: %', call.error
            USING ERRCODE = 'integrity_constraint_violation', HINT = 'Call receive in a transaction of its own.';
    END IF;
    BEGIN
        SELECT * INTO call FROM angarium_internal.call_handler(route.handler,
            (SELECT CASE arguments WHEN '$1::angarium.request' THEN (
                        i.id, i.source, i.owner, i.key, i.message_id, 'POST', i.url, i.headers,
                        angarium_internal.parse_params(i.body, i.headers ->> 'content-type', i.url)::jsonb, i.body, i.payload, NULL
                    )::angarium.request::text ELSE i.payload::text END
             FROM angarium_internal.inbox i WHERE (i.id, i.owner) = (message.id, message.owner)),
            arguments => arguments, as_json => responds);
        outcome := CASE WHEN call.error IS NULL THEN angarium_internal.ends('handled')
                        ELSE angarium_internal.read_signal(call.error) END;
        IF responds AND call.result IS NOT NULL THEN
            outcome.response := angarium_internal.shape_response(call.result::jsonb);
        END IF;
    -- A handler whose response cannot be sent has failed, so its writes are undone.
    EXCEPTION WHEN check_violation THEN
        outcome := angarium_internal.ends('failed', (route.handler).function || ' failed: ' || SQLERRM);
    END;
    PERFORM angarium_internal.count_run(message.source_id, outcome.state, date_part('epoch', clock_timestamp() - began));
    RETURN outcome;
END
$$;

-- A handler that shapes the response has to run before it is sent.
CREATE FUNCTION angarium_internal.is_sync(route_mode text, source_options jsonb, responds boolean) RETURNS boolean
IMMUTABLE LANGUAGE sql RETURN coalesce(coalesce(route_mode, source_options ->> 'mode') = 'sync', responds, false);

-- Finds the handler for a message, and runs it unless it is async and `may_queue`.
-- Without `may_run` it raises instead of running any user's function.
CREATE FUNCTION angarium_internal.handle(
    source angarium_internal.sources, message angarium_internal.inbox, may_queue boolean, may_run boolean
) RETURNS angarium_internal.handling
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    route angarium_internal.routes := angarium_internal.find_route(source.id, message.key);
    resolved record;
BEGIN
    IF route.key IS NULL THEN
        RETURN angarium_internal.unrouted(source, message.key);
    ELSIF route.via IS NOT NULL AND NOT may_run THEN
        RAISE object_not_in_prerequisite_state;
    END IF;
    resolved := angarium_internal.resolve_route(route, message.key);
    IF resolved.error IS NOT NULL THEN
        RETURN angarium_internal.read_signal(resolved.error);
    ELSIF resolved.arguments IS NULL AND route.by_convention THEN
        RETURN angarium_internal.unrouted(source, message.key);
    ELSIF resolved.arguments IS NULL THEN
        RETURN angarium_internal.ends('failed', 'handler ' || (route.handler).function || ' does not exist');
    END IF;
    IF may_queue AND NOT angarium_internal.is_sync(route.mode, source.options, resolved.responds) THEN
        RETURN angarium_internal.ends('pending');
    ELSIF NOT may_run THEN
        RAISE object_not_in_prerequisite_state;
    END IF;
    RETURN angarium_internal.run_route(resolved.route, resolved.arguments, resolved.responds, message);
END
$$;

-- Writes what became of a message, in the transaction that holds its handler's writes.
CREATE FUNCTION angarium_internal.mark(message angarium_internal.inbox, outcome angarium_internal.handling) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE angarium_internal.inbox i
    SET state = outcome.state, error = outcome.error,
        attempt_count = i.attempt_count + (outcome.state NOT IN ('received', 'ignored'))::integer,
        handled_at = CASE WHEN outcome.state = 'handled' THEN clock_timestamp() END
    WHERE (i.id, i.owner) = (message.id, message.owner);
    IF outcome.state = 'failed' THEN
        RAISE WARNING 'angarium could not handle message % of source "%": %', message.id, message.source,
            to_json(outcome.error);
    END IF;
END
$$;
