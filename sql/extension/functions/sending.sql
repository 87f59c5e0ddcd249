-- One overload for each type of payload. An untyped literal or parameter resolves to text.
-- dispatch writes its tables directly, so it needs no SECURITY DEFINER and reads no search_path.
DO $do$
DECLARE
    payload_type text;
BEGIN
    FOREACH payload_type IN ARRAY '{jsonb, json, text}'::text[] LOOP
        EXECUTE format($create$

CREATE FUNCTION angarium.dispatch(
    event text,
    payload %1$s,
    owner anycompatible DEFAULT '(application)'::text,
    idempotency_key text DEFAULT NULL,
    deliver_at timestamptz DEFAULT NULL,
    ordering_key text DEFAULT NULL,
    endpoints uuid[] DEFAULT NULL
) RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'dispatch_wrapper';

CREATE FUNCTION angarium.send(
    url text,
    event text,
    payload %1$s,
    owner anycompatible DEFAULT '(application)'::text,
    custom_headers jsonb DEFAULT NULL,
    allow_private_network boolean DEFAULT false,
    allowed_networks text[] DEFAULT NULL,
    secret text DEFAULT NULL,
    signing jsonb DEFAULT NULL,
    envelope text DEFAULT NULL,
    retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL,
    OUT delivery_id uuid,
    OUT signing_secret text
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
LANGUAGE c AS 'MODULE_PATHNAME', 'send_wrapper';

        $create$, payload_type);
    END LOOP;
END
$do$;

SELECT angarium_internal.describe('dispatch',
    'Queues an event for the owner''s subscribed endpoints. Returns its id, '
    'or NULL if none subscribes.');
SELECT angarium_internal.describe('send',
    'Sends one event to a URL, with no endpoint to register. '
    'Returns the delivery''s id and the secret.');

CREATE FUNCTION angarium.preview(
    delivery uuid, at timestamptz DEFAULT NULL, OUT url text, OUT headers jsonb, OUT body text
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'preview_wrapper';
SELECT angarium_internal.describe('preview',
    'The signed request that a delivery would be sent as, without sending it.');
