-- Parsing a verified request, and storing it once.

CREATE FUNCTION angarium_internal.parse_body(body bytea, content_type text, format text, json_field text)
RETURNS TABLE (parsed text, error text)
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_body_wrapper';

-- The message with its payload, key and id. If it has none, its state and error say why.
CREATE FUNCTION angarium_internal.parsed(source angarium_internal.sources, message angarium_internal.inbox)
RETURNS angarium_internal.inbox
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF source.functions ? 'parser' THEN
        SELECT * INTO message.payload, message.error
        FROM angarium_internal.ask(source, 'parser', angarium_internal.as_request(message));
    ELSE
        BEGIN
            SELECT p.parsed::jsonb, p.error INTO message.payload, message.error FROM angarium_internal.parse_body(
                message.body, message.headers ->> 'content-type', source.options ->> 'body', source.options ->> 'json_field') p;
        EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
            message.error := 'the body is not valid JSON: ' || left(SQLERRM, 200);
        END;
    END IF;
    IF message.payload IS NULL THEN
        SELECT 'unparseable', coalesce(message.error, 'the parser returned NULL') INTO message.state, message.error;
    END IF;
    message.key := left(angarium_internal.select_value(source.options -> 'key', message.payload, message.headers), 256);
    message.message_id := angarium_internal.select_value(source.options -> 'id', message.payload, message.headers);
    IF length(message.message_id) > 255 THEN
        message.message_id := encode(sha256(convert_to(message.message_id, 'UTF8')), 'hex');
    END IF;
    RETURN message;
END
$$;

-- The same bytes will never parse, unless the parser asked for more time or ran out of it.
CREATE FUNCTION angarium_internal.unparsed(error text) RETURNS angarium_internal.handling
IMMUTABLE LANGUAGE sql
RETURN CASE WHEN (angarium_internal.read_signal(error)).state = 'deferred' THEN angarium_internal.read_signal(error)
            WHEN error LIKE '% failed: timed out after %' THEN ('deferred', error, NULL, NULL)::angarium_internal.handling
            ELSE ('unparseable', error, NULL, NULL)::angarium_internal.handling END;

-- The message as it may be stored. A user's verifier may take the secret itself as a token.
CREATE FUNCTION angarium_internal.without_credentials(source angarium_internal.sources, message angarium_internal.inbox)
RETURNS angarium_internal.inbox
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret text;
BEGIN
    message.headers := message.headers - '{authorization, proxy-authorization, cookie}'::text[];
    message.url := regexp_replace(message.url, '^([^/?]*//)[^/?]*@', '\1');
    IF source.verify = 'function' AND source.sealed_secret IS NOT NULL THEN
        FOREACH secret IN ARRAY angarium_internal.valid_secrets(source) LOOP
            message.url := replace(message.url, secret, '(secret)');
            SELECT coalesce(jsonb_object_agg(h.key, replace(h.value, secret, '(secret)')), '{}') INTO message.headers
            FROM jsonb_each_text(message.headers) h;
        END LOOP;
    END IF;
    RETURN message;
END
$$;

-- Stores a message, and returns its id. Returns NULL for a repeat that needs no handling. Of two
-- copies that arrive at once, the second waits here until the first has committed.
CREATE FUNCTION angarium_internal.store(message angarium_internal.inbox) RETURNS uuid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored uuid;
BEGIN
    INSERT INTO angarium_internal.inbox SELECT (message).* ON CONFLICT DO NOTHING RETURNING id INTO stored;
    IF NOT FOUND THEN
        UPDATE angarium_internal.inbox i
        SET state = message.state, error = message.error, key = message.key, url = message.url,
            headers = message.headers, body = message.body, payload = message.payload
        WHERE (i.source_id, i.message_id, i.owner) = (message.source_id, message.message_id, message.owner)
          AND i.state IN ('failed', 'deferred', 'declined', 'unparseable')
        RETURNING i.id INTO stored;
    END IF;
    -- An acknowledgement tells the sender to forget the message.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN stored;
END
$$;
