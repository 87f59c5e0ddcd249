-- One overload for each type of payload. An untyped literal or parameter resolves to text.
-- The function writes its tables directly, so it needs no SECURITY DEFINER and reads no search_path.
DO $do$
DECLARE
    payload_type text;
BEGIN
    FOREACH payload_type IN ARRAY '{jsonb, json, text}'::text[] LOOP
        EXECUTE format($create$

CREATE FUNCTION angarium.dispatch(
    event text,
    payload %s,
    owner anycompatible DEFAULT '(application)'::text,
    idempotency_key text DEFAULT NULL,
    deliver_at timestamptz DEFAULT NULL,
    ordering_key text DEFAULT NULL,
    endpoints uuid[] DEFAULT NULL
) RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'dispatch_wrapper';

        $create$, payload_type);
    END LOOP;
END
$do$;

SELECT angarium_internal.describe('dispatch',
    'Queues an event for the owner''s subscribed endpoints. Returns its id, or NULL if none subscribes.');
