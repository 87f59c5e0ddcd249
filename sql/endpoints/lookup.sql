CREATE FUNCTION angarium_internal.find_endpoint(endpoint_id uuid)
RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint angarium_internal.endpoints;
BEGIN
    SELECT * INTO endpoint FROM angarium_internal.endpoints WHERE id = endpoint_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'endpoint % does not exist', endpoint_id
            USING ERRCODE = 'no_data_found',
                  HINT = 'Look its id up in angarium.endpoints; it may have been deleted.';
    END IF;
    RETURN endpoint;
END
$$;

CREATE FUNCTION angarium_internal.lock_endpoint(endpoint_id uuid)
RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tenant text := (angarium_internal.find_endpoint(endpoint_id)).owner;
BEGIN
    PERFORM FROM angarium_internal.endpoints WHERE id = endpoint_id AND owner = tenant FOR UPDATE;
    RETURN angarium_internal.find_endpoint(endpoint_id);
END
$$;

-- Makes the worker read the endpoint again, and take back what it has claimed but not sent.
CREATE FUNCTION angarium_internal.note_change(endpoint uuid, endpoint_owner text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.endpoint_changes (endpoint_id, owner)
    VALUES (endpoint, endpoint_owner) ON CONFLICT DO NOTHING;
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;
