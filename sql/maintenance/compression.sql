-- lz4 is several times faster than the default, but a server can be built without it.
DO $$
BEGIN
    ALTER TABLE angarium_internal.events ALTER payload SET COMPRESSION lz4;
    ALTER TABLE angarium_internal.attempts ALTER response_body SET COMPRESSION lz4;
    ALTER TABLE angarium_internal.inbox ALTER body SET COMPRESSION lz4, ALTER payload
        SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END
$$;
