-- Running handlers. Sync and async ones both go through run_route. A record is copied whenever it
-- is assigned, so a `message` here is one without its body and payload.

CREATE FUNCTION angarium_internal.count_run(source uuid, outcome text, seconds float8) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'count_run_wrapper';

CREATE FUNCTION angarium_internal.parse_params(body bytea, content_type text, url text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_params_wrapper';

CREATE FUNCTION angarium_internal.handler_backoff(schedule text, earlier integer) RETURNS double precision
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'handler_backoff_wrapper';

-- These two end a user's function with an error that read_signal knows by its text.

CREATE FUNCTION angarium.retry_later(after interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'angarium.retry_later(%)',
        CASE WHEN after IS NOT NULL THEN least(greatest(ceil(extract(epoch FROM after)), 0), 31536000)::integer::text
            ELSE '' END
        USING HINT = 'Call it from a handler or a parser, and let the error through.';
END
$$;
SELECT angarium_internal.describe('retry_later', 'In a handler: undoes its writes, and asks for the message again later.');

CREATE FUNCTION angarium.decline(reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'angarium.decline(%)', left(coalesce(reason, ''), 900)
        USING HINT = 'Call it from a handler, and let the error through.';
END
$$;
SELECT angarium_internal.describe('decline',
    'In a handler: undoes its writes and ends the message, which is still acknowledged.');

-- What became of a message. `response` is set if a sync handler shaped one.
CREATE TYPE angarium_internal.handling AS (state text, error text, retry_after integer, response jsonb);

CREATE FUNCTION angarium_internal.read_signal(error text) RETURNS angarium_internal.handling
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    signal text[] := regexp_match(error, ' failed: angarium\.(retry_later(?=\([0-9]{0,8}\)$)|decline)\((.*)\)$');
BEGIN
    RETURN CASE signal[1]
        WHEN 'retry_later' THEN ('deferred', 'retry_later', nullif(signal[2], '')::integer, NULL)::angarium_internal.handling
        WHEN 'decline' THEN ('declined', signal[2], NULL, NULL)::angarium_internal.handling
        ELSE ('failed', error, NULL, NULL)::angarium_internal.handling
    END;
END
$$;

-- The same bytes will never parse, unless the parser asked for more time or ran out of it.
CREATE FUNCTION angarium_internal.unparsed(error text) RETURNS angarium_internal.handling
IMMUTABLE LANGUAGE sql
RETURN CASE WHEN (angarium_internal.read_signal(error)).state = 'deferred' THEN angarium_internal.read_signal(error)
            WHEN error LIKE '% failed: timed out after %' THEN ('deferred', error, NULL, NULL)::angarium_internal.handling
            ELSE ('unparseable', error, NULL, NULL)::angarium_internal.handling END;

-- What becomes of a message that no route takes.
CREATE FUNCTION angarium_internal.unrouted(source angarium_internal.sources, key text) RETURNS angarium_internal.handling
STABLE LANGUAGE sql
RETURN CASE
    WHEN NOT EXISTS (SELECT FROM angarium_internal.routes r WHERE r.source_id = (source).id)
        THEN ('received', NULL, NULL, NULL)::angarium_internal.handling
    WHEN (source).options ->> 'otherwise' = 'ack'
        THEN ('ignored', CASE WHEN key IS NULL THEN 'it has no key' END, NULL, NULL)::angarium_internal.handling
    ELSE ('failed', 'no handler for key ' || quote_nullable(key), NULL, NULL)::angarium_internal.handling
END;

-- Leaves the route's handler pointing at the function that takes this key. `function` is NULL if
-- there is none, and `error` is set if via failed.
CREATE FUNCTION angarium_internal.resolve_route(INOUT route angarium_internal.routes, key text, OUT function regproc,
    OUT error text)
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
    SELECT p.oid INTO function FROM pg_proc p
    WHERE p.pronamespace = to_regnamespace(quote_ident(parts[1])) AND p.proname = name
      AND angarium_internal.argument_list(p.oid, route.arguments) IS NOT NULL
    ORDER BY p.oid LIMIT 1;
END
$$;

CREATE FUNCTION angarium_internal.run_route(
    route angarium_internal.routes, function regproc, message angarium_internal.inbox
) RETURNS angarium_internal.handling
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began timestamptz := clock_timestamp();
    arguments text := angarium_internal.argument_list(function, route.arguments);
    responds boolean := (SELECT p.prorettype = 'angarium.response'::regtype FROM pg_proc p WHERE p.oid = function);
    outcome angarium_internal.handling;
    call record;
BEGIN
    -- A deferred constraint would be checked at the commit, with the rights of whoever commits.
    -- This fires the triggers that the caller has deferred so far, so it has to run as the caller.
    SELECT * INTO call FROM angarium_internal.run_as(
        pg_get_userbyid(angarium_internal.caller()), '"$user", public', 'SET CONSTRAINTS ALL IMMEDIATE', '');
    IF call.error IS NOT NULL THEN
        RAISE EXCEPTION '%', call.error;
    END IF;
    SELECT * INTO call FROM angarium_internal.call_handler(route.handler,
        (SELECT CASE arguments WHEN '$1::angarium.request' THEN (
                    i.id, i.source, i.owner, i.key, i.message_id, 'POST', i.url, i.headers,
                    angarium_internal.parse_params(i.body, i.headers ->> 'content-type', i.url)::jsonb, i.body, i.payload, NULL
                )::angarium.request::text ELSE i.payload::text END
         FROM angarium_internal.inbox i WHERE (i.id, i.owner) = (message.id, message.owner)),
        arguments => arguments, as_json => responds);
    IF call.error IS NULL THEN
        outcome := ('handled', NULL::text, NULL::integer, CASE WHEN responds THEN call.result::jsonb END);
    ELSE
        outcome := angarium_internal.read_signal(call.error);
    END IF;
    PERFORM angarium_internal.count_run(message.source_id, outcome.state, date_part('epoch', clock_timestamp() - began));
    RETURN outcome;
END
$$;

-- Finds the handler for a message, and runs it unless it is async and `may_queue`.
CREATE FUNCTION angarium_internal.handle(source angarium_internal.sources, message angarium_internal.inbox, may_queue boolean)
RETURNS angarium_internal.handling
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    route angarium_internal.routes := angarium_internal.find_route(source.id, message.key);
    resolved record;
BEGIN
    IF route.key IS NULL THEN
        RETURN angarium_internal.unrouted(source, message.key);
    END IF;
    resolved := angarium_internal.resolve_route(route, message.key);
    IF resolved.error IS NOT NULL THEN
        RETURN angarium_internal.read_signal(resolved.error);
    ELSIF resolved.function IS NULL AND route.by_convention THEN
        RETURN angarium_internal.unrouted(source, message.key);
    ELSIF resolved.function IS NULL THEN
        RETURN angarium_internal.read_signal('handler ' || (route.handler).function || ' does not exist');
    END IF;
    -- A handler that shapes the response has to run before it is sent.
    IF may_queue AND coalesce(route.mode, source.options ->> 'mode',
        (SELECT 'sync' FROM pg_proc p WHERE p.oid = resolved.function AND p.prorettype = 'angarium.response'::regtype),
            'async') = 'async' THEN
        RETURN ('pending', NULL, NULL, NULL)::angarium_internal.handling;
    END IF;
    RETURN angarium_internal.run_route(resolved.route, resolved.function, message);
END
$$;

-- Writes what became of a message, in the transaction that holds its handler's writes.
CREATE FUNCTION angarium_internal.mark(message angarium_internal.inbox, outcome angarium_internal.handling) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE angarium_internal.inbox i
    SET state = outcome.state, error = outcome.error,
        attempts = i.attempts + (outcome.state NOT IN ('received', 'ignored'))::integer,
        handled_at = CASE WHEN outcome.state = 'handled' THEN clock_timestamp() END
    WHERE (i.id, i.owner) = (message.id, message.owner);
    IF outcome.state = 'failed' THEN
        RAISE WARNING 'angarium could not handle message % of source "%": %', message.id, message.source,
            to_json(outcome.error);
    END IF;
END
$$;
