CREATE FUNCTION angarium_internal.verify_request(scheme text, options text, secret text, url text, headers text, body bytea)
RETURNS TABLE (reason text, skew bigint, suggested_unit text)
LANGUAGE c AS 'MODULE_PATHNAME', 'verify_request_wrapper';

CREATE FUNCTION angarium_internal.parse_body(body bytea, content_type text, format text, json_field text)
RETURNS TABLE (parsed text, error text)
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_body_wrapper';

CREATE FUNCTION angarium_internal.max_inbound_bytes() RETURNS integer
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'max_inbound_bytes_wrapper';

CREATE FUNCTION angarium.respond(body text DEFAULT '', content_type text DEFAULT 'text/plain; charset=utf-8',
                                 status integer DEFAULT 200, headers jsonb DEFAULT '{}')
RETURNS angarium.response IMMUTABLE LANGUAGE sql
RETURN (status, CASE WHEN body <> '' THEN jsonb_build_object('content-type', content_type) ELSE '{}' END || headers,
        coalesce(body, ''))::angarium.response;
SELECT angarium_internal.describe('respond', 'Builds the response that a sync handler returns.');

CREATE FUNCTION angarium_internal.bare(status integer, headers jsonb DEFAULT '{}') RETURNS angarium.response
IMMUTABLE LANGUAGE sql RETURN (status, headers, '')::angarium.response;

