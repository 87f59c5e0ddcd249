CREATE FUNCTION angarium_internal.max_inbound_bytes() RETURNS integer
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'max_inbound_bytes_wrapper';

-- What follows verification: parse, store, handle.
CREATE FUNCTION angarium_internal.accept(source angarium_internal.sources, message angarium_internal.inbox)
RETURNS angarium.response
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outcome angarium_internal.handling;
BEGIN
    message := angarium_internal.parsed(source, angarium_internal.without_credentials(source, message));
    IF source.verify = 'slack' AND message.payload ->> 'type' = 'url_verification' THEN
        RETURN angarium.respond(message.payload ->> 'challenge');
    END IF;
    IF message.state = 'unparseable' THEN
        outcome := angarium_internal.unparsed(message.error);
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
    message := (angarium_internal.new_id(), known.id, clock_timestamp(), NULL, 0, known.owner, known.name, 'pending', NULL,
        NULL,
                url, NULL, angarium_internal.normalize_headers(headers::text)::jsonb, coalesce(body, ''),
                    NULL)::angarium_internal.inbox;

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
                THEN jsonb_build_object('www-authenticate',
                    format('Basic realm="%s"', coalesce(known.options ->> 'realm', 'Webhook')))
                ELSE '{}'
            END || angarium_internal.normalize_headers(known.options ->> 'unauthorized_headers')::jsonb);
    END IF;
    RETURN angarium_internal.accept(known, message);
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'angarium could not receive for source %: %', to_json(left(source, 255)), to_json(SQLERRM);
    RETURN angarium_internal.bare(angarium_internal.status_after(SQLSTATE));
END
$$;
SELECT angarium_internal.describe('receive',
    'Verifies, stores and routes an inbound request. Commit, then answer with its status, headers and body.');
