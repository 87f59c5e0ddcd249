-- The JSON API's GET routes. The router has checked the token's right to the endpoint.

-- A blank parameter counts as none.
CREATE FUNCTION angarium_internal.api_parameters(path text) RETURNS jsonb
STABLE LANGUAGE sql
RETURN (SELECT coalesce(jsonb_object_agg(key, btrim(value)), '{}')
        FROM jsonb_each_text(angarium_internal.parse_params('', NULL, path)::jsonb) WHERE btrim(value) <> '');

CREATE FUNCTION angarium_internal.api_number(parameters jsonb, name text, usual bigint, least_value bigint, most bigint)
RETURNS bigint IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given text := parameters ->> name;
BEGIN
    IF given !~ '^-?[0-9]{1,100}$' THEN
        RAISE EXCEPTION '% must be a whole number', name USING ERRCODE = 'invalid_parameter_value';
    END IF;
    RETURN CASE WHEN given::numeric >= least_value THEN least(given::numeric, most) ELSE usual END;
END
$$;

-- One page of the rows that meet `condition`. That has the parameters in $1,
-- the token's owners in $2, and the id of the path's endpoint or delivery in $3.
CREATE FUNCTION angarium_internal.api_page(
    collection text, source regclass, condition text, key text, is_newest_first boolean,
    parameters jsonb, owners text[], id uuid
) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size bigint := angarium_internal.api_number(parameters, 'limit', 50, 1, 200);
    skipped bigint := angarium_internal.api_number(parameters, 'offset', 0, 0, 1::bigint << 52);
    after text := nullif(parameters ->> 'cursor', 'first');
    items jsonb[];
    total bigint;
BEGIN
    IF key = 'id' AND after !~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN
        RAISE EXCEPTION 'cursor is not one that a page gave' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    -- One row more shows whether there is a next page.
    EXECUTE format(
        'SELECT coalesce(array_agg(angarium_internal.api_object(ROW(page.*)::%1$s) ORDER BY %3$I %5$s), ''{}'') FROM (
            SELECT * FROM %1$s r WHERE %6$s AND (%2$L IS NULL OR r.%3$I %4$s %2$L) ORDER BY %3$I %5$s LIMIT %7$s OFFSET %8$s) page',
        source, after, key, CASE WHEN is_newest_first THEN '<' ELSE '>' END, CASE WHEN is_newest_first THEN 'DESC' END,
        condition, size + 1, skipped)
    INTO items USING parameters, owners, id;
    -- Counting takes as long as the list is long, which a cursor is there to avoid.
    IF NOT parameters ? 'cursor' THEN
        EXECUTE format('SELECT count(*) FROM %s r WHERE %s', source, condition) INTO total USING parameters, owners, id;
    END IF;
    RETURN jsonb_build_object(collection, items[:size], 'pagination', jsonb_build_object(
        'limit', size, 'offset', skipped, 'count', least(cardinality(items), size), 'total', total,
        'next_cursor', CASE WHEN cardinality(items) > size THEN items[size] ->> key END));
END
$$;

-- A window of attempts as well as of time, so that a busy endpoint's chart costs no more than this.
CREATE FUNCTION angarium_internal.api_activity(endpoint angarium_internal.endpoints, period text) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most CONSTANT integer := 100000;
    chosen text := angarium_internal.parse_choice('period', coalesce(period, 'day'), 'day', 'week', 'month');
    step interval := CASE chosen WHEN 'day' THEN '1 hour' WHEN 'week' THEN '6 hours' ELSE '24 hours' END;
    last timestamptz := date_bin(step, statement_timestamp(), '2000-01-01Z');
    first timestamptz := last - step * CASE chosen WHEN 'day' THEN 23 WHEN 'week' THEN 27 ELSE 29 END;
BEGIN
    RETURN (
        SELECT jsonb_build_object('is_partial', coalesce(sum(c.attempts), 0) = most, 'buckets', jsonb_agg(
            jsonb_build_object('at', angarium_internal.api_time(at), 'delivered', coalesce(c.delivered, 0),
                               'failed', coalesce(c.failed, 0)) ORDER BY at))
        FROM generate_series(first, last, step) at
        LEFT JOIN (
            SELECT date_bin(step, created_at, first) AS at, count(*) AS attempts,
                   count(*) FILTER (WHERE outcome = 'delivered') AS delivered,
                   count(*) FILTER (WHERE outcome NOT IN ('delivered', 'canceled', 'interrupted')) AS failed
            FROM (SELECT a.created_at, a.outcome FROM angarium_internal.attempts a
                  WHERE (a.endpoint_id, a.owner) = (endpoint.id, endpoint.owner) AND a.created_at >= first
                  ORDER BY a.created_at DESC LIMIT most) recent
            GROUP BY 1
        ) c USING (at));
END
$$;

CREATE FUNCTION angarium_internal.api_read(
    operation text, token angarium_internal.tokens, endpoint angarium_internal.endpoints, id uuid, parameters jsonb
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET max_parallel_workers_per_gather = 0 AS $$
BEGIN
    IF operation = 'list_deliveries' AND parameters ? 'state' THEN
        parameters['state'] := to_jsonb(angarium_internal.parse_choice('state', parameters ->> 'state',
            'pending', 'delivering', 'succeeded', 'exhausted', 'blocked', 'gone', 'canceled'));
    END IF;
    CASE operation
    WHEN 'list_endpoints' THEN
        RETURN angarium_internal.api_page('endpoints',
            'angarium_internal.endpoints', 'r.owner = ANY ($2) AND NOT r.one_off',
            'id', true, parameters, token.owners, id);
    WHEN 'list_deliveries' THEN
        RETURN angarium_internal.api_page('deliveries',
            'angarium.deliveries', $q$r.endpoint_id = $3 AND r.owner = ANY ($2)
               AND (NOT $1 ? 'state' OR r.state = $1 ->> 'state') AND (NOT $1 ? 'event' OR r.event = $1 ->> 'event')$q$,
            'id', true, parameters, ARRAY[endpoint.owner], id);
    WHEN 'list_attempts' THEN
        RETURN angarium_internal.api_page('attempts',
            'angarium.delivery_attempts', 'r.delivery_id = $3 AND r.owner = ANY ($2)',
            'id', true, parameters, ARRAY[endpoint.owner], id);
    WHEN 'list_event_types' THEN
        RETURN angarium_internal.api_page('event_types', 'angarium.event_types', 'true',
            'name', false, parameters, token.owners, id);
    WHEN 'show_endpoint' THEN
        RETURN jsonb_build_object('endpoint', angarium_internal.api_object(endpoint));
    WHEN 'show_activity' THEN
        RETURN angarium_internal.api_activity(endpoint, parameters ->> 'period');
    WHEN 'show_delivery' THEN
        RETURN jsonb_build_object('delivery', angarium_internal.api_object(angarium_internal.find_delivery(id)));
    WHEN 'show_payload' THEN
        id := (angarium_internal.find_delivery(id)).event_id;
        RETURN (SELECT e.payload FROM angarium_internal.events e WHERE (e.id, e.owner) = (api_read.id, endpoint.owner));
    WHEN 'show_token' THEN
        RETURN jsonb_build_object('token', angarium_internal.api_object(token));
    END CASE;
END
$$;
