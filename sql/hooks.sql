-- Users' functions that have a say in each attempt: the URL predicate, header sources and signers.

CREATE FUNCTION angarium_internal.flaw_in_headers(headers text, from_signer boolean) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'flaw_in_headers_wrapper';

CREATE FUNCTION angarium_internal.wrap(envelope text, id uuid, event text, created_at timestamptz, payload json)
RETURNS text IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'wrap_wrapper';

CREATE FUNCTION angarium.set_url_predicate(predicate regproc) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    made angarium_internal.handler := angarium_internal.make_handler(predicate, 'text', 'boolean');
BEGIN
    DELETE FROM angarium_internal.url_predicate WHERE only_row;
    IF predicate IS NOT NULL THEN
        INSERT INTO angarium_internal.url_predicate (handler) VALUES (made);
    END IF;
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;
SELECT angarium_internal.describe('set_url_predicate',
    'Sets the function(url text) that must return true at registration and before each attempt. NULL removes it.');

CREATE FUNCTION angarium_internal.find_url_predicate() RETURNS angarium_internal.handler
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT handler FROM angarium_internal.url_predicate);
END
$$;

CREATE FUNCTION angarium_internal.ask_url_predicate(endpoint angarium_internal.endpoints)
RETURNS angarium_internal.hook_answer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    predicate angarium_internal.handler := angarium_internal.find_url_predicate();
    url text;
    call record;
BEGIN
    FOREACH url IN ARRAY ARRAY[endpoint.url, endpoint.token_url] LOOP
        CONTINUE WHEN url IS NULL OR predicate IS NULL;
        SELECT * INTO call FROM angarium_internal.call_handler(predicate, url);
        IF call.result IS DISTINCT FROM 'true' THEN
            RETURN (call.error IS NULL, coalesce(call.error, 'endpoint URL is refused by ' || predicate.function),
                    call.timed_out, NULL::jsonb);
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

CREATE FUNCTION angarium_internal.check_url_predicate(endpoint angarium_internal.endpoints) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer angarium_internal.hook_answer := angarium_internal.ask_url_predicate(endpoint);
BEGIN
    IF answer.error IS NOT NULL THEN
        RAISE EXCEPTION 'endpoint URL is refused'
            USING ERRCODE = 'invalid_parameter_value', DETAIL = answer.error,
                  HINT = 'Use a URL that the function of set_url_predicate accepts.';
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.request_body(endpoint angarium_internal.endpoints, delivery_id uuid, event_id uuid)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    e angarium_internal.events;
BEGIN
    SELECT * INTO e FROM angarium_internal.events WHERE id = event_id AND owner = endpoint.owner;
    RETURN angarium_internal.wrap(endpoint.envelope, delivery_id, coalesce(e.wire_type, e.name), e.created_at, e.payload);
END
$$;

-- Adds the headers that a function returns to the answer.
CREATE FUNCTION angarium_internal.ask_for_headers(
    answer angarium_internal.hook_answer, handler angarium_internal.handler, request jsonb, is_signer boolean
) RETURNS angarium_internal.hook_answer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    headers text;
BEGIN
    SELECT call.result, call.error, call.timed_out INTO headers, answer.error, answer.timed_out
    FROM angarium_internal.call_handler(handler, request, request ->> 'secret') AS call;
    IF answer.error IS NULL AND is_signer AND coalesce(headers, '{}') = '{}' THEN
        answer.error := handler.function || ' failed: it returned no header';
    END IF;
    answer.error := coalesce(answer.error, handler.function || ' failed: '
        || angarium_internal.flaw_in_headers(headers, is_signer));
    IF answer.error IS NULL THEN
        SELECT coalesce(answer.headers, '{}') || coalesce(jsonb_object_agg(lower(btrim(key)), value), '{}')
        INTO answer.headers FROM jsonb_each(headers::jsonb);
    END IF;
    RETURN answer;
END
$$;

CREATE FUNCTION angarium_internal.ask_hooks(
    endpoint angarium_internal.endpoints, delivery angarium.deliveries, at timestamptz
) RETURNS angarium_internal.hook_answer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer angarium_internal.hook_answer := angarium_internal.ask_url_predicate(endpoint);
    request jsonb;
