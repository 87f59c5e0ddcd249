-- The keys that the stored secrets are sealed under.

CREATE VIEW angarium_internal.keys_in_use AS
SELECT DISTINCT angarium_internal.key_id_of(sealed) AS key_id
FROM (SELECT unnest(ARRAY[sealed_secret, sealed_credentials, sealed_headers, sealed_certificate,
                          sealed_oauth] || retired_secrets)
      FROM angarium_internal.endpoints) AS e (sealed)
WHERE sealed IS NOT NULL
UNION
SELECT angarium_internal.key_id_of(sealed)
FROM (SELECT unnest(ARRAY[sealed_secret, sealed_token] || retired_secrets)
      FROM angarium_internal.sources) AS s (sealed)
WHERE sealed IS NOT NULL;

-- Those of the keys that this server lacks, or NULL if it has them all.
CREATE FUNCTION angarium_internal.missing_keys(needed text[]) RETURNS text
LANGUAGE sql
RETURN nullif(array_to_string(ARRAY(SELECT unnest(needed) EXCEPT SELECT key_id
                                    FROM angarium_internal.keys_in_file()), ', '), '');
