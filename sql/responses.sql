-- What a sender is told.

CREATE FUNCTION angarium.respond(body text DEFAULT '', content_type text DEFAULT 'text/plain; charset=utf-8',
                                 status integer DEFAULT 200, headers jsonb DEFAULT '{}')
RETURNS angarium.response IMMUTABLE LANGUAGE sql
RETURN (status, CASE WHEN body <> '' THEN jsonb_build_object('content-type', content_type) ELSE '{}' END || headers,
        coalesce(body, ''))::angarium.response;
SELECT angarium_internal.describe('respond', 'Builds the response that a sync handler returns.');

CREATE FUNCTION angarium_internal.bare(status integer, headers jsonb DEFAULT '{}') RETURNS angarium.response
IMMUTABLE LANGUAGE sql RETURN (status, headers, '')::angarium.response;

-- A missing key, a standby, a conflict or a full disk will pass, and a 503 has the sender retry.
CREATE FUNCTION angarium_internal.status_after(error_code text) RETURNS integer
IMMUTABLE LANGUAGE sql RETURN CASE WHEN left(error_code, 2) IN ('25', '40', '53', '55') THEN 503 ELSE 500 END;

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
        response.status := coalesce(source.options ->> 'unparseable_status',
            current_setting('angarium.unparseable_status'))::integer;
    END IF;
    RETURN response;
END
$$;
