CREATE FUNCTION angarium.define_event(
    name text, description text DEFAULT NULL, wire_type text DEFAULT NULL, schema jsonb DEFAULT NULL
) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    name := angarium_internal.parse_event_name(name);
    IF wire_type IS NOT NULL THEN
        wire_type := angarium_internal.parse_event_name(wire_type);
    END IF;
    PERFORM angarium_internal.check_printable('JSON Schema', schema);
    PERFORM angarium_internal.check_schema(schema::text);
    INSERT INTO angarium_internal.event_types
    VALUES (name, description, wire_type, schema, angarium_internal.new_id(), clock_timestamp())
    ON CONFLICT ON CONSTRAINT event_types_pkey DO UPDATE
    SET description = excluded.description, wire_type = excluded.wire_type,
        schema = excluded.schema, revision = excluded.revision, updated_at = excluded.updated_at;
END
$$;
SELECT angarium_internal.describe('define_event',
                                  'Adds an event to the catalogue, or replaces its definition.');

CREATE FUNCTION angarium.undefine_event(name text) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM angarium_internal.event_types t
    WHERE t.name = angarium_internal.parse_event_name(undefine_event.name);
    RETURN FOUND;
END
$$;
SELECT angarium_internal.describe('undefine_event',
    'Removes an event from the catalogue. Returns whether it was there.');
