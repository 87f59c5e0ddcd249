-- What the functions of every subject use.

-- Ids begin with their time. None that was made by this one is greater.
CREATE FUNCTION angarium_internal.last_id_at(at timestamptz) RETURNS uuid
STABLE STRICT LANGUAGE sql
RETURN rpad(lpad(to_hex(least(greatest(floor(extract(epoch FROM at) * 1000), 0), 2 ^ 48 - 1)::bigint), 12, '0'), 32, 'f')::uuid;

-- A delivery's place in its line, without the head start that it has while it is claimed.
CREATE FUNCTION angarium_internal.own_ordinal(ordinal bigint) RETURNS bigint
IMMUTABLE LANGUAGE sql RETURN CASE WHEN ordinal < 0 THEN ordinal + (1::bigint << 62) ELSE ordinal END;

CREATE FUNCTION angarium_internal.parse_owner(owner anyelement) RETURNS text
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_owner_wrapper';

CREATE FUNCTION angarium_internal.wake_worker(duty text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'wake_worker_wrapper';

CREATE FUNCTION angarium_internal.is_mine(endpoint_id uuid) RETURNS boolean
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'is_mine_wrapper';

CREATE FUNCTION angarium_internal.seal(row_id uuid, purpose text, plain text) RETURNS bytea
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'seal_wrapper';

CREATE FUNCTION angarium_internal.unseal(row_id uuid, purpose text, sealed bytea) RETURNS text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'unseal_wrapper';

-- One of a fixed set of words, in any letter case.
CREATE FUNCTION angarium_internal.parse_choice(what text, given text, VARIADIC choices text[]) RETURNS text
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    choice text := lower(btrim(given, E' \t\r\n'));
BEGIN
    IF choice = ANY (choices) THEN
        RETURN choice;
    END IF;
    RAISE EXCEPTION 'invalid % %', what, quote_nullable(left(given, 64))
        USING ERRCODE = 'invalid_parameter_value', HINT = format('Use one of: %s.', array_to_string(choices, ', '));
END
$$;

-- Comments on every overload of a public function.
CREATE FUNCTION angarium_internal.describe(function_name name, comment text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    overload regprocedure;
BEGIN
    FOR overload IN SELECT oid FROM pg_proc WHERE pronamespace = 'angarium'::regnamespace AND proname = function_name LOOP
        EXECUTE format('COMMENT ON ROUTINE %s IS %L', overload, comment);
    END LOOP;
END
$$;

-- Who called into angarium. Inside a SECURITY DEFINER function, current_user does not say.
-- A right counts only if every role on the way has it: the session's, and each definer function's owner.
CREATE FUNCTION angarium_internal.callers() RETURNS oid[]
LANGUAGE c AS 'MODULE_PATHNAME', 'callers_wrapper';

-- The one of them with the fewest rights.
CREATE FUNCTION angarium_internal.caller() RETURNS regrole
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'caller_wrapper';

CREATE FUNCTION angarium_internal.first_caller() RETURNS regrole
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'first_caller_wrapper';

CREATE FUNCTION angarium_internal.least_text_size(value anyelement) RETURNS bigint
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'least_text_size_wrapper';

-- jsonb writes every number out in full, so a few stored bytes can print as a gigabyte.
-- An argument passes this before anything prints it. Most then have a lower limit of their own.
CREATE FUNCTION angarium_internal.check_printable(what text, value jsonb) RETURNS void
IMMUTABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF angarium_internal.least_text_size(value) > 1 << 20 THEN
        RAISE EXCEPTION '% is larger than 1 MB as text', what
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Make it shorter. A number counts with all its digits.';
    END IF;
END
$$;
