-- Who is let in: challenges and verifiers.

CREATE FUNCTION angarium_internal.verify_request(scheme text, options text, secret text, url text, headers text, body bytea)
RETURNS TABLE (reason text, skew bigint, suggested_unit text)
LANGUAGE c AS 'MODULE_PATHNAME', 'verify_request_wrapper';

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
        WHERE s.id IN (source.id, (SELECT parent_id FROM angarium_internal.sources WHERE id = source.id))
            AND s.sealed_token IS NOT NULL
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

-- The current secret, which is NULL if there is none, and then those in their grace window.
CREATE FUNCTION angarium_internal.valid_secrets(source angarium_internal.sources) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secrets text[] := ARRAY[angarium_internal.unseal(source.parent_id, 'secret', source.sealed_secret)];
BEGIN
    FOR n IN 1 .. cardinality(source.retired_secrets) LOOP
        CONTINUE WHEN source.retired_until[n] <= clock_timestamp();
        secrets := secrets || angarium_internal.unseal(source.parent_id, 'secret', source.retired_secrets[n]);
    END LOOP;
    RETURN secrets;
END
$$;

-- Whether the request verifies under any of the source's valid secrets. A rejection is counted.
CREATE FUNCTION angarium_internal.is_authentic(source angarium_internal.sources, message angarium_internal.inbox)
RETURNS boolean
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

    FOREACH secret IN ARRAY angarium_internal.valid_secrets(source) LOOP
        IF source.verify = 'function' THEN
            request := angarium_internal.as_request(message);
            request.secret := secret;
            SELECT * INTO verdict, failure FROM angarium_internal.ask(source, 'verifier', request);
            SELECT CASE WHEN 'true' IN (verdict, verdict -> 'ok') THEN NULL
                        WHEN failure IS NOT NULL THEN 'verifier_error'
                        ELSE coalesce(regexp_replace(lower(verdict ->> 'reason'), '[^a-z0-9_]', '_', 'g'),
                            'signature_mismatch') END,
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
        coalesce(substring(failure FROM ' failed: (.*)'),
            concat_ws('; ', 'skew ' || skew || 's', 'try unit ' || suggested_unit)));
    RETURN false;
END
$$;
