CREATE FUNCTION angarium_internal.announce_endpoint(callback text,
    endpoint angarium_internal.endpoints, reason text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shown angarium.endpoints;
BEGIN
    SELECT * INTO shown FROM angarium.endpoints e
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    IF FOUND THEN
        PERFORM angarium_internal.announce(
            callback, shown.owner,
            to_jsonb(shown) || jsonb_strip_nulls(
                jsonb_build_object('endpoint_id', shown.id, 'reason', reason)));
    END IF;
END
$$;

-- The one place where a status changes. The caller has locked the endpoint's row.
-- The worker then holds or cancels what is queued, so no race with a dispatch can strand a
-- delivery.
CREATE FUNCTION angarium_internal.set_status(endpoint angarium_internal.endpoints, new_status text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    IF endpoint.status = new_status THEN
        RETURN;
    END IF;
    UPDATE angarium_internal.endpoints e
    SET status = new_status, status_changed_at = moment, updated_at = moment,
        left_unverified = new_status <> 'enabled' AND (e.status = 'unverified' OR e.left_unverified)
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    PERFORM angarium_internal.note_change(endpoint.id, endpoint.owner);

    IF new_status IN ('disabled', 'gone') THEN
        PERFORM angarium_internal.announce_endpoint(
            'endpoint_deactivated', endpoint, CASE new_status WHEN 'gone' THEN 'gone'
                ELSE 'consecutive_failures' END);
    ELSIF new_status = 'enabled' AND endpoint.status IN ('disabled', 'gone') THEN
        PERFORM angarium_internal.announce_endpoint('endpoint_recovered', endpoint, 'enabled');
    ELSIF new_status = 'enabled' AND endpoint.status = 'unverified' THEN
        PERFORM angarium_internal.announce_endpoint('endpoint_verified', endpoint, NULL);
    END IF;
END
$$;

CREATE FUNCTION angarium.pause_endpoint(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    PERFORM angarium_internal.set_status(angarium_internal.lock_endpoint(id), 'paused');
END
$$;
SELECT angarium_internal.describe('pause_endpoint',
    'Holds an endpoint''s queued deliveries, and queues no new ones.');

CREATE FUNCTION angarium.enable_endpoint(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
BEGIN
    UPDATE angarium_internal.endpoints e SET consecutive_failures = 0
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner) AND e.consecutive_failures > 0;
    PERFORM angarium_internal.set_status(endpoint, 'enabled');
END
$$;
SELECT angarium_internal.describe('enable_endpoint',
    'Enables an endpoint from any status, and clears its count of failures.');

CREATE FUNCTION angarium.verify_endpoint(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
BEGIN
    IF endpoint.status = 'unverified' THEN
        PERFORM angarium_internal.set_status(endpoint, 'enabled');
    END IF;
END
$$;
SELECT angarium_internal.describe('verify_endpoint',
                                  'Enables an unverified endpoint. Any other status stays.');

CREATE FUNCTION angarium.delete_endpoint(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
BEGIN
    DELETE FROM angarium_internal.endpoints e WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    PERFORM angarium_internal.note_change(endpoint.id, endpoint.owner);
END
$$;
SELECT angarium_internal.describe('delete_endpoint',
    'Deletes an endpoint with its secrets, and cancels what is queued. Its history stays.');

-- Applies a batch of the worker's results to their endpoint. Returns false, having done nothing,
-- if another transaction holds the row. `succeeded_at` is the URL of the last success, if there was
-- one.
CREATE FUNCTION angarium_internal.count_results(
    endpoint_id uuid, endpoint_owner text, succeeded_at text, failures integer, gone boolean,
    disable_after integer
) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = auto AS $$
DECLARE
    endpoint angarium_internal.endpoints;
    succeeded boolean := succeeded_at IS NOT NULL;
    has_recovered boolean;
BEGIN
    SELECT succeeded AND consecutive_failures > 0 AND status = 'enabled' INTO has_recovered
    FROM angarium_internal.endpoints WHERE (id, owner) = (endpoint_id, endpoint_owner)
    FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE angarium_internal.endpoints e
    SET consecutive_failures
        = least(CASE WHEN succeeded THEN 0 ELSE e.consecutive_failures END, 1 << 30) + failures
    WHERE (e.id, e.owner) = (endpoint_id, endpoint_owner)
    RETURNING e.* INTO endpoint;
    IF has_recovered THEN
        PERFORM angarium_internal.announce_endpoint('endpoint_recovered', endpoint, 'delivered');
    END IF;
    PERFORM angarium_internal.set_status(endpoint, CASE
        WHEN gone THEN 'gone'
        -- An answer from where it used to be says nothing of where it is now.
        WHEN endpoint.status = 'unverified' AND succeeded_at = endpoint.url THEN 'enabled'
        WHEN endpoint.status = 'enabled' AND endpoint.consecutive_failures >= disable_after
            THEN 'disabled'
        ELSE endpoint.status
    END);
    RETURN true;
END
$$;
