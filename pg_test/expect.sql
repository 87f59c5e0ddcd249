-- What the other files in this folder assert with.

CREATE TEMP TABLE checked (behaviour text);

CREATE PROCEDURE pg_temp.expect(behaviour text, actual anycompatible, expected anycompatible)
LANGUAGE plpgsql AS $$
BEGIN
    ASSERT actual IS NOT DISTINCT FROM expected, format('%s: expected %L, found %L', behaviour, expected, actual);
    INSERT INTO checked VALUES (behaviour);
END
$$;

-- The expression fails with this SQLSTATE, a message that names the cause, and a hint.
CREATE PROCEDURE pg_temp.refused(expression text, state text, cause text)
LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE 'SELECT ' || expression;
    ASSERT false, format('%s: no error', expression);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    ASSERT SQLSTATE = state AND strpos(SQLERRM, cause) > 0 AND hint <> '',
        format('%s: %s %s (hint: %s)', expression, SQLSTATE, SQLERRM, hint);
    INSERT INTO checked VALUES (expression);
END
$$;

-- The one value of a query. A CALL's argument cannot be a subquery.
CREATE FUNCTION pg_temp.q(query text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE 'SELECT ' || query INTO STRICT result;
    RETURN result;
END
$$;

SET LOCAL search_path = angarium, public;
