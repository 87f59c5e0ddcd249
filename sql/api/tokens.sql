-- With create_unverified, a token has the action verify only if it was given it by name.
CREATE VIEW angarium.tokens AS
SELECT id, owner, name, owners,
       CASE WHEN create_unverified AND may_vouch IS NOT TRUE THEN array_remove(actions, 'verify')
           ELSE actions END AS actions,
       attributes, create_unverified, created_at, expires_at
FROM angarium_internal.tokens
WHERE expires_at > statement_timestamp();
COMMENT ON VIEW angarium.tokens IS 'The tokens that are valid, and what each may do. '
                                   'The tokens themselves are not kept.';

-- A token has 256 random bits, so a fast hash is enough. It may come as a whole Authorization
-- header.
CREATE FUNCTION angarium_internal.hash_token(token text) RETURNS bytea
STABLE STRICT LANGUAGE sql
RETURN sha256(convert_to(regexp_replace(btrim(token, E' \t\r\n' || chr(65279)),
                                        '^bearer[[:space:]]+', '', 'i'), 'UTF8'));

-- The valid token, if there is one.
CREATE FUNCTION angarium_internal.find_token(token text) RETURNS angarium_internal.tokens
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known angarium_internal.tokens;
BEGIN
    SELECT * INTO known FROM angarium_internal.tokens t
    WHERE t.hash = angarium_internal.hash_token(token) AND t.expires_at > clock_timestamp();
    IF known.create_unverified AND known.may_vouch IS NOT TRUE THEN
        known.actions := array_remove(known.actions, 'verify');
    END IF;
    RETURN known;
END
$$;

-- The actions that are allowed. Those on one endpoint or delivery follow update, unless they are
-- named.
CREATE FUNCTION angarium_internal.parse_actions(given jsonb) RETURNS text[]
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    basic text[] := '{index, show, create, update, destroy}';
    known text[] := basic || '{rotate_secret, pause, enable, verify, ping, redeliver, replay}';
BEGIN
    IF jsonb_typeof(given) <> 'object' OR given @? 'strict $.* ? (@.type() != "boolean")' THEN
        RAISE EXCEPTION 'actions must be a JSON object of true and false'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give one such as ''{"update": false, "ping": true}''.';
    END IF;
    SELECT jsonb_object_agg(angarium_internal.parse_choice('action', key, VARIADIC known), value)
    INTO given
    FROM jsonb_each(given);
    RETURN ARRAY(
        SELECT action FROM unnest(known) action
        WHERE coalesce(given -> action, CASE WHEN action <> ALL (basic)
                       THEN given -> 'update' END, 'true')::boolean);
END
$$;

CREATE FUNCTION angarium.create_token(
    owner anycompatible,
    expires_in interval DEFAULT '1 hour',
    name text DEFAULT NULL,
    owners text[] DEFAULT NULL,
    actions jsonb DEFAULT NULL,
    create_unverified boolean DEFAULT false,
    permit_allow_private_network boolean DEFAULT false,
    permit_allowed_networks boolean DEFAULT false,
    permit_filter boolean DEFAULT false,
    permit_rate_limit boolean DEFAULT false
) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    tenant text := angarium_internal.parse_owner(owner);
    token text := 'whtk_' || encode(
        decode(substr(angarium_internal.generate_secret(), 7), 'base64'), 'hex');
BEGIN
    IF (expires_in > '0' AND expires_in <= '100 years') IS NOT TRUE THEN
        RAISE EXCEPTION 'expires_in must be more than 0 and at most 100 years'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give an interval, such as ''1 hour''.';
    ELSIF length(name) > 255 OR cardinality(owners) > 1000 THEN
        RAISE EXCEPTION 'a token can have a name of 255 characters and 1000 owners at most'
            USING ERRCODE = 'program_limit_exceeded',
                  HINT = 'Use a shorter name, or several tokens.';
    ELSIF permit_allow_private_network AND NOT angarium_internal.may_open_private_network() THEN
        RAISE EXCEPTION 'permission denied to let a token open the private network'
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'permit_allow_private_network needs the admin level.';
    END IF;
    INSERT INTO angarium_internal.tokens (id, created_at, expires_at, create_unverified, hash,
                                          owner, name, owners, actions, attributes, may_vouch)
    VALUES (angarium_internal.new_id(), clock_timestamp(), clock_timestamp() + expires_in,
            create_unverified IS TRUE,
            angarium_internal.hash_token(token), tenant, name,
            ARRAY(SELECT tenant UNION SELECT angarium_internal.parse_owner(other)
                  FROM unnest(owners) other),
            angarium_internal.parse_actions(actions),
            array_remove(ARRAY[CASE WHEN permit_allow_private_network
                               THEN 'allow_private_network' END,
                               CASE WHEN permit_allowed_networks THEN 'allowed_networks' END,
                               CASE WHEN permit_filter THEN 'filter' END,
                               CASE WHEN permit_rate_limit THEN 'rate_limit' END], NULL),
            actions @? '$.keyvalue() ? (@.key like_regex "^[[:space:]]*verify[[:space:]]*$" flag '
                       '"i" && @.value == true)');
    -- Each new token clears a few expired ones. Under one snapshot, two that did so could conflict.
    IF current_setting('transaction_isolation') = 'read committed' THEN
        DELETE FROM angarium_internal.tokens WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM angarium_internal.tokens WHERE expires_at < now()
            ORDER BY expires_at LIMIT 10 FOR UPDATE SKIP LOCKED));
    END IF;
    RETURN token;
END
$$;
SELECT angarium_internal.describe('create_token',
    'Makes a bearer token for the JSON API and the portal. Only its hash is stored.');

CREATE FUNCTION angarium.revoke_token(token text) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM angarium_internal.tokens t WHERE t.hash = angarium_internal.hash_token(token);
    -- A pasted id, or one that a driver sends untyped, arrives as text.
    IF NOT FOUND THEN
        DELETE FROM angarium_internal.tokens t WHERE t.id::text = lower(btrim(token, E' \t\r\n'));
    END IF;
    RETURN FOUND;
END
$$;

CREATE FUNCTION angarium.revoke_token(id uuid) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM angarium_internal.tokens t WHERE t.id = revoke_token.id;
    RETURN FOUND;
END
$$;
SELECT angarium_internal.describe('revoke_token',
    'Ends a token, given itself or its id in angarium.tokens. Returns whether there was one.');
