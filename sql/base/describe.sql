-- Comments on every overload of a public function.
CREATE FUNCTION angarium_internal.describe(function_name name, comment text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    overload regprocedure;
BEGIN
    FOR overload IN SELECT oid FROM pg_proc
        WHERE pronamespace = 'angarium'::regnamespace AND proname = function_name LOOP
        EXECUTE format('COMMENT ON ROUTINE %s IS %L', overload, comment);
    END LOOP;
END
$$;
