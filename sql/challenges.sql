-- Answering a vendor that checks a URL before it sends to it.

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
        RAISE EXCEPTION '%', failure
            USING ERRCODE = 'external_routine_exception', HINT = 'Fix the function that the source''s options name.';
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
