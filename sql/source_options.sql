-- What a source's options mean, and checking them when they are declared.

CREATE FUNCTION angarium_internal.check_verifier(scheme text, options text, secret text) RETURNS void
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'check_verifier_wrapper';

CREATE FUNCTION angarium_internal.preset_options(verify text) RETURNS jsonb
IMMUTABLE LANGUAGE sql
RETURN CASE verify
    WHEN 'standard_webhooks' THEN '{"key": ["$.type", "$.event"], "id": ["webhook-id", "svix-id"]}'::jsonb
    WHEN 'stripe' THEN '{"key": "$.type", "id": "$.id", "body": "json"}'
    WHEN 'github' THEN '{"header": "X-Hub-Signature-256", "prefix": "sha256=",
                         "key": "X-GitHub-Event", "id": "X-GitHub-Delivery", "json_field": "payload"}'
    WHEN 'slack' THEN '{"header": "X-Slack-Signature", "prefix": "v0=", "timestamp_header": "X-Slack-Request-Timestamp",
                        "template": "v0:{timestamp}:{body}", "unit": "seconds",
                        "key": ["$.event.type", "$.type", "$.command"], "id": "$.event_id", "json_field": "payload"}'
    WHEN 'shopify' THEN '{"header": "X-Shopify-Hmac-SHA256", "encoding": "base64",
                          "key": "X-Shopify-Topic", "id": "X-Shopify-Webhook-Id", "body": "json"}'
    -- MessageSid is no id: all the status callbacks of a message share it.
    WHEN 'twilio' THEN '{"key": ["$.MessageStatus", "$.CallStatus", "$.SmsStatus"], "id": "I-Twilio-Idempotency-Token"}'
    ELSE '{}'
END;

-- A source as it works: over its parent's declarations and its preset's. The id that its secrets
-- are sealed under is left in parent_id.
CREATE FUNCTION angarium_internal.in_effect(source angarium_internal.sources) RETURNS angarium_internal.sources
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent angarium_internal.sources;
BEGIN
    IF source.parent_id IS NOT NULL THEN
        SELECT * INTO parent FROM angarium_internal.sources WHERE id = source.parent_id;
        source.options := parent.options || source.options;
        source.functions := parent.functions || source.functions;
    END IF;
    IF source.verify IS NULL AND parent.id IS NOT NULL THEN
        SELECT parent.verify, parent.sealed_secret, parent.retired_secrets, parent.retired_until
        INTO source.verify, source.sealed_secret, source.retired_secrets, source.retired_until;
    ELSE
        source.parent_id := source.id;
    END IF;
    source.options := angarium_internal.preset_options(source.verify) || source.options;
    RETURN source;
END
$$;

CREATE FUNCTION angarium_internal.effective_source(source_id uuid) RETURNS angarium_internal.sources
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources;
BEGIN
    SELECT * INTO source FROM angarium_internal.sources WHERE id = source_id;
    RETURN angarium_internal.in_effect(source);
END
$$;

CREATE FUNCTION angarium_internal.check_selectors(selectors text[]) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_selectors_wrapper';

-- Looks a function up as the caller's sessions would.
CREATE FUNCTION angarium_internal.find_function(name text) RETURNS regproc
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known regproc;
BEGIN
    PERFORM set_config('search_path', s.reset_val, true) FROM pg_settings s WHERE s.name = 'search_path';
    known := pg_catalog.to_regproc(name);
    IF known IS NULL THEN
        RAISE EXCEPTION 'function % does not exist, or is overloaded', name
            USING ERRCODE = 'undefined_function', HINT = 'Create it first, and name it with its schema.';
    END IF;
    RETURN known;
END
$$;

CREATE FUNCTION angarium_internal.is_response_headers(headers jsonb) RETURNS boolean
IMMUTABLE LANGUAGE sql
RETURN jsonb_typeof(headers) = 'object' AND NOT jsonb_path_exists(headers,
    E'$.keyvalue() ? (!(@.key like_regex "^[A-Za-z0-9_-]+$") || @.value.type() != "string" || @.value like_regex "[\\r\\n]")',
    silent => true);

-- The source with these options added to its own. A JSON null removes one.
CREATE FUNCTION angarium_internal.apply_options(source angarium_internal.sources, options jsonb)
RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    option text;
    value jsonb;
    word text;
    is_fit boolean;
