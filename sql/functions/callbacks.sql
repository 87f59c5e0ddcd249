CREATE VIEW angarium.callbacks AS
SELECT name, function AS handler, (handler).role
FROM angarium_internal.callbacks;
COMMENT ON VIEW angarium.callbacks IS 'The functions registered with on_event.';

CREATE VIEW angarium.callback_failures AS
SELECT id, owner, name, (handler).function AS handler, argument, error, created_at, failed_at
FROM angarium_internal.callback_runs
WHERE failed_at IS NOT NULL;
COMMENT ON VIEW angarium.callback_failures IS 'Callbacks that raised an error or timed out.';

CREATE FUNCTION angarium_internal.parse_callback_name(name text) RETURNS text
IMMUTABLE LANGUAGE sql
RETURN angarium_internal.parse_choice('callback', name,
    'delivery_exhausted', 'endpoint_deactivated', 'endpoint_recovered', 'endpoint_verified');

CREATE FUNCTION angarium.on_event(name text, handler regproc) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    made angarium_internal.handler := angarium_internal.make_handler(handler, 'jsonb');
BEGIN
    IF handler IS NULL THEN
        RAISE EXCEPTION 'handler must not be null'
            USING ERRCODE = 'null_value_not_allowed',
                  HINT = 'To remove a callback, call angarium.off_event.';
    END IF;
    INSERT INTO angarium_internal.callbacks
    VALUES (angarium_internal.parse_callback_name(name), made.function, made)
    ON CONFLICT ON CONSTRAINT callbacks_pkey DO UPDATE SET handler = excluded.handler;
END
$$;
SELECT angarium_internal.describe('on_event',
    'Calls handler(jsonb), as the caller, on each delivery_exhausted, endpoint_deactivated, '
    '_recovered or _verified.');

-- The handler is text, so that one which was dropped can still be named.
CREATE FUNCTION angarium.off_event(name text, handler text DEFAULT NULL) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    callback text := angarium_internal.parse_callback_name(name);
    given text[] := parse_ident(handler);
BEGIN
    DELETE FROM angarium_internal.callbacks c
    WHERE c.name = callback
      AND (given IS NULL OR given IN (parse_ident(c.function), (parse_ident(c.function))[2:2]));
    RETURN FOUND;
END
$$;
SELECT angarium_internal.describe('off_event',
    'Removes one callback, or all of a name. Returns whether there was any.');
