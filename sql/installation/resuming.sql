-- Telling a database from a copy of it, so that a copy never calls real customers.
--
-- A database takes an id, a row in `installation`, with its first endpoint or source. It is the
-- original for as long as it has one that fits. Each kind of copy fails that in its own way:
--
--   a restored dump        has no such row; loading rows into a database deletes any that it had
--   a template's clone     has another OID
--   a logical subscriber   has another extension_id()
--   a physical copy        was found to be one after the id was taken
--
-- `copied_from` is dumped and replicated, and shows rows that came from a database with another id.

CREATE FUNCTION angarium_internal.this_database() RETURNS oid
STABLE LANGUAGE sql RETURN (SELECT oid FROM pg_database WHERE datname = current_database());

-- The other databases whose rows were loaded here.
CREATE VIEW angarium_internal.loaded AS
SELECT id FROM angarium_internal.copied_from c
WHERE NOT EXISTS (SELECT FROM angarium_internal.installation i WHERE i.id = c.id);

-- The subscriptions that write angarium's own tables. Any write of this database's could collide
-- with theirs.
CREATE VIEW angarium_internal.subscriptions AS
SELECT s.subname AS name FROM pg_subscription_rel r JOIN pg_subscription s ON s.oid = r.srsubid
WHERE r.srrelid = 'angarium_internal.events'::regclass AND s.subenabled;

-- 'original', 'copy', or 'unused' for one that has no id and nothing in it.
CREATE FUNCTION angarium_internal.standing() RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here oid := angarium_internal.this_database();
    extension uuid := angarium_internal.extension_id();
    too_old uuid := angarium_internal.last_id_at(
        coalesce(angarium_internal.server_copied_at(), '-infinity'));
    -- Citus's other nodes have the coordinator's rows, under OIDs of their own.
    is_node boolean := angarium_internal.is_citus_worker();
BEGIN
    IF EXISTS (SELECT FROM angarium_internal.loaded)
        OR EXISTS (SELECT FROM angarium_internal.subscriptions) THEN
        RETURN 'copy';
    ELSIF EXISTS (SELECT FROM angarium_internal.installation i
                  WHERE i.id > too_old AND (is_node
                      OR (i.database, i.extension_id) = (here, extension))) THEN
        RETURN 'original';
    ELSIF is_node OR EXISTS (SELECT FROM angarium_internal.sources)
        OR EXISTS (SELECT FROM angarium_internal.inbox_queue)
        OR EXISTS (SELECT FROM angarium_internal.callback_runs WHERE failed_at IS NULL) THEN
        RETURN 'copy';
    END IF;
    -- Citus cannot read these two in the statement above.
    PERFORM 1 FROM angarium_internal.endpoints LIMIT 1;
    IF NOT FOUND THEN
        PERFORM 1 FROM angarium_internal.queue LIMIT 1;
    END IF;
    RETURN CASE WHEN FOUND THEN 'copy' ELSE 'unused' END;
END
$$;

CREATE FUNCTION angarium_internal.take_id() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- It has to be later than the copy, also if the clock was set back since.
    own uuid := greatest(angarium_internal.new_id(),
        angarium_internal.last_id_at(angarium_internal.server_copied_at() + '1ms'));
    here oid := angarium_internal.this_database();
    extension uuid := angarium_internal.extension_id();
BEGIN
    -- An id that another session has just taken stays, beside this one.
    DELETE FROM angarium_internal.installation i
    WHERE (i.database, i.extension_id) IS DISTINCT FROM (here, extension);
    DELETE FROM angarium_internal.copied_from
    WHERE id NOT IN (SELECT id FROM angarium_internal.installation);
    INSERT INTO angarium_internal.installation VALUES (own, here, extension) ON CONFLICT DO NOTHING;
    INSERT INTO angarium_internal.copied_from VALUES (own);
    PERFORM angarium_internal.share_keys(), angarium_internal.wake_worker('deliver');
END
$$;

-- A copy with nothing in it, such as a new database from a template, is no one's twin.
CREATE FUNCTION angarium_internal.take_id_if_new() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE angarium_internal.standing()
    WHEN 'copy' THEN
        RAISE WARNING 'this database is a copy, so angarium sends and handles nothing'
            USING HINT = 'If it has taken the original''s place, call angarium.resume().';
    WHEN 'unused' THEN
        PERFORM angarium_internal.take_id();
    ELSE
        NULL;
    END CASE;
END
$$;

CREATE FUNCTION angarium.resume() RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    subscription name := (SELECT min(name) FROM angarium_internal.subscriptions);
    standing text := angarium_internal.standing();
    is_held boolean := standing = 'copy'
        OR EXISTS (SELECT FROM angarium_internal.ask_nodes('SELECT angarium_internal.standing()')
                   WHERE answer = 'copy');
    missing_keys text;
BEGIN
    IF subscription IS NOT NULL THEN
        RAISE EXCEPTION 'subscription "%" still writes angarium''s tables', subscription
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Stop the publisher''s sending, let the subscription catch up, '
                         'and drop or disable it.';
    ELSIF is_held OR standing = 'unused' THEN
        PERFORM angarium_internal.take_id();
    END IF;
    IF is_held THEN
        PERFORM angarium_internal.extend_grants();
        missing_keys := angarium_internal.missing_keys(ARRAY(SELECT key_id
            FROM angarium_internal.keys_in_use));
    END IF;
    IF missing_keys IS NOT NULL THEN
        RAISE WARNING 'secrets are sealed under key %, which this server lacks', missing_keys
            USING HINT
                = 'Add the lines of the original''s key file to this one before you remove the '
                  'original. Deliveries wait until then.';
    END IF;
    RETURN is_held;
END
$$;
SELECT angarium_internal.describe('resume',
    'Lets a restored, cloned or copied database send, as its original did. '
    'Returns whether it was held.');