-- Calls one of the functions that a source's options name.
CREATE FUNCTION angarium_internal.ask(
    source angarium_internal.sources, option text, request angarium.request, OUT result jsonb, OUT error text
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT call.result::jsonb, call.error INTO result, error
    FROM angarium_internal.call_handler(
        jsonb_populate_record(NULL::angarium_internal.handler, source.functions -> option), request::text, request.secret,
        arguments => '$1::angarium.request', as_json => true) call;
END
$$;

CREATE FUNCTION angarium_internal.answer_challenge(source angarium_internal.sources, request angarium.request)
RETURNS angarium.response
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    token text;
    answer jsonb := request.params -> (source.options ->> 'challenge_param');
    failure text;
    permitted jsonb := 'true';
BEGIN
    IF source.options ? 'challenge_token_param' THEN
        SELECT angarium_internal.unseal(s.id, 'token', s.sealed_token) INTO token FROM angarium_internal.sources s
        WHERE s.id IN (source.id, (SELECT parent_id FROM angarium_internal.sources WHERE id = source.id)) AND s.sealed_token IS NOT NULL
        ORDER BY s.id = source.id DESC LIMIT 1;
        -- Hashes are compared, so that the time taken says nothing about the token.
        permitted := to_jsonb(sha256(convert_to(token, 'UTF8'))
                            = sha256(convert_to(request.params ->> (source.options ->> 'challenge_token_param'), 'UTF8')));
    END IF;
    IF permitted = 'true' AND source.functions ? 'challenge_if' THEN
        SELECT * INTO permitted, failure FROM angarium_internal.ask(source, 'challenge_if', request);
    END IF;
    IF permitted = 'true' AND source.functions ? 'challenge' THEN
        SELECT * INTO answer, failure FROM angarium_internal.ask(source, 'challenge', request);
    END IF;
    IF failure IS NOT NULL THEN
        RAISE EXCEPTION '%', failure;
    END IF;
    RETURN CASE WHEN permitted IS DISTINCT FROM 'true' THEN angarium_internal.bare(403)
                WHEN coalesce(answer #>> '{}', '') = '' THEN angarium_internal.bare(400)
                -- The text is the caller's own, so no browser may take it for a page.
                ELSE angarium.respond(answer #>> '{}', headers => '{"x-content-type-options": "nosniff"}') END;
END
$$;

-- Whether the request verifies under any of the source's valid secrets. A rejection is counted.
CREATE FUNCTION angarium_internal.is_authentic(source angarium_internal.sources, message angarium_internal.inbox) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    request angarium.request;
    secret text;
    verdict jsonb;
    failure text;
    reason text;
    skew text;
    suggested_unit text;
BEGIN
    -- The first leg of a handshake comes without credentials, and is no rejection.
    IF source.functions ? 'challenge_required' THEN
        IF (angarium_internal.ask(source, 'challenge_required', angarium_internal.as_request(message))).result = 'true' THEN
            RETURN false;
        END IF;
    ELSIF source.verify = 'basic_auth' AND NOT message.headers ? 'authorization' THEN
        RETURN false;
    END IF;

    FOR n IN 0 .. cardinality(source.retired_secrets) LOOP
        CONTINUE WHEN source.retired_until[n] <= clock_timestamp();
        secret := angarium_internal.unseal(source.parent_id, 'secret', coalesce(source.retired_secrets[n], source.sealed_secret));
        IF source.verify = 'function' THEN
            request := angarium_internal.as_request(message);
            request.secret := secret;
            SELECT * INTO verdict, failure FROM angarium_internal.ask(source, 'verifier', request);
            SELECT CASE WHEN 'true' IN (verdict, verdict -> 'ok') THEN NULL
                        WHEN failure IS NOT NULL THEN 'verifier_error'
                        ELSE coalesce(regexp_replace(lower(verdict ->> 'reason'), '[^a-z0-9_]', '_', 'g'), 'signature_mismatch') END,
                   verdict ->> 'skew', verdict ->> 'suggested_unit'
            INTO reason, skew, suggested_unit;
        ELSE
            SELECT * INTO reason, skew, suggested_unit FROM angarium_internal.verify_request(
                source.verify, source.options::text, secret, message.url, message.headers::text, message.body);
        END IF;
        IF reason IS NULL THEN
            RETURN true;
        END IF;
    END LOOP;
    PERFORM angarium_internal.count_inbound(source.id, true, reason, 0,
        coalesce(substring(failure FROM ' failed: (.*)'), concat_ws('; ', 'skew ' || skew || 's', 'try unit ' || suggested_unit)));
    RETURN false;
END
$$;

-- The message with its payload, key and id. If it has none, its state and error say why.
CREATE FUNCTION angarium_internal.parsed(source angarium_internal.sources, message angarium_internal.inbox)
RETURNS angarium_internal.inbox
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF source.functions ? 'parser' THEN
        SELECT * INTO message.payload, message.error
        FROM angarium_internal.ask(source, 'parser', angarium_internal.as_request(message));
    ELSE
        BEGIN
            SELECT p.parsed::jsonb, p.error INTO message.payload, message.error FROM angarium_internal.parse_body(
                message.body, message.headers ->> 'content-type', source.options ->> 'body', source.options ->> 'json_field') p;
        EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
            message.error := 'the body is not valid JSON: ' || left(SQLERRM, 200);
        END;
    END IF;
    IF message.payload IS NULL THEN
        SELECT 'unparseable', coalesce(message.error, 'the parser returned NULL') INTO message.state, message.error;
    END IF;
    message.key := left(angarium_internal.select_value(source.options -> 'key', message.payload, message.headers), 256);
    message.message_id := angarium_internal.select_value(source.options -> 'id', message.payload, message.headers);
    IF length(message.message_id) > 255 THEN
        message.message_id := encode(sha256(convert_to(message.message_id, 'UTF8')), 'hex');
    END IF;
    RETURN message;
END
$$;

-- Stores a message, and returns its id. Returns NULL for a repeat that needs no handling. Of two
-- copies that arrive at once, the second waits here until the first has committed.
CREATE FUNCTION angarium_internal.store(message angarium_internal.inbox) RETURNS uuid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored uuid;
BEGIN
    INSERT INTO angarium_internal.inbox SELECT (message).* ON CONFLICT DO NOTHING RETURNING id INTO stored;
    IF NOT FOUND THEN
        UPDATE angarium_internal.inbox i
        SET state = message.state, error = message.error, key = message.key, url = message.url,
            headers = message.headers, body = message.body, payload = message.payload
        WHERE (i.source_id, i.message_id, i.owner) = (message.source_id, message.message_id, message.owner)
          AND i.state IN ('failed', 'deferred', 'declined', 'unparseable')
        RETURNING i.id INTO stored;
    END IF;
    -- An acknowledgement tells the sender to forget the message.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN stored;
END
$$;

CREATE FUNCTION angarium_internal.response_to(source angarium_internal.sources, outcome angarium_internal.handling)
RETURNS angarium.response
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shape jsonb := coalesce(outcome.response, source.options -> 'response');
    response angarium.response := angarium_internal.bare(200);
BEGIN
    IF outcome.state = 'failed' THEN
        RETURN angarium_internal.bare(500);
    ELSIF outcome.state = 'deferred' THEN
        RETURN angarium_internal.bare(503, jsonb_strip_nulls(jsonb_build_object('retry-after', outcome.retry_after::text)));
    ELSIF shape IS NOT NULL THEN
        response := angarium.respond(shape ->> 'body',
            CASE jsonb_typeof(shape -> 'body') WHEN 'string' THEN 'text/plain; charset=utf-8' ELSE 'application/json' END,
            coalesce((shape ->> 'status')::integer, 200), angarium_internal.normalize_headers(shape ->> 'headers')::jsonb);
        IF response.status NOT BETWEEN 200 AND 599 OR NOT angarium_internal.is_response_headers(response.headers) THEN
            RAISE EXCEPTION 'the handler''s response has an invalid status or header';
        END IF;
    END IF;
    IF outcome.state = 'unparseable' THEN
        response.status := coalesce(source.options ->> 'unparseable_status', current_setting('angarium.unparseable_status'))::integer;
    END IF;
    RETURN response;
END
$$;

-- What follows verification: parse, store, handle.
CREATE FUNCTION angarium_internal.accept(source angarium_internal.sources, message angarium_internal.inbox) RETURNS angarium.response
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outcome angarium_internal.handling;
BEGIN
    message.headers := message.headers - '{authorization, proxy-authorization, cookie}'::text[];
    message.url := regexp_replace(message.url, '^([^/?]*//)[^/?]*@', '\1');
    message := angarium_internal.parsed(source, message);
    IF source.verify = 'slack' AND message.payload ->> 'type' = 'url_verification' THEN
        RETURN angarium.respond(message.payload ->> 'challenge');
    END IF;
    IF message.state = 'unparseable' THEN
        outcome := angarium_internal.read_signal(message.error);
        outcome.state := CASE outcome.state WHEN 'deferred' THEN 'deferred' ELSE 'unparseable' END;
        message.state := outcome.state;
    ELSIF NOT EXISTS (SELECT FROM angarium_internal.routes r WHERE r.source_id = source.id) THEN
        message.state := 'received';
    END IF;

    message.id := angarium_internal.store(message);
    IF message.id IS NULL THEN
        outcome := NULL;
    ELSIF message.state = 'pending' THEN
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
DECLARE
    known angarium_internal.sources;
    message angarium_internal.inbox;
    has_challenge boolean;
BEGIN
    SELECT * INTO known FROM angarium_internal.sources s WHERE s.name = lower(btrim(source));
    IF NOT FOUND THEN
        RETURN angarium_internal.bare(404);
    ELSIF octet_length(body) > angarium_internal.max_inbound_bytes() THEN
        RETURN angarium_internal.bare(413);
    ELSIF octet_length(headers::text) + coalesce(octet_length(url), 0) > 131072 THEN
        RETURN angarium_internal.bare(431);
    END IF;
    known := angarium_internal.in_effect(known);
    message := (angarium_internal.new_id(), known.id, clock_timestamp(), NULL, 0, known.owner, known.name, 'pending', NULL, NULL,
                url, NULL, angarium_internal.normalize_headers(headers::text)::jsonb, coalesce(body, ''), NULL)::angarium_internal.inbox;

    method := upper(btrim(coalesce(method, 'POST')));
    has_challenge := known.options ?| '{challenge, challenge_param}';
    IF method = 'GET' AND has_challenge THEN
        RETURN angarium_internal.answer_challenge(known, angarium_internal.as_request(message, method));
    ELSIF method <> 'POST' OR known.verify IS NULL THEN
        RETURN angarium_internal.bare(405, jsonb_build_object('allow',
            concat_ws(', ', CASE WHEN has_challenge THEN 'GET' END, CASE WHEN known.verify IS NOT NULL THEN 'POST' END)));
    ELSIF NOT angarium_internal.is_authentic(known, message) THEN
        RETURN angarium_internal.bare(401,
            CASE known.verify WHEN 'basic_auth'
                THEN jsonb_build_object('www-authenticate', format('Basic realm="%s"', coalesce(known.options ->> 'realm', 'Webhook')))
                ELSE '{}'
            END || angarium_internal.normalize_headers(known.options ->> 'unauthorized_headers')::jsonb);
    END IF;
    RETURN angarium_internal.accept(known, message);
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'angarium could not receive for source %: %', to_json(left(source, 255)), to_json(SQLERRM);
    -- A missing key, a standby, a conflict or a full disk will pass, and a 503 has the sender retry.
    RETURN angarium_internal.bare(CASE WHEN left(SQLSTATE, 2) IN ('25', '40', '53', '55') THEN 503 ELSE 500 END);
END
$$;
SELECT angarium_internal.describe('receive',
    'Verifies, stores and routes an inbound request. Commit, then answer with its status, headers and body.');
