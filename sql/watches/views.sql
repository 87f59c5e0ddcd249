-- The watches that there are, as the catalogs have them. watch.sql explains the two triggers.

CREATE VIEW angarium_internal.watch_triggers AS
SELECT t.oid AS id, t.tgrelid::regclass AS relation, t.tgname AS name, t.tgenabled AS firing,
       arguments[1] AS events,
       substring(arguments[2] FROM '^-?[0-9]{1,4}$')::integer AS owner_place,
       substring(arguments[3] FROM '^-?[0-9]{1,4}$')::integer AS ordering_place,
       arguments[4:] AS keys, list.name AS list_name, list.tracked
FROM pg_depend d
JOIN pg_trigger t ON t.oid = d.objid AND t.tgparentid = 0 AND t.tgnargs > 0
-- Each argument ends in a zero byte.
CROSS JOIN LATERAL (
    SELECT ARRAY(SELECT convert_from(decode(argument[1], 'hex'), 'UTF8')
                 FROM regexp_matches(encode(t.tgargs, 'hex'), '((?:[^0].|0[^0])*)00', 'g') argument)
) AS parsed (arguments)
LEFT JOIN LATERAL (
    SELECT tgname, ARRAY(SELECT unnest(tgattr::smallint[])) FROM pg_trigger
    WHERE tgrelid = t.tgrelid AND tgfoid = t.tgfoid AND tgnargs = 0 LIMIT 1
) AS list (name, tracked) ON true
WHERE (d.refclassid, d.refobjid, d.classid)
    = ('pg_proc'::regclass, 'angarium_internal.on_watched_write'::regproc, 'pg_trigger'::regclass);

CREATE VIEW angarium.watches AS
SELECT relation, events, CASE WHEN tracked IS NOT NULL
    THEN names[:cardinality(keys)] END AS columns,
       names[owner_place] AS owner_column, names[ordering_place] AS ordering_column,
       CASE WHEN owner_place = -1 THEN 'its owner column was dropped, so it sends nothing'
            WHEN tracked IS NULL OR keys = '{}' THEN 'its columns were dropped, so it sends nothing'
            WHEN EXISTS (
                WITH RECURSIVE tree (id, firing) AS (
                    SELECT w.id, w.firing
                    UNION ALL SELECT t.oid, t.tgenabled FROM pg_trigger t
                        JOIN tree ON t.tgparentid = tree.id)
                SELECT FROM tree WHERE firing IN ('D', 'R')
            ) THEN 'its trigger is disabled'
            WHEN firing = 'O' AND EXISTS (SELECT FROM pg_subscription_rel
                                          WHERE srrelid = w.relation)
                THEN 'its trigger is no longer ENABLE ALWAYS, so it misses replicated changes'
            WHEN EXISTS (SELECT FROM pg_inherits i JOIN pg_class child ON child.oid = i.inhrelid
                         WHERE i.inhparent = w.relation AND NOT child.relispartition
                           AND child.oid NOT IN (SELECT relation
                                                 FROM angarium_internal.watch_triggers))
                THEN 'it has a child table whose writes are missed'
            WHEN ordering_place = -1 THEN 'its ordering column was dropped, so it sends in no order'
            WHEN replaced IS NOT NULL
                THEN format('column %I was replaced, and the new one is not watched', replaced)
       END AS problem
FROM angarium_internal.watch_triggers w,
LATERAL (SELECT ARRAY(SELECT (SELECT attname::text FROM pg_attribute
                              WHERE (attrelid, attnum) = (w.relation, number))
                      FROM unnest(w.tracked) number)) AS tracked_columns (names),
LATERAL (SELECT min(a.attname::text)
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
         JOIN angarium_internal.watched noted
             ON (noted.schema_name, noted.table_name) = (n.nspname, c.relname)
         JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname::text = ANY (noted.columns)
             AND a.attnum <> ALL (w.tracked)
         WHERE c.oid = w.relation) AS swapped (replaced)
UNION ALL
SELECT c.oid, min(w.events), NULL, NULL, NULL,
       'its triggers are gone, as when a copy of the table has taken its name'
FROM angarium_internal.watched w
JOIN pg_namespace n ON n.nspname = w.schema_name
JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, w.table_name) AND c.relkind IN ('r', 'p')
WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgnargs > 0
                    AND tgfoid = 'angarium_internal.on_watched_write'::regproc)
GROUP BY c.oid;
COMMENT ON VIEW angarium.watches IS 'The watched tables. '
    'problem is NULL unless a watch misses writes or sends them out of order.';

-- For one table, or for all.
CREATE FUNCTION angarium_internal.note_watched_names(only_for regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    INSERT INTO angarium_internal.watched
    SELECT n.nspname, c.relname, w.events,
           ARRAY(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = c.oid AND attnum = ANY (w.tracked) AND NOT attisdropped
                 ORDER BY attname)
    FROM angarium_internal.watch_triggers w JOIN pg_class c ON c.oid = w.relation
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relpersistence <> 't' AND (only_for IS NULL OR c.oid = only_for)
    EXCEPT TABLE angarium_internal.watched;
END
$$;
