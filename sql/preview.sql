CREATE FUNCTION angarium_internal.signed_headers(endpoint uuid, id uuid, body text, hooked text, at timestamptz)
RETURNS TABLE (name text, value text)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'signed_headers_wrapper';

CREATE FUNCTION angarium.preview(
    delivery uuid, at timestamptz DEFAULT NULL, OUT url text, OUT headers jsonb, OUT body text
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium.deliveries := angarium_internal.find_delivery(delivery);
    endpoint angarium_internal.endpoints := angarium_internal.find_endpoint(known.endpoint_id);
    moment timestamptz := coalesce(at, clock_timestamp());
    answer angarium_internal.hook_answer := angarium_internal.ask_hooks(endpoint, known, moment);
BEGIN
    IF answer.error IS NOT NULL THEN
        RAISE EXCEPTION '%', answer.error
            USING ERRCODE = 'external_routine_exception', HINT = 'An attempt at this delivery would fail in the same way.';
    END IF;
    url := endpoint.url;
    body := angarium_internal.request_body(endpoint, known.id, known.event_id);
    SELECT jsonb_object_agg(h.name, h.value) || jsonb_build_object('content-length', octet_length(body)::text) INTO headers
    FROM angarium_internal.signed_headers(endpoint.id, known.id, body, coalesce(answer.headers, '{}')::text,
        moment) h;
END
$$;
SELECT angarium_internal.describe('preview', 'The signed request that a delivery would be sent as, without sending it.');
