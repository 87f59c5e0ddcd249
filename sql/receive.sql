CREATE FUNCTION angarium_internal.admit(source text, body bytea, headers jsonb, url text, method text, is_alone boolean)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'admit_wrapper';

-- Handles a message that was just stored, and gives the response. A repeat that needs nothing has no id.
CREATE FUNCTION angarium_internal.conclude(source_id uuid, id uuid, state text, key text, error text, is_alone boolean)
RETURNS angarium.response LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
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
        outcome := angarium_internal.handle(source, message, may_queue => true, may_run => is_alone);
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
    RETURN angarium_internal.admit(source, body, headers, url, method, is_alone => true)::angarium.response;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'angarium could not receive for source %: %', to_json(left(source, 255)), to_json(SQLERRM);
    RETURN angarium_internal.bare(angarium_internal.status_after(SQLSTATE));
END
$$;
SELECT angarium_internal.describe('receive',
    'Verifies, stores and routes an inbound request. Commit, then answer with its status, headers and body.');

-- Whatever goes wrong here is left for receive to meet again and report.
CREATE FUNCTION angarium.try_receive(source text, body bytea, headers jsonb, url text DEFAULT NULL) RETURNS angarium.response
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic SET lock_timeout = '20ms'
LANGUAGE plpgsql AS $$
BEGIN
    RETURN angarium_internal.admit(source, body, headers, url, 'POST', is_alone => false)::angarium.response;
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END
$$;
SELECT angarium_internal.describe('try_receive',
    'Receives a POST that shares its transaction. Does nothing and returns NULL if it would wait, fail or run your function.');
