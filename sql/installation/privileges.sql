-- The right to execute this function is the right to allow_private_network.
CREATE FUNCTION angarium_internal.may_open_private_network() RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT bool_and(
        has_function_privilege(caller, 'angarium_internal.may_open_private_network()', 'EXECUTE'))
            FROM unnest(angarium_internal.callers()) caller);
END
$$;

CREATE FUNCTION angarium.allow(role text, level text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The name as it is stored, or else as it would be written in a GRANT.
    grantee regrole := coalesce((SELECT oid FROM pg_roles WHERE rolname = role),
                                (SELECT oid FROM pg_roles WHERE rolname = lower(btrim(role))
                                   OR quote_ident(rolname) = role));
    levels text[] := CASE angarium_internal.parse_choice('level', level, 'dispatch', 'receive',
                                                         'read', 'serve', 'manage',
        'admin')
        WHEN 'dispatch' THEN '{dispatch}'
        WHEN 'receive' THEN '{receive}'
        WHEN 'read' THEN '{read, metrics}'
        WHEN 'serve' THEN '{receive, metrics, api}'
        WHEN 'manage' THEN '{dispatch, read, metrics, api, manage}'
        WHEN 'admin' THEN '{dispatch, receive, read, metrics, api, manage, admin}'
    END;
    privilege text;
BEGIN
    IF grantee IS NULL THEN
        RAISE EXCEPTION 'role % does not exist', quote_nullable(role)
            USING ERRCODE = 'undefined_object', HINT = 'Create it with CREATE ROLE first.';
    END IF;
    FOR privilege IN
        SELECT format('EXECUTE ON ROUTINE %s', p.oid::regprocedure)
        FROM (VALUES
            ('dispatch', '{dispatch}'::name[]),
            ('receive', '{receive, try_receive}'),
            ('metrics', '{metrics}'),
            ('api', '{api, openapi}'),
            ('read', '{wait_for, inbound_counts, health}'),
            ('manage', '{create_endpoint, update_endpoint, delete_endpoint, pause_endpoint, enable_endpoint,
                         verify_endpoint, rotate_secret, signing_secret, ping, send, redeliver,
                         cancel, preview,
                         replay, watch, unwatch, define_event, undefine_event, on_event, off_event,
                         create_token, revoke_token,
                         create_source, update_source, delete_source, rotate_source_secret, route,
                         route_schema, unroute,
                         signed_request, replay_message, retry_later, decline, respond}'),
            ('admin',
                '{may_open_private_network, set_url_predicate, prune, delete_owner, resume, '
                'rotate_key}')
        ) AS opened (needs, functions)
        JOIN pg_proc p ON p.proname = ANY (opened.functions)
        WHERE opened.needs = ANY (levels) AND p.oid IN (SELECT angarium_internal.members('pg_proc'))
        UNION ALL
        SELECT format('SELECT ON %s', c.oid::regclass)
        FROM pg_class c
        WHERE 'read' = ANY (levels) AND c.relnamespace = 'angarium'::regnamespace
          AND c.relkind = 'v'
          AND c.oid IN (SELECT angarium_internal.members('pg_class'))
        UNION ALL
        -- What pg_dump reads. The secrets in it are sealed.
        SELECT needed FROM pg_extension e, LATERAL (
            SELECT 'USAGE ON SCHEMA angarium_internal' UNION ALL
            SELECT format('SELECT ON %s', unnest(e.extconfig)::regclass)
        ) AS dump (needed)
        WHERE 'admin' = ANY (levels) AND e.extname = 'angarium'
    LOOP
        EXECUTE format('GRANT %s TO %s', privilege, grantee);
    END LOOP;
    PERFORM angarium_internal.share_grants();
END
$$;
SELECT angarium_internal.describe('allow',
    'Grants a role one level of access: dispatch, receive, read, serve, manage or admin.');

-- Gives the objects that are newer than 0.1.0 to the roles whose level has them. An old dump names
-- none of them.
CREATE FUNCTION angarium_internal.extend_grants() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing record;
BEGIN
    FOR missing IN
        SELECT pair.newer, acl.grantee::regrole
        FROM (VALUES ('angarium.watches', 'angarium.routes'::regclass),
                     ('angarium_internal.unrouted', 'angarium_internal.routes'),
                     ('angarium_internal.watched', 'angarium_internal.routes'))
                         AS pair (newer, older)
        JOIN pg_class c ON c.oid = pair.older, aclexplode(c.relacl) acl
        WHERE acl.privilege_type = 'SELECT' AND acl.grantee <> 0
          AND NOT has_table_privilege(acl.grantee, pair.newer, 'SELECT')
    LOOP
        EXECUTE format('GRANT SELECT ON %s TO %s', missing.newer, missing.grantee);
    END LOOP;
END
$$;

-- The extension's own objects in one catalog.
CREATE FUNCTION angarium_internal.members(catalog regclass) RETURNS SETOF oid
STABLE LANGUAGE sql
BEGIN ATOMIC
    SELECT d.objid FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
    WHERE d.refclassid = 'pg_extension'::regclass AND e.extname = 'angarium' AND d.deptype = 'e'
      AND d.classid = catalog;
END;

-- Takes every grant off the extension's objects, including those of ALTER DEFAULT PRIVILEGES.
-- An upgrade excepts the objects that it found, whose grants are the user's.
CREATE FUNCTION angarium_internal.close_objects(except_for oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    object text;
    grantee text;
BEGIN
    FOR object, grantee IN
        SELECT DISTINCT o.name, CASE acl.grantee WHEN 0 THEN 'PUBLIC'
            ELSE acl.grantee::regrole::text END
        FROM (
            SELECT oid, format('ROUTINE %s', oid::regprocedure), proowner,
                   coalesce(proacl, acldefault('f', proowner))
            FROM pg_proc WHERE oid IN (SELECT angarium_internal.members('pg_proc'))
            UNION ALL
            SELECT oid, format('TABLE %s', oid::regclass), relowner, relacl
            FROM pg_class WHERE oid IN (SELECT angarium_internal.members('pg_class'))
            UNION ALL
            SELECT oid, format('SCHEMA %I', nspname), nspowner, nspacl
            FROM pg_namespace WHERE nspname IN ('angarium', 'angarium_internal')
        ) AS o (id, name, owner, acl), aclexplode(o.acl) AS acl
        WHERE acl.grantee <> o.owner AND o.id <> ALL (except_for)
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', object, grantee);
    END LOOP;
END
$$;
