CREATE FUNCTION angarium_internal.find_source(source_name text) RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources;
BEGIN
    SELECT * INTO source FROM angarium_internal.sources WHERE name = lower(btrim(source_name));
    IF NOT FOUND THEN
        RAISE EXCEPTION 'source % does not exist', quote_nullable(left(source_name, 255))
            USING ERRCODE = 'no_data_found', HINT = 'Look its name up in angarium.sources.';
    END IF;
    RETURN source;
END
$$;

CREATE FUNCTION angarium_internal.lock_source(source_name text) RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM angarium_internal.sources WHERE name = lower(btrim(source_name)) FOR UPDATE;
    RETURN angarium_internal.find_source(source_name);
END
$$;

-- Locks a source that is about to change.
CREATE FUNCTION angarium_internal.revise_source(source_name text) RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.lock_source(source_name);
BEGIN
    UPDATE angarium_internal.sources s SET revision = angarium_internal.new_id() WHERE s.id = source.id OR s.parent_id = source.id;
    RETURN source;
END
$$;

CREATE FUNCTION angarium.create_source(
    name text,
    verify text DEFAULT NULL,
    secret text DEFAULT NULL,
    owner anycompatible DEFAULT '(application)'::text,
    options jsonb DEFAULT '{}',
    parent text DEFAULT NULL
) RETURNS uuid
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    source angarium_internal.sources;
    above angarium_internal.sources;
BEGIN
    SELECT angarium_internal.new_id(), lower(btrim(name)), angarium_internal.parse_owner(owner), '{}', '{}', '{}', '{}'
    INTO source.id, source.name, source.owner, source.options, source.functions, source.retired_secrets, source.retired_until;
    IF source.name ~ '^[a-z0-9][a-z0-9_.-]{0,254}$' IS NOT TRUE THEN
        RAISE EXCEPTION 'invalid source name %', quote_nullable(left(name, 64))
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Use up to 255 letters, digits, dots, hyphens and underscores.';
    END IF;
    IF source.owner ~ '^[[:space:]]*[{][[:space:]]*"' THEN
        RAISE EXCEPTION 'owner looks like the source''s options'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Pass them by name: options => ''{...}''.';
    END IF;
    IF parent IS NOT NULL THEN
        above := angarium_internal.lock_source(parent);
        IF above.parent_id IS NOT NULL OR source.owner NOT IN (above.owner, '(application)') THEN
            RAISE EXCEPTION 'source "%" cannot be this source''s parent', above.name
                USING ERRCODE = 'invalid_parameter_value',
                      HINT = 'A child has its parent''s owner, and no children of its own.';
        END IF;
        SELECT above.id, above.owner INTO source.parent_id, source.owner;
    END IF;
    IF verify IS NOT NULL THEN
        source.verify := angarium_internal.parse_choice('verify', verify,
            'standard_webhooks', 'stripe', 'github', 'slack', 'shopify', 'twilio', 'hmac', 'basic_auth', 'function');
    END IF;
    IF secret IS NOT NULL THEN
        source.sealed_secret := angarium_internal.seal(source.id, 'secret', angarium_internal.parse_secret(secret, NULL));
    END IF;
    source := angarium_internal.apply_options(source, options);
    source.revision := angarium_internal.new_id();
    source.created_at := source.updated_at;
    PERFORM angarium_internal.check_source(source, secret);

    PERFORM angarium_internal.take_id_if_new();
    INSERT INTO angarium_internal.sources SELECT (source).* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'source "%" already exists', source.name
            USING ERRCODE = 'duplicate_object',
                  HINT = 'Names are shared by all owners. Choose another, or call angarium.update_source.';
    END IF;
    RETURN source.id;
END
$$;
SELECT angarium_internal.describe('create_source', 'Registers a sender of inbound webhooks, and how to verify it.');

CREATE FUNCTION angarium.update_source(name text, options jsonb) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.apply_options(angarium_internal.revise_source(name), options);
BEGIN
    UPDATE angarium_internal.sources s
    SET options = source.options, functions = source.functions, sealed_token = source.sealed_token,
        updated_at = source.updated_at
    WHERE s.id = source.id;
    PERFORM angarium_internal.check_source(s, NULL) FROM angarium_internal.sources s WHERE source.id IN (s.id, s.parent_id);
END
$$;
SELECT angarium_internal.describe('update_source', 'Changes the options that are given. A JSON null removes one.');

CREATE FUNCTION angarium.rotate_source_secret(name text, secret text, grace interval DEFAULT NULL) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.revise_source(name);
BEGIN
    secret := angarium_internal.parse_secret(coalesce(secret, ''), NULL);
    PERFORM angarium_internal.check_source(source, secret);
    UPDATE angarium_internal.sources s
    SET sealed_secret = angarium_internal.seal(s.id, 'secret', secret), updated_at = clock_timestamp(),
        (retired_secrets, retired_until) =
            (SELECT * FROM angarium_internal.retire(s.sealed_secret, s.retired_secrets, s.retired_until, grace))
    WHERE s.id = source.id;
END
$$;
SELECT angarium_internal.describe('rotate_source_secret',
    'Gives a source a new secret. The old one also verifies until the grace window ends.');

CREATE FUNCTION angarium.delete_source(name text) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.lock_source(name);
BEGIN
    IF EXISTS (SELECT FROM angarium_internal.sources s WHERE s.parent_id = source.id) THEN
        RAISE EXCEPTION 'source "%" has children', source.name
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Delete them first.';
    END IF;
    DELETE FROM angarium_internal.routes r WHERE r.source_id = source.id;
    DELETE FROM angarium_internal.sources s WHERE s.id = source.id;
END
$$;
SELECT angarium_internal.describe('delete_source', 'Deletes a source with its secrets and routes. Its messages stay.');
