CREATE FUNCTION angarium_internal.sign_request(scheme text, options text, secret text, url text, headers text, body bytea)
RETURNS TABLE (signed_url text, name text, value text)
LANGUAGE c AS 'MODULE_PATHNAME', 'sign_request_wrapper';

CREATE FUNCTION angarium.signed_request(source text, INOUT body bytea, INOUT headers jsonb DEFAULT '{}',
    INOUT url text DEFAULT NULL)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium_internal.sources := angarium_internal.in_effect(angarium_internal.find_source(source));
BEGIN
    IF coalesce(known.verify, 'function') = 'function' THEN
        RAISE EXCEPTION 'source "%" has no built-in verifier to sign for', known.name
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Build the headers that your verifier expects yourself.';
    END IF;
    PERFORM angarium_internal.check_printable('headers', headers);
    body := coalesce(body, '');
    headers := angarium_internal.normalize_headers(headers::text)::jsonb;
    SELECT headers || jsonb_object_agg(s.name, s.value), min(s.signed_url) INTO headers, url
    FROM angarium_internal.sign_request(known.verify, known.options::text,
        angarium_internal.unseal(known.parent_id, 'secret', known.sealed_secret), url, headers::text, body) s;
END
$$;
SELECT angarium_internal.describe('signed_request', 'Signs a request as the source''s sender would, for your tests.');
