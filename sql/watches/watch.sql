-- A watch is two triggers on the user's table, so it is dumped, restored and dropped with it.
--
-- angarium_watch_columns never fires. Its UPDATE OF list has the tracked columns, which Postgres
-- keeps right through renames and in partitions: first those that are sent, then the owner's and
-- the order's. The arguments of angarium_watch are the events, the places of those two in the list,
-- and the payload's keys. A place is 0 if there is no such column, and -1 if it was dropped.

CREATE FUNCTION angarium_internal.create_watch_trigger(
    relation regclass, events text, owner_place integer, ordering_place integer, keys text[],
    firing "char" DEFAULT 'A'
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'CREATE TRIGGER angarium_watch AFTER INSERT OR UPDATE OR DELETE ON %s
         FOR EACH ROW EXECUTE FUNCTION angarium_internal.on_watched_write(%s)',
        relation,
        (SELECT string_agg(quote_literal(argument), ', ')
         FROM unnest(ARRAY[events, owner_place::text, ordering_place::text] || keys) argument));
    EXECUTE format('ALTER TABLE %s %s TRIGGER angarium_watch', relation,
        CASE firing WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'D'
            THEN 'DISABLE' ELSE 'ENABLE' END);
END
$$;

CREATE FUNCTION angarium_internal.create_columns_trigger(relation regclass, tracked name[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'CREATE TRIGGER angarium_watch_columns AFTER UPDATE OF %s ON %s
         FOR EACH ROW WHEN (false) EXECUTE FUNCTION angarium_internal.on_watched_write()',
        (SELECT string_agg(quote_ident(n), ', ') FROM unnest(tracked) n), relation);
END
$$;

-- A new partition gets copies of the triggers, in the name of whoever makes it.
CREATE FUNCTION angarium_internal.let_owners_add_partitions() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fired regproc := 'angarium_internal.on_watched_write';
    owner regrole;
BEGIN
    FOR owner IN
        SELECT DISTINCT c.relowner FROM pg_partitioned_table p
        JOIN pg_class c ON c.oid = p.partrelid
        WHERE EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgfoid) = (c.oid, fired))
          AND NOT has_function_privilege(c.relowner, fired, 'EXECUTE')
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', fired, owner);
    END LOOP;
END
$$;

CREATE FUNCTION angarium_internal.watchable(relation regclass) RETURNS pg_class
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known pg_class;
BEGIN
    SELECT * INTO known FROM pg_class WHERE oid = relation;
    IF NOT FOUND OR known.relkind NOT IN ('r', 'p')
        OR known.relnamespace = 'angarium_internal'::regnamespace THEN
        RAISE EXCEPTION '% is not one of your tables', coalesce(relation::text, 'NULL')
            USING ERRCODE = 'wrong_object_type', HINT = 'For a view, watch the tables under it.';
    END IF;
    IF EXISTS (SELECT FROM unnest(angarium_internal.callers()) caller
               WHERE NOT pg_has_role(caller, known.relowner, 'USAGE')) THEN
        RAISE EXCEPTION 'must be owner of table %', relation
            USING ERRCODE = 'insufficient_privilege', HINT = 'Call this as the table''s owner.';
    END IF;
    IF EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = relation AND tgname = 'angarium_watch' AND tgparentid <> 0) THEN
        RAISE EXCEPTION '% is watched as a partition', relation
            USING ERRCODE = 'wrong_object_type', HINT = 'Give the partitioned table.';
    END IF;
    PERFORM angarium_internal.allow_triggers_on_shards();
    RETURN known;
END
$$;

-- The name as it is stored, or else as it would be written in a query.
CREATE FUNCTION angarium_internal.find_column(relation regclass, given text) RETURNS pg_attribute
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known pg_attribute;
BEGIN
    SELECT * INTO known FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
      AND (attname::text IN (given, lower(btrim(given))) OR quote_ident(attname) = btrim(given))
    ORDER BY attname::text = given DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'column % of % does not exist', quote_nullable(left(given, 64)), relation
            USING ERRCODE = 'undefined_column',
                  HINT = 'Give each name as its own array element, in its letter case.';
    ELSIF known.attgenerated = 'v' THEN
        RAISE EXCEPTION 'column % is virtual, so a trigger cannot read it',
            quote_ident(known.attname)
            USING ERRCODE = 'feature_not_supported',
                  HINT = 'List the columns that it is made from.';
    END IF;
    RETURN known;
