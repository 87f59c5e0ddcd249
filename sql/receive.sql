CREATE FUNCTION angarium_internal.admit(source text, body bytea, headers text, url text, method text) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'admit_wrapper';

-- Handles a message that was just stored, and gives the response. A repeat that needs nothing has no id.
CREATE FUNCTION angarium_internal.conclude(source_id uuid, id uuid, state text, key text, error text) RETURNS angarium.response
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.effective_source(source_id);
    message angarium_internal.inbox;
    outcome angarium_internal.handling;
BEGIN
    IF id IS NOT NULL AND error IS NOT NULL THEN
        outcome := angarium_internal.unparsed(error);
    ELSIF id IS NOT NULL AND state = 'pending' THEN
        message.id := id;
        message.source_id := source_id;
        message.owner := source.owner;
        message.source := source.name;
        message.key := key;
        outcome := angarium_internal.handle(source, message, may_queue => true);
        IF outcome.state = 'pending' THEN
            PERFORM angarium_internal.queue_message(message);
        ELSE
            PERFORM angarium_internal.mark(message, outcome);
        END IF;
    END IF;
    RETURN angarium_internal.response_to(source, outcome);
END
$$;

CREATE FUNCTION angarium.receive(source text, body bytea, headers jsonb, url text DEFAULT NULL, method text DEFAULT 'POST')
RETURNS angarium.response
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
BEGIN
    RETURN angarium_internal.admit(
        coalesce(source, ''), coalesce(body, ''), coalesce(headers::text, ''), url, coalesce(method, 'POST'))::angarium.response;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'angarium could not receive for source %: %', to_json(left(source, 255)), to_json(SQLERRM);
    RETURN angarium_internal.bare(angarium_internal.status_after(SQLSTATE));
END
$$;
SELECT angarium_internal.describe('receive',
    'Verifies, stores and routes an inbound request. Commit, then answer with its status, headers and body.');

CREATE FUNCTION angarium.only_stores(source text) RETURNS boolean
STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium_internal.sources;
BEGIN
    SELECT * INTO known FROM angarium_internal.sources WHERE name = lower(source);
    known := angarium_internal.in_effect(known);
    RETURN known.id IS NOT NULL AND known.functions = '{}' AND NOT EXISTS (
        SELECT FROM angarium_internal.routes r
        WHERE r.source_id = known.id AND (r.via IS NOT NULL OR angarium_internal.is_sync(r.mode, known.options,
            -- By convention, the key decides which function it is.
            r.by_convention OR (SELECT bool_or(prorettype = 'angarium.response'::regtype) FROM pg_proc
                                WHERE proname = (parse_ident((r.handler).function))[2]::name))));
END
$$;
SELECT angarium_internal.describe('only_stores',
    'Whether receive is sure to run none of your functions for this source, so that its requests can share a transaction.');