BEGIN
    IF jsonb_typeof(options) <> 'object' OR angarium_internal.least_text_size(options) > 65536 THEN
        RAISE EXCEPTION 'options is not a JSON object of at most 64 kB'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give it as ''{"key": "$.type"}''.';
    END IF;
    FOR option, value IN SELECT * FROM jsonb_each(options) LOOP
        option := angarium_internal.parse_choice('source option', option,
            'key', 'id', 'body', 'json_field', 'parser', 'unparseable_status', 'mode', 'otherwise', 'retry_schedule',
            'response', 'header', 'timestamp_header', 'template', 'digest', 'encoding', 'prefix', 'unit',
            'tolerance', 'username', 'realm', 'verifier', 'challenge_required', 'unauthorized_headers',
            'challenge_param', 'challenge_token_param', 'challenge_token', 'challenge', 'challenge_if');
        word := value #>> '{}';
        source.options := source.options - option;
        source.functions := source.functions - option;
        IF option = 'challenge_token' THEN
            source.sealed_token := angarium_internal.seal(source.id, 'token', nullif(btrim(word), ''));
            CONTINUE;
        END IF;
        CONTINUE WHEN word IS NULL;

        is_fit := true;
        CASE option
        WHEN 'verifier', 'parser', 'challenge', 'challenge_if', 'challenge_required' THEN
            source.functions := source.functions || jsonb_build_object(option, angarium_internal.make_handler(
                angarium_internal.find_function(word), 'angarium.request',
                CASE option WHEN 'verifier' THEN 'void' WHEN 'parser' THEN 'jsonb' WHEN 'challenge' THEN 'text'
                    ELSE 'boolean' END::regtype));
        WHEN 'key', 'id' THEN
            IF jsonb_path_exists(value, '$[*] ? (@.type() != "string" || !(@ like_regex "^ *([$]|header:)|-" flag "i"))') THEN
                RAISE EXCEPTION 'invalid source option: % could be a field or a header', option
                    USING ERRCODE = 'invalid_parameter_value',
                          HINT = 'Write a field as ''$.type'', and a header as ''X-Type'' or ''header:Type''.';
            END IF;
            BEGIN
                PERFORM angarium_internal.check_selectors(ARRAY(SELECT jsonb_array_elements_text('[]' || value)));
            EXCEPTION WHEN syntax_error OR undefined_object THEN
                is_fit := false;
            END;
        WHEN 'body' THEN value := to_jsonb(angarium_internal.parse_choice(option, word, 'auto', 'json', 'form'));
        WHEN 'mode' THEN value := to_jsonb(angarium_internal.parse_choice(option, word, 'async', 'sync'));
        WHEN 'otherwise' THEN value := to_jsonb(angarium_internal.parse_choice(option, word, 'ack', 'fail'));
        WHEN 'retry_schedule' THEN PERFORM angarium_internal.parse_retry_schedule(word);
        WHEN 'unparseable_status' THEN is_fit := word ~ '^[2-5][0-9][0-9]$';
        WHEN 'realm' THEN is_fit := word !~ E'["\\\\[:cntrl:]]';
        WHEN 'unauthorized_headers' THEN is_fit := angarium_internal.is_response_headers(value);
        WHEN 'response' THEN
            is_fit := CASE WHEN jsonb_typeof(value) = 'object' THEN
                value - '{status, headers, body}'::text[] = '{}' AND coalesce(value ->> 'status', '200') ~ '^[2-5][0-9][0-9]$'
                AND angarium_internal.is_response_headers(coalesce(value -> 'headers', '{}')) END;
        ELSE NULL;
        END CASE;
        IF is_fit IS NOT TRUE THEN
            RAISE EXCEPTION 'invalid source option: % is malformed', option
                USING ERRCODE = 'invalid_parameter_value',
                      HINT = 'See the manual''s page on receiving for each option''s form.';
        END IF;
        source.options := source.options || jsonb_build_object(option, value);
    END LOOP;
    source.updated_at := clock_timestamp();
    RETURN source;
END
$$;

-- Checks that the declarations make a whole, and that a new secret suits them.
CREATE FUNCTION angarium_internal.check_source(declared angarium_internal.sources, secret text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.in_effect(declared);
    flaw text := CASE
        WHEN source.verify IS NULL AND NOT source.options ?| '{challenge, challenge_param}'
            THEN 'has neither verify nor a challenge'
        WHEN declared.verify IS NULL AND secret IS NOT NULL THEN 'has a secret but no verify of its own'
        WHEN source.verify = 'function' AND NOT source.functions ? 'verifier'
            THEN 'verifies by function but has no verifier option'
        WHEN source.verify <> 'function' AND declared.functions ? 'verifier'
            THEN 'has a verifier option but does not verify by function'
        WHEN source.verify <> 'function' AND source.sealed_secret IS NULL THEN 'has no secret'
        WHEN declared.options ? 'challenge_token_param' <> (declared.sealed_token IS NOT NULL)
            THEN 'needs both challenge_token_param and challenge_token, or neither'
    END;
BEGIN
    IF flaw IS NOT NULL THEN
        RAISE EXCEPTION 'source "%" %', source.name, flaw
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'For example: angarium.create_source(''stripe'', ''stripe'', ''whsec_...'').';
    ELSIF NOT source.options ? 'key'
        AND EXISTS (SELECT FROM angarium_internal.routes r WHERE r.source_id = source.id AND (r.key <> '*' OR r.by_convention)) THEN
        RAISE EXCEPTION 'source "%" has routes by key, but does not say where its key is', source.name
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Set its option key to a JSON path or a header, or route ''*''.';
    ELSIF source.verify <> 'function' THEN
        PERFORM angarium_internal.check_verifier(source.verify, source.options::text, secret);
    END IF;
END
$$;
