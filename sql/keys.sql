-- The key file: which of its keys are in use, and moving every secret to a new one.

CREATE FUNCTION angarium_internal.keys_in_file() RETURNS TABLE (key_id text, problem text)
LANGUAGE c AS 'MODULE_PATHNAME', 'keys_in_file_wrapper';

CREATE FUNCTION angarium_internal.add_key() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'add_key_wrapper';

-- Takes in the keys that came from a primary, and leaves a copy of this server's for its standbys.
CREATE FUNCTION angarium_internal.share_keys(forget_older boolean DEFAULT false) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'share_keys_wrapper';

-- A sealed value begins with its format's number and its key's id.
CREATE VIEW angarium_internal.keys_in_use AS
SELECT DISTINCT encode(substr(sealed, 2, 8), 'hex') AS key_id
FROM (SELECT unnest(ARRAY[sealed_secret, sealed_credentials, sealed_headers, sealed_certificate, sealed_oauth] || retired_secrets)
      FROM angarium_internal.endpoints) AS e (sealed)
WHERE sealed IS NOT NULL
UNION
SELECT encode(substr(sealed, 2, 8), 'hex')
FROM (SELECT unnest(ARRAY[sealed_secret, sealed_token] || retired_secrets) FROM angarium_internal.sources) AS s (sealed)
WHERE sealed IS NOT NULL;

-- Those of the keys that this server lacks, or NULL if it has them all.
CREATE FUNCTION angarium_internal.missing_keys(needed text[]) RETURNS text
LANGUAGE sql
RETURN nullif(array_to_string(ARRAY(SELECT unnest(needed) EXCEPT SELECT key_id FROM angarium_internal.keys_in_file()), ', '), '');

CREATE FUNCTION angarium_internal.reseal(row_id uuid, purpose text, sealed bytea) RETURNS bytea
LANGUAGE sql RETURN angarium_internal.seal(row_id, purpose, angarium_internal.unseal(row_id, purpose, sealed));

CREATE FUNCTION angarium_internal.reseal(row_id uuid, secrets bytea[]) RETURNS bytea[]
LANGUAGE sql RETURN ARRAY(SELECT angarium_internal.reseal(row_id, 'secret', sealed) FROM unnest(secrets) sealed);

CREATE FUNCTION angarium.rotate_key(generate boolean DEFAULT true) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    e angarium_internal.endpoints;
    s angarium_internal.sources;
BEGIN
    -- This fails on a standby, which must keep its primary's file.
    PERFORM pg_current_xact_id();
    IF generate THEN
        PERFORM angarium_internal.add_key();
    END IF;
    FOR e IN SELECT * FROM angarium_internal.endpoints ORDER BY id LOOP
        SELECT * INTO e FROM angarium_internal.endpoints WHERE id = e.id AND owner = e.owner FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        e.sealed_secret := angarium_internal.reseal(e.id, 'secret', e.sealed_secret);
        e.retired_secrets := angarium_internal.reseal(e.id, e.retired_secrets);
        e.sealed_credentials := angarium_internal.reseal(e.id, 'credentials', e.sealed_credentials);
        e.sealed_headers := angarium_internal.reseal(e.id, 'headers', e.sealed_headers);
        e.sealed_certificate := angarium_internal.reseal(e.id, 'certificate', e.sealed_certificate);
        e.sealed_oauth := angarium_internal.reseal(e.id, 'oauth', e.sealed_oauth);
        PERFORM angarium_internal.save_endpoint(e);
    END LOOP;
    FOR s IN SELECT * FROM angarium_internal.sources FOR UPDATE LOOP
        s.sealed_secret := angarium_internal.reseal(s.id, 'secret', s.sealed_secret);
        s.retired_secrets := angarium_internal.reseal(s.id, s.retired_secrets);
        s.sealed_token := angarium_internal.reseal(s.id, 'token', s.sealed_token);
        UPDATE angarium_internal.sources
        SET sealed_secret = s.sealed_secret, retired_secrets = s.retired_secrets, sealed_token = s.sealed_token,
            revision = angarium_internal.new_id()
        WHERE id = s.id;
    END LOOP;
    PERFORM angarium_internal.share_keys(forget_older => true);
    RETURN (SELECT key_id FROM angarium_internal.keys_in_file() LIMIT 1);
END
$$;
SELECT angarium_internal.describe('rotate_key',
    'Puts a new key first in the key file, and seals this database''s secrets under it. Returns the key''s id.');
