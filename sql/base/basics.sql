-- What the functions of every subject use.

-- Ids begin with their time. None that was made by this one is greater.
CREATE FUNCTION angarium_internal.last_id_at(at timestamptz) RETURNS uuid
STABLE STRICT LANGUAGE sql
RETURN rpad(lpad(to_hex(least(greatest(floor(extract(epoch FROM at) * 1000), 0),
                              2 ^ 48 - 1)::bigint), 12, '0'), 32, 'f')::uuid;

-- One of a fixed set of words, in any letter case.
CREATE FUNCTION angarium_internal.parse_choice(what text, given text, VARIADIC choices text[])
RETURNS text
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    choice text := lower(btrim(given, E' \t\r\n'));
BEGIN
    IF choice = ANY (choices) THEN
        RETURN choice;
    END IF;
    RAISE EXCEPTION 'invalid % %', what, quote_nullable(left(given, 64))
        USING ERRCODE = 'invalid_parameter_value',
              HINT = format('Use one of: %s.', array_to_string(choices, ', '));
END
$$;

-- jsonb writes every number out in full, so a few stored bytes can print as a gigabyte.
-- An argument passes this before anything prints it. Most then have a lower limit of their own.
CREATE FUNCTION angarium_internal.check_printable(what text, value jsonb) RETURNS void
IMMUTABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF angarium_internal.least_text_size(value) > 1 << 20 THEN
        RAISE EXCEPTION '% is larger than 1 MB as text', what
            USING ERRCODE = 'program_limit_exceeded',
                  HINT = 'Make it shorter. A number counts with all its digits.';
    END IF;
END
$$;
