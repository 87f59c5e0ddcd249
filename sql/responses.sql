-- What a sender is told.

CREATE FUNCTION angarium_internal.normalize_headers(headers text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'normalize_headers_wrapper';

CREATE FUNCTION angarium.respond(body text DEFAULT '', content_type text DEFAULT 'text/plain; charset=utf-8',
                                 status integer DEFAULT 200, headers jsonb DEFAULT '{}')
RETURNS angarium.response IMMUTABLE LANGUAGE sql
RETURN (status, CASE WHEN body <> '' THEN jsonb_build_object('content-type', content_type) ELSE '{}' END
            || (SELECT coalesce(jsonb_object_agg(lower(btrim(key)), value), '{}') FROM jsonb_each(headers)),
        coalesce(body, ''))::angarium.response;
SELECT angarium_internal.describe('respond', 'Builds the response that a sync handler returns.');

CREATE FUNCTION angarium_internal.bare(status integer, headers jsonb DEFAULT '{}') RETURNS angarium.response
IMMUTABLE LANGUAGE sql RETURN (status, headers, '')::angarium.response;

-- A missing key, a standby, a conflict or a full disk will pass, and a 503 has the sender retry.
CREATE FUNCTION angarium_internal.status_after(error_code text) RETURNS integer
IMMUTABLE LANGUAGE sql RETURN CASE WHEN left(error_code, 2) IN ('25', '40', '53', '55') THEN 503 ELSE 500 END;

-- From a handler's result or a source's option.
CREATE FUNCTION angarium_internal.shape_response(shape jsonb) RETURNS angarium.response
IMMUTABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    response angarium.response := angarium.respond(shape ->> 'body',
        CASE jsonb_typeof(shape -> 'body') WHEN 'string' THEN 'text/plain; charset=utf-8' ELSE 'application/json' END,
        coalesce((shape ->> 'status')::integer, 200), angarium_internal.normalize_headers(shape ->> 'headers')::jsonb);
BEGIN
    IF response.status NOT BETWEEN 200 AND 599 OR NOT angarium_internal.is_response_headers(response.headers) THEN
        RAISE EXCEPTION 'its response has an invalid status or header'
            USING ERRCODE = 'check_violation', HINT = 'Give a status from 200 to 599, and each header as one line of text.';
    END IF;
    RETURN response;
END
$$;

CREATE FUNCTION angarium_internal.response_to(source angarium_internal.sources, outcome angarium_internal.handling)
RETURNS angarium.response
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    response angarium.response;
BEGIN
    IF outcome.state = 'failed' THEN
        RETURN angarium_internal.bare(500);
    ELSIF outcome.state = 'deferred' THEN
        RETURN angarium_internal.bare(503, jsonb_strip_nulls(jsonb_build_object('retry-after', outcome.retry_after::text)));
    END IF;
    response := coalesce(outcome.response, angarium_internal.shape_response(source.options -> 'response'), angarium_internal.bare(200));
    IF outcome.state = 'unparseable' THEN
        response.status := coalesce(source.options ->> 'unparseable_status',
            current_setting('angarium.unparseable_status'))::integer;
    END IF;
    RETURN response;
END
$$;
