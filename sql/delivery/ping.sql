-- It is made for each of the three types of payload, like dispatch.
DO $do$
DECLARE
    payload_type text;
BEGIN
    FOREACH payload_type IN ARRAY '{jsonb, json, text}'::text[] LOOP
        EXECUTE format($create$

CREATE FUNCTION angarium.ping(endpoint uuid, payload %s %s, force boolean DEFAULT true) RETURNS uuid
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE sql
RETURN angarium_internal.enqueue_for(
    endpoint, (angarium_internal.find_endpoint(endpoint)).owner, 'angarium.ping',
    coalesce(payload, '{}'), force IS NOT FALSE);

        -- Only one overload can have a default, or ping(endpoint) would be ambiguous.
        $create$, payload_type, CASE payload_type WHEN 'text' THEN $$DEFAULT '{}'$$ END);
    END LOOP;
END
$do$;
SELECT angarium_internal.describe('ping',
    'Sends angarium.ping to an endpoint, by default whatever its status. '
    'Returns the delivery''s id.');
