-- A random id that stands in the catalogs. A standby and pg_upgrade keep it, while a dump and
-- logical replication, which copy only rows, do not.
DO $$
BEGIN
    EXECUTE format(
        'CREATE FUNCTION angarium_internal.extension_id() RETURNS uuid IMMUTABLE RETURN %L::uuid',
        gen_random_uuid());
END
$$;
