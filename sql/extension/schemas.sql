DO $$
BEGIN
    IF pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.<>) 'UTF8' THEN
        RAISE EXCEPTION 'angarium needs a UTF8 database'
            USING ERRCODE = 'feature_not_supported',
                  HINT = 'Create the database with ENCODING ''UTF8''.';
    END IF;
    -- The schema's owner could replace any function in it. A restore makes the schema first.
    IF NOT (SELECT r.rolsuper FROM pg_catalog.pg_namespace n, pg_catalog.pg_roles r
            WHERE r.oid OPERATOR(pg_catalog.=) n.nspowner
              AND n.nspname OPERATOR(pg_catalog.=) 'angarium') THEN
        RAISE EXCEPTION 'schema "angarium" is not owned by a superuser'
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'Drop or rename the schema, then create the extension.';
    END IF;
END
$$;

SET LOCAL search_path = pg_catalog, pg_temp;

COMMENT ON SCHEMA angarium IS 'Webhooks inside PostgreSQL.';

CREATE SCHEMA angarium_internal;
COMMENT ON SCHEMA angarium_internal IS 'Private to angarium, and free to change. '
                                       'Use the schema angarium.';
