-- Telling a database from a copy of it, so that a restored dump never calls real customers.
--
-- A database takes an id with its first endpoint or source. pg_dump leaves `installation` out, and a
-- template's clone has another OID; a standby and pg_upgrade keep both. `copied_from` is dumped,
-- and shows data that was loaded into a database which has an id already.

CREATE FUNCTION angarium_internal.this_database() RETURNS oid
STABLE LANGUAGE sql RETURN (SELECT oid FROM pg_database WHERE datname = current_database());

-- The other databases whose rows were loaded here.
CREATE VIEW angarium_internal.loaded AS
SELECT id FROM angarium_internal.copied_from c WHERE NOT EXISTS (SELECT FROM angarium_internal.installation i WHERE i.id = c.id);

-- Citus's other nodes have the coordinator's rows, under OIDs of their own.
CREATE FUNCTION angarium_internal.is_original() RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    databases oid[] := ARRAY(SELECT database FROM angarium_internal.installation);
BEGIN
    RETURN (angarium_internal.this_database() = ANY (databases) OR angarium_internal.is_citus_worker())
        AND NOT EXISTS (SELECT FROM angarium_internal.loaded);
END
$$;

-- Whether it is a restored copy, or a clone with something in it. NULL if it is the original.
CREATE FUNCTION angarium_internal.is_held() RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF angarium_internal.is_original() THEN
        RETURN NULL;
    ELSIF EXISTS (SELECT FROM angarium_internal.loaded) THEN
        RETURN true;
    END IF;
    RETURN EXISTS (SELECT FROM angarium_internal.sources) OR EXISTS (SELECT FROM angarium_internal.endpoints)
        OR EXISTS (SELECT FROM angarium_internal.queue) OR EXISTS (SELECT FROM angarium_internal.inbox_queue);
END
$$;

CREATE FUNCTION angarium_internal.take_id() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own uuid := angarium_internal.new_id();
    here oid := angarium_internal.this_database();
BEGIN
    -- An id that another session has just taken stays, beside this one.
    DELETE FROM angarium_internal.installation WHERE database <> here;
    DELETE FROM angarium_internal.copied_from WHERE id NOT IN (SELECT id FROM angarium_internal.installation);
    INSERT INTO angarium_internal.installation VALUES (own, here);
    INSERT INTO angarium_internal.copied_from VALUES (own);
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;

-- A copy with nothing in it, such as a new database from a template, is no one's twin.
CREATE FUNCTION angarium_internal.take_id_if_new() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_held boolean := angarium_internal.is_held();
BEGIN
    IF is_held THEN
        RAISE WARNING 'this database is a copy, so angarium sends and handles nothing'
            USING HINT = 'If it has taken the original''s place, call angarium.resume().';
    ELSIF NOT is_held THEN
        PERFORM angarium_internal.take_id();
    END IF;
END
$$;

CREATE FUNCTION angarium.resume() RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    is_held boolean := angarium_internal.is_held();
BEGIN
    IF is_held IS NOT NULL THEN
        PERFORM angarium_internal.take_id();
    END IF;
    RETURN is_held IS TRUE;
END
$$;
SELECT angarium_internal.describe('resume',
    'Lets a restored or cloned database send, as its original did. Returns whether it was held.');
