CREATE FUNCTION angarium_internal.find_source(source_name text) RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources;
BEGIN
    SELECT * INTO source FROM angarium_internal.sources WHERE name = lower(btrim(source_name));
    IF NOT FOUND THEN
        RAISE EXCEPTION 'source % does not exist', quote_nullable(left(source_name, 255))
            USING ERRCODE = 'no_data_found', HINT = 'Look its name up in angarium.sources.';
    END IF;
    RETURN source;
END
$$;

CREATE FUNCTION angarium_internal.lock_source(source_name text) RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM angarium_internal.sources WHERE name = lower(btrim(source_name)) FOR UPDATE;
    RETURN angarium_internal.find_source(source_name);
END
$$;

-- Locks a source that is about to change, and has every session read it again.
CREATE FUNCTION angarium_internal.revise_source(source_name text) RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.lock_source(source_name);
BEGIN
    UPDATE angarium_internal.sources s SET revision = angarium_internal.new_id()
    WHERE s.id = source.id OR s.parent_id = source.id;
    RETURN source;
END
$$;

CREATE FUNCTION angarium.delete_source(name text) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.lock_source(name);
BEGIN
    IF EXISTS (SELECT FROM angarium_internal.sources s WHERE s.parent_id = source.id) THEN
        RAISE EXCEPTION 'source "%" has children', source.name
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Delete them first.';
    END IF;
    DELETE FROM angarium_internal.routes r WHERE r.source_id = source.id;
    DELETE FROM angarium_internal.sources s WHERE s.id = source.id;
END
$$;
SELECT angarium_internal.describe('delete_source',
    'Deletes a source with its secrets and routes. Its messages stay.');
