-- Carrying watches through users' migrations. The library calls these around a command that could
-- break one. The STABLE ones read the catalogs, under the snapshot that the library gives them. The
-- others only act.

-- The watches of a table and its descendants, of the tables of a composite type, or of all tables.
-- `is_in_the_way` says that Postgres would refuse to change the named columns for the sake of the
-- list.
CREATE FUNCTION angarium_internal.endangered_watches(altered regclass, columns text[]) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    family oid[] := ARRAY(
        WITH RECURSIVE tree (id) AS (
            SELECT altered::oid
            UNION SELECT d.objid FROM pg_class c
                JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_type'::regclass, c.reltype)
                  WHERE c.oid = altered AND c.relkind = 'c' AND d.classid = 'pg_class'::regclass
                    AND d.objsubid = 0
            UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id)
        TABLE tree);
BEGIN
    RETURN (
        SELECT jsonb_agg(saved) FROM (
            SELECT w.relation::oid, w.list_name, w.tracked, w.keys, w.owner_place, w.ordering_place,
                   EXISTS (SELECT FROM pg_attribute
                           WHERE attrelid = w.relation AND attnum = ANY (w.tracked)
                             AND attname::text = ANY (columns)) AS is_in_the_way
            FROM angarium_internal.watch_triggers w
            WHERE (altered IS NULL OR w.relation::oid = ANY (family)) AND w.tracked IS NOT NULL)
                AS saved);
END
$$;

-- Returns the watches, for mended_watches.
CREATE FUNCTION angarium_internal.before_ddl(altered regclass, watches jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watch record;
BEGIN
    PERFORM angarium_internal.note_watched_names(altered) WHERE watches IS NOT NULL;
    FOR watch IN
        SELECT * FROM jsonb_to_recordset(watches)
            AS w (relation oid, list_name name, is_in_the_way boolean) WHERE is_in_the_way
    LOOP
        PERFORM angarium_internal.allow_triggers_on_shards();
        EXECUTE format('DROP TRIGGER %I ON %s', watch.list_name, watch.relation::regclass);
    END LOOP;
    RETURN watches;
END
$$;

-- Each of the saved watches that has lost its list, with the places and names of the columns that
-- are left. They are matched by key, since another migration may have shortened the watch while
-- this one waited.
CREATE FUNCTION angarium_internal.mended_watches(saved jsonb) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(mended) FROM (
            SELECT now.relation::oid, now.name, now.firing, now.events, now.owner_place,
                   now.ordering_place, now.keys,
                   coalesce(kept.places, '{}') AS places, kept.names,
                   cardinality(kept.names) = list.length AS is_whole
            FROM jsonb_to_recordset(saved)
                AS before (relation oid, tracked smallint[], keys text[], owner_place integer,
                           ordering_place integer)
            JOIN angarium_internal.watch_triggers now ON now.relation::oid = before.relation
                AND now.tracked IS NULL,
            LATERAL (SELECT greatest(cardinality(now.keys), now.owner_place, now.ordering_place))
                AS list (length),
            LATERAL (
                SELECT array_agg(place ORDER BY place), array_agg(a.attname ORDER BY place)
                FROM generate_series(1, list.length) place
                JOIN pg_attribute a ON a.attrelid = now.relation AND NOT a.attisdropped
                    AND a.attnum = before.tracked[
                        CASE WHEN place <= cardinality(now.keys)
                                 THEN array_position(before.keys, now.keys[place])
                             WHEN place = now.owner_place THEN before.owner_place
                             ELSE before.ordering_place END]
            ) AS kept (places, names)) AS mended);
END
$$;

CREATE FUNCTION angarium_internal.after_ddl(mended jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watch record;
BEGIN
    FOR watch IN
        SELECT * FROM jsonb_to_recordset(mended)
            AS w (relation oid, name name, firing "char", events text, owner_place integer,
                  ordering_place integer, keys text[], places integer[], names name[],
                  is_whole boolean)
    LOOP
        PERFORM angarium_internal.allow_triggers_on_shards();
        IF watch.is_whole IS NOT TRUE THEN
            EXECUTE format('DROP TRIGGER %I ON %s', watch.name, watch.relation::regclass);
            PERFORM angarium_internal.create_watch_trigger(watch.relation, watch.events,
                angarium_internal.new_place(watch.owner_place, watch.places),
                angarium_internal.new_place(watch.ordering_place, watch.places),
                ARRAY(SELECT watch.keys[place] FROM unnest(watch.places) place
                      WHERE place <= cardinality(watch.keys)), watch.firing);
        END IF;
        PERFORM angarium_internal.create_columns_trigger(watch.relation, watch.names)
        WHERE watch.names IS NOT NULL;
    END LOOP;
    PERFORM angarium_internal.let_owners_add_partitions();
END
$$;

CREATE FUNCTION angarium_internal.new_place(place integer, places_left integer[]) RETURNS integer
IMMUTABLE LANGUAGE sql RETURN CASE WHEN place = 0 THEN 0
    ELSE coalesce(array_position(places_left, place), -1) END;
