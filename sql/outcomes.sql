-- What can become of a message, and the two signals by which a user's function says so.

CREATE FUNCTION angarium.retry_later(after interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'angarium.retry_later(%)',
        CASE WHEN after IS NOT NULL THEN least(greatest(ceil(extract(epoch FROM after)), 0), 31536000)::integer::text
            ELSE '' END
        USING ERRCODE = 'sql_routine_exception', HINT = 'Call it from a handler or a parser, and let the error through.';
END
$$;
SELECT angarium_internal.describe('retry_later', 'In a handler: undoes its writes, and asks for the message again later.');

CREATE FUNCTION angarium.decline(reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'angarium.decline(%)', left(coalesce(reason, ''), 900)
        USING ERRCODE = 'sql_routine_exception', HINT = 'Call it from a handler, and let the error through.';
END
$$;
SELECT angarium_internal.describe('decline',
    'In a handler: undoes its writes and ends the message, which is still acknowledged.');

CREATE FUNCTION angarium_internal.ends(state text, error text DEFAULT NULL, retry_after integer DEFAULT NULL)
RETURNS angarium_internal.handling
IMMUTABLE LANGUAGE sql RETURN (state, error, retry_after, NULL)::angarium_internal.handling;

-- From an error that call_handler gave.
CREATE FUNCTION angarium_internal.read_signal(error text) RETURNS angarium_internal.handling
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    signal text[] := regexp_match(error, '^angarium[.](retry_later(?=[(][0-9]{0,8}[)]$)|decline)[(](.*)[)]$');
BEGIN
    RETURN CASE signal[1]
        WHEN 'retry_later' THEN angarium_internal.ends('deferred', 'retry_later', nullif(signal[2], '')::integer)
        WHEN 'decline' THEN angarium_internal.ends('declined', signal[2])
        ELSE angarium_internal.ends('failed', error)
    END;
END
$$;

-- The same bytes will never parse, unless the parser asked for more time or ran out of it.
CREATE FUNCTION angarium_internal.unparsed(error text) RETURNS angarium_internal.handling
IMMUTABLE LANGUAGE sql
RETURN CASE WHEN (angarium_internal.read_signal(error)).state = 'deferred' THEN angarium_internal.read_signal(error)
            WHEN error ~ '^[^ ]+ failed: timed out after [^ ]+$' THEN angarium_internal.ends('deferred', error)
            ELSE angarium_internal.ends('unparseable', error) END;

-- What becomes of a message that no route takes.
CREATE FUNCTION angarium_internal.unrouted(source angarium_internal.sources, key text) RETURNS angarium_internal.handling
STABLE LANGUAGE sql
RETURN CASE
    WHEN NOT EXISTS (SELECT FROM angarium_internal.routes r WHERE r.source_id = (source).id)
        THEN angarium_internal.ends('received')
    WHEN (source).options ->> 'otherwise' = 'ack'
        THEN angarium_internal.ends('ignored', CASE WHEN key IS NULL THEN 'it has no key' END)
    ELSE angarium_internal.ends('failed', 'no handler for key ' || quote_nullable(key))
END;
