-- What a handler can call. The first two raise an error, whose SQLSTATE and detail the engine
-- reads.

CREATE FUNCTION angarium.retry_later(after interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seconds integer := CASE WHEN after IS NOT NULL
        THEN least(greatest(ceil(extract(epoch FROM after)), 0), 31536000) END;
BEGIN
    RAISE EXCEPTION 'angarium.retry_later(%)', coalesce(seconds::text, '')
        USING ERRCODE = 'sql_routine_exception',
              DETAIL = jsonb_build_object('retry_later', seconds),
              HINT = 'Call it from a handler or a parser, and let the error through.';
END
$$;
SELECT angarium_internal.describe('retry_later',
    'In a handler: undoes its writes, and asks for the message again later.');

CREATE FUNCTION angarium.decline(reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    reason := left(coalesce(reason, ''), 900);
    RAISE EXCEPTION 'angarium.decline(%)', reason
        USING ERRCODE = 'sql_routine_exception', DETAIL = jsonb_build_object('decline', reason),
              HINT = 'Call it from a handler, and let the error through.';
END
$$;
SELECT angarium_internal.describe('decline',
    'In a handler: undoes its writes and ends the message, which is still acknowledged.');

CREATE FUNCTION angarium.respond(body text DEFAULT '',
                                 content_type text DEFAULT 'text/plain; charset=utf-8',
                                 status integer DEFAULT 200, headers jsonb DEFAULT '{}')
RETURNS angarium.response IMMUTABLE LANGUAGE sql
RETURN (status, CASE WHEN body <> '' THEN jsonb_build_object('content-type', content_type)
        ELSE '{}' END
            || (SELECT coalesce(jsonb_object_agg(lower(btrim(key)), value), '{}')
                FROM jsonb_each(headers)),
        coalesce(body, ''))::angarium.response;
SELECT angarium_internal.describe('respond', 'Builds the response that a sync handler returns.');