END
$$;

-- A column whose values are spelt alike under every session's settings.
CREATE FUNCTION angarium_internal.find_key_column(relation regclass, given text) RETURNS name
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known pg_attribute := angarium_internal.find_column(relation, given);
BEGIN
    -- A domain has its base type's category and output function.
    IF NOT (SELECT typcategory IN ('S', 'E')
              OR typoutput = ANY ('{int2out, int4out, int8out, numeric_out, uuid_out}'::regproc[])
            FROM pg_type WHERE oid = known.atttypid) THEN
        RAISE EXCEPTION 'column % has type %', quote_ident(known.attname), known.atttypid::regtype
            USING ERRCODE = 'datatype_mismatch',
                  HINT = 'For an owner or an order, give a column of text, integers or uuids.';
    END IF;
    RETURN known.attname;
END
$$;

CREATE FUNCTION angarium.unwatch(relation regclass) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known pg_class := angarium_internal.watchable(relation);
    own name;
    was_watched boolean;
BEGIN
    FOR own IN
        SELECT tgname FROM pg_trigger
        WHERE tgrelid = relation AND tgfoid = 'angarium_internal.on_watched_write'::regproc
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', own, relation);
    END LOOP;
    was_watched := FOUND;
    DELETE FROM angarium_internal.watched w
    WHERE w.table_name = known.relname
      AND w.schema_name = (SELECT nspname FROM pg_namespace WHERE oid = known.relnamespace);
    RETURN was_watched OR FOUND;
END
$$;
SELECT angarium_internal.describe('unwatch',
                                  'Stops a table''s events. Returns whether it was watched.');

CREATE FUNCTION angarium.watch(
    relation regclass, events text, columns text[], owner_column text DEFAULT NULL,
    ordering_column text DEFAULT NULL
) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known pg_class := angarium_internal.watchable(relation);
    owner name := angarium_internal.find_key_column(relation, owner_column);
    ordering name := angarium_internal.find_key_column(relation, ordering_column);
    sent name[];
    tracked name[];
BEGIN
    events := angarium_internal.parse_event_name(events);
    PERFORM angarium_internal.parse_event_name(events || '.created');
    IF coalesce(cardinality(columns), 0) = 0 THEN
        RAISE EXCEPTION 'columns must name at least one column'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'List what receivers may see, such as ''{id, total}''.';
    ELSIF known.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = relation) THEN
        RAISE EXCEPTION '% has child tables, whose writes would be missed', relation
            USING ERRCODE = 'feature_not_supported',
                  HINT = 'Use declarative partitioning, or watch each child.';
    END IF;
    sent := ARRAY(
        SELECT c.attname FROM unnest(columns) WITH ORDINALITY AS given (name, place),
            angarium_internal.find_column(relation, given.name) c
        GROUP BY 1 ORDER BY min(given.place));
    tracked := sent || ARRAY(SELECT DISTINCT n FROM unnest(ARRAY[owner, ordering]) n
                             WHERE n <> ALL (sent));

    -- A partition's own watch gives way to that of the whole table.
    PERFORM angarium.unwatch(part) FROM unnest(relation || ARRAY(
        SELECT t.relid FROM pg_partition_tree(watch.relation) t
        JOIN pg_trigger own ON own.tgrelid = t.relid
        WHERE t.level > 0 AND own.tgparentid = 0 AND own.tgname = 'angarium_watch')) part;
    PERFORM angarium_internal.create_watch_trigger(relation, events,
        coalesce(array_position(tracked, owner), 0), coalesce(array_position(tracked, ordering), 0),
        sent::text[]);
    PERFORM angarium_internal.create_columns_trigger(relation, tracked),
        angarium_internal.note_watched_names(relation);
    PERFORM angarium_internal.let_owners_add_partitions();
END
$$;
SELECT angarium_internal.describe('watch',
    'Dispatches <events>.created, .updated and .deleted, with the listed columns, '
    'for each write to a table.');
