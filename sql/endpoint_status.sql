-- The one place where a status changes. The caller has locked the endpoint's row.
CREATE FUNCTION angarium_internal.set_status(endpoint angarium_internal.endpoints, new_status text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF endpoint.status = new_status THEN
        RETURN;
    END IF;
    UPDATE angarium_internal.endpoints e
    SET status = new_status, status_changed_at = clock_timestamp(), updated_at = clock_timestamp()
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
END
$$;

-- Applies a batch of the worker's results to their endpoint. Returns false, having done nothing,
-- if another transaction holds the row.
CREATE FUNCTION angarium_internal.count_results(
    endpoint_id uuid, endpoint_owner text, succeeded boolean, failures integer, gone boolean, disable_after integer
) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint angarium_internal.endpoints;
BEGIN
    UPDATE angarium_internal.endpoints e
    SET consecutive_failures = least(CASE WHEN succeeded THEN 0 ELSE e.consecutive_failures END, 1 << 30) + failures
    WHERE e.owner = endpoint_owner AND e.id = (
        SELECT id FROM angarium_internal.endpoints
        WHERE (id, owner) = (endpoint_id, endpoint_owner) FOR UPDATE SKIP LOCKED)
    RETURNING e.* INTO endpoint;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM angarium_internal.set_status(endpoint, CASE
        WHEN gone THEN 'gone'
        WHEN endpoint.status = 'unverified' AND succeeded THEN 'enabled'
        WHEN endpoint.status = 'enabled' AND endpoint.consecutive_failures >= disable_after THEN 'disabled'
        ELSE endpoint.status
    END);
    RETURN true;
END
$$;
