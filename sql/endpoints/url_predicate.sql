CREATE FUNCTION angarium.set_url_predicate(predicate regproc) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    made angarium_internal.handler := angarium_internal.make_handler(predicate, 'text', 'boolean');
BEGIN
    DELETE FROM angarium_internal.url_predicate WHERE only_row;
    IF predicate IS NOT NULL THEN
        INSERT INTO angarium_internal.url_predicate (handler) VALUES (made);
    END IF;
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;
SELECT angarium_internal.describe('set_url_predicate',
    'Sets the function(url text) that must return true at registration and before each attempt. '
    'NULL removes it.');

CREATE FUNCTION angarium_internal.find_url_predicate() RETURNS angarium_internal.handler
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT handler FROM angarium_internal.url_predicate);
END
$$;
