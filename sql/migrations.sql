-- Carrying watches through users' migrations. The library calls these around a command that could break one.

-- `altered` is a table that is about to lose a column or change one's type. `cascades` says that any table
-- may lose one. Returns the watches to look at afterwards.
CREATE FUNCTION angarium_internal.before_ddl(altered regclass, cascades boolean) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    family regclass[];
    watch angarium_internal.watch_triggers;
    saved jsonb;
BEGIN
    IF altered IS NULL THEN
        PERFORM angarium_internal.note_watched_names();
        RETURN (SELECT jsonb_agg(w) FROM angarium_internal.watch_triggers w WHERE cascades AND w.tracked IS NOT NULL);
    END IF;
    family := ARRAY(
        WITH RECURSIVE tree (id) AS (SELECT altered::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id)
        TABLE tree);
    IF NOT EXISTS (SELECT FROM angarium_internal.watch_triggers w WHERE w.relation = ANY (family)) THEN
        RETURN NULL;
    END IF;
    -- The command's own lock, so that no write comes while the list is away.
    EXECUTE format('LOCK %s', altered);
    PERFORM angarium_internal.allow_triggers_on_shards();
    -- Postgres would refuse the command for the sake of the list.
    FOR watch IN SELECT * FROM angarium_internal.watch_triggers w WHERE w.relation = ANY (family) AND w.tracked IS NOT NULL LOOP
        saved := coalesce(saved, '[]') || to_jsonb(watch);
        EXECUTE format('DROP TRIGGER %I ON %s', watch.list_name, watch.relation);
    END LOOP;
    RETURN saved;
END
$$;

-- Gives each of the saved watches that has lost its list a new one, of the columns that are left.
CREATE FUNCTION angarium_internal.after_ddl(saved jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    watch record;
    places integer[];
    names name[];
BEGIN
    FOR watch IN
        SELECT now.relation, now.name, now.firing, now.events, now.owner_place, now.ordering_place, now.keys, before.tracked
        FROM jsonb_to_recordset(saved) AS before (id oid, tracked smallint[])
        JOIN angarium_internal.watch_triggers now USING (id)
        WHERE now.tracked IS NULL
    LOOP
        PERFORM angarium_internal.allow_triggers_on_shards();
        SELECT coalesce(array_agg(place ORDER BY place), '{}'), array_agg(a.attname ORDER BY place) INTO places, names
        FROM unnest(watch.tracked) WITH ORDINALITY AS t (number, place)
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (watch.relation, t.number) AND NOT a.attisdropped;
        IF cardinality(places) < cardinality(watch.tracked) THEN
            EXECUTE format('DROP TRIGGER %I ON %s', watch.name, watch.relation);
            PERFORM angarium_internal.create_watch_trigger(watch.relation, watch.events,
                angarium_internal.new_place(watch.owner_place, places), angarium_internal.new_place(watch.ordering_place, places),
                ARRAY(SELECT watch.keys[place] FROM unnest(places) place WHERE place <= cardinality(watch.keys)), watch.firing);
        END IF;
        PERFORM angarium_internal.create_columns_trigger(watch.relation, names) WHERE names IS NOT NULL;
    END LOOP;
END
$$;

CREATE FUNCTION angarium_internal.new_place(place integer, places_left integer[]) RETURNS integer
IMMUTABLE LANGUAGE sql RETURN CASE WHEN place = 0 THEN 0 ELSE coalesce(array_position(places_left, place), -1) END;