BEGIN
    IF answer.error IS NOT NULL OR endpoint.header_source IS NULL AND endpoint.signer IS NULL THEN
        RETURN answer;
    END IF;
    request := jsonb_build_object(
        'id', delivery.id, 'timestamp', floor(extract(epoch FROM at)), 'event', delivery.event,
        'attempt', delivery.attempt_count + 1, 'endpoint_id', endpoint.id, 'owner', endpoint.owner, 'url', endpoint.url,
        'body', angarium_internal.request_body(endpoint, delivery.id, delivery.event_id));
    IF endpoint.header_source IS NOT NULL THEN
        answer := angarium_internal.ask_for_headers(answer, endpoint.header_source, request, is_signer => false);
    END IF;
    IF endpoint.signer IS NOT NULL AND answer.error IS NULL THEN
        request := request || jsonb_build_object('secret',
            angarium_internal.unseal(endpoint.id, 'secret', endpoint.sealed_secret));
        answer := angarium_internal.ask_for_headers(answer, endpoint.signer, request, is_signer => true);
    END IF;
    RETURN answer;
END
$$;

-- Picks the next endpoint with calls after the given one, round and round. The try is committed
-- before any hook runs, so that a hook which kills its worker is not run for ever.
CREATE FUNCTION angarium_internal.take_hook_calls(last_endpoint uuid, resting uuid[]) RETURNS uuid
LANGUAGE sql
BEGIN ATOMIC
    UPDATE angarium_internal.hook_calls SET tries = tries + 1
    WHERE id = coalesce(
        (SELECT id FROM angarium_internal.hook_calls WHERE answered_by IS NULL AND endpoint_id <> ALL (resting)
         AND endpoint_id > last_endpoint ORDER BY endpoint_id, id LIMIT 1),
        (SELECT id FROM angarium_internal.hook_calls WHERE answered_by IS NULL AND endpoint_id <> ALL (resting)
         ORDER BY endpoint_id, id LIMIT 1))
    RETURNING endpoint_id;
END;

-- Answers one endpoint's calls for a short turn.
CREATE FUNCTION angarium_internal.answer_hook_calls(endpoint_id uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    turn_ends timestamptz := clock_timestamp() + '20ms';
    endpoint angarium_internal.endpoints;
    delivery angarium.deliveries;
    call angarium_internal.hook_calls;
    answer angarium_internal.hook_answer;
BEGIN
    -- Nothing may be left for the commit, which has the worker's rights.
    SET CONSTRAINTS ALL IMMEDIATE;
    FOR call IN
        SELECT * FROM angarium_internal.hook_calls c
        WHERE c.endpoint_id = answer_hook_calls.endpoint_id AND c.answered_by IS NULL ORDER BY c.id
    LOOP
        IF endpoint.id IS NULL THEN
            SELECT * INTO endpoint FROM angarium_internal.endpoints e WHERE (e.id, e.owner) = (call.endpoint_id, call.owner);
        END IF;
        SELECT q.id, q.event_id, q.event, q.attempt_count
        INTO delivery.id, delivery.event_id, delivery.event, delivery.attempt_count
        FROM angarium_internal.queue q WHERE (q.id, q.owner, q.claimed_by) = (call.delivery_id, call.owner, call.claimed_by);
        IF delivery.id IS NULL OR endpoint.id IS NULL THEN
            answer := (false, 'the delivery was withdrawn', false, NULL::jsonb);
        ELSIF angarium_internal.is_out_of_tries(call.tries) THEN
            answer := (false, 'a hook failed: its worker stopped each time', true, NULL::jsonb);
        -- After one timeout the rest fail alike, so that other endpoints wait only once.
        ELSIF answer.timed_out IS NOT TRUE THEN
            answer := angarium_internal.ask_hooks(endpoint, delivery, clock_timestamp());
        END IF;
        UPDATE angarium_internal.hook_calls c
        SET answered_by = pg_current_xact_id(), blocked = answer.blocked IS TRUE, error = answer.error,
            sealed_headers = angarium_internal.seal(c.id, 'headers', answer.headers::text)
        WHERE (c.id, c.owner) = (call.id, call.owner);
        EXIT WHEN clock_timestamp() > turn_ends AND answer.timed_out IS NOT TRUE;
    END LOOP;
    PERFORM pg_advisory_unlock_all(), angarium_internal.wake_worker('deliver');
END
$$;
