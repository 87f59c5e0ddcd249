-- What `src/inbound/receive.rs` asks in SQL before a request is let in: users' functions and challenges.

CREATE FUNCTION angarium_internal.effective_source(source_id uuid) RETURNS angarium_internal.sources
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources;
BEGIN
    SELECT * INTO source FROM angarium_internal.sources WHERE id = source_id;
    RETURN angarium_internal.in_effect(source);
END
$$;

CREATE FUNCTION angarium_internal.new_request(
    source_id uuid, id uuid, method text, url text, headers jsonb, body bytea, secret text DEFAULT NULL
) RETURNS angarium.request
STABLE LANGUAGE sql
RETURN (SELECT (new_request.id, s.name, s.owner, NULL, NULL, method, url, headers,
                angarium_internal.parse_params(body, headers ->> 'content-type', url)::jsonb, body, NULL, secret)::angarium.request
        FROM angarium_internal.sources s WHERE s.id = source_id);

-- Calls one of the functions that a source's options name.
CREATE FUNCTION angarium_internal.ask(source_id uuid, option text, request angarium.request, OUT result jsonb, OUT error text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT call.result::jsonb, call.error INTO result, error
    FROM angarium_internal.call_handler(
        jsonb_populate_record(NULL::angarium_internal.handler, (angarium_internal.effective_source(source_id)).functions -> option),
        request::text, request.secret, arguments => '$1::angarium.request', as_json => true) call;
END
$$;

-- What a user's verifier said. The reason is NULL if it let the request in.
CREATE FUNCTION angarium_internal.read_verdict(verdict jsonb, error text, OUT reason text, OUT detail text)
IMMUTABLE LANGUAGE sql
BEGIN ATOMIC
    SELECT CASE WHEN 'true' IN (verdict, verdict -> 'ok') THEN NULL
                WHEN error IS NOT NULL THEN 'verifier_error'
                ELSE coalesce(regexp_replace(lower(verdict ->> 'reason'), '[^a-z0-9_]', '_', 'g'), 'signature_mismatch') END,
           coalesce(substring(error FROM ' failed: (.*)'),
               concat_ws('; ', 'skew ' || (verdict ->> 'skew') || 's', 'try unit ' || (verdict ->> 'suggested_unit')));
END;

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
        WHERE s.id IN (source.id, (SELECT parent_id FROM angarium_internal.sources WHERE id = source.id))
            AND s.sealed_token IS NOT NULL
        ORDER BY s.id = source.id DESC LIMIT 1;
        -- Hashes are compared, so that the time taken says nothing about the token.
        permitted := to_jsonb(sha256(convert_to(token, 'UTF8'))
                            = sha256(convert_to(request.params ->> (source.options ->> 'challenge_token_param'), 'UTF8')));
    END IF;
    IF permitted = 'true' AND source.functions ? 'challenge_if' THEN
        SELECT * INTO permitted, failure FROM angarium_internal.ask(source.id, 'challenge_if', request);
    END IF;
    IF permitted = 'true' AND source.functions ? 'challenge' THEN
        SELECT * INTO answer, failure FROM angarium_internal.ask(source.id, 'challenge', request);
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

-- For a request that is no POST, or whose source has nothing but a challenge.
CREATE FUNCTION angarium_internal.answer_unsigned(request angarium.request) RETURNS angarium.response
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.in_effect(angarium_internal.find_source(request.source));
    has_challenge boolean := source.options ?| '{challenge, challenge_param}';
BEGIN
    IF request.method = 'GET' AND has_challenge THEN
        RETURN angarium_internal.answer_challenge(source, request);
    END IF;
    RETURN angarium_internal.bare(405, jsonb_build_object('allow',
        concat_ws(', ', CASE WHEN has_challenge THEN 'GET' END, CASE WHEN source.verify IS NOT NULL THEN 'POST' END)));
END
$$;

CREATE FUNCTION angarium_internal.unauthorized(source_id uuid) RETURNS angarium.response
STABLE LANGUAGE sql
RETURN (
    SELECT angarium_internal.bare(401,
        CASE verify WHEN 'basic_auth'
            THEN jsonb_build_object('www-authenticate', format('Basic realm="%s"', coalesce(options ->> 'realm', 'Webhook')))
            ELSE '{}'
        END || angarium_internal.normalize_headers(options ->> 'unauthorized_headers')::jsonb)
    FROM angarium_internal.effective_source(source_id));
