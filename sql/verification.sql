-- What `src/inbound/receive.rs` asks in SQL before a request is let in: users' functions.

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

CREATE FUNCTION angarium_internal.unauthorized(source_id uuid) RETURNS angarium.response
STABLE LANGUAGE sql
RETURN (
    SELECT angarium_internal.bare(401,
        CASE verify WHEN 'basic_auth'
            THEN jsonb_build_object('www-authenticate', format('Basic realm="%s"', coalesce(options ->> 'realm', 'Webhook')))
            ELSE '{}'
        END || angarium_internal.normalize_headers(options ->> 'unauthorized_headers')::jsonb)
    FROM angarium_internal.effective_source(source_id));
