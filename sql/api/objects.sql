-- The JSON API's objects.

CREATE FUNCTION angarium_internal.api_time(at timestamptz) RETURNS text
STABLE LANGUAGE sql RETURN to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"');

CREATE FUNCTION angarium_internal.last_attempt_failed(endpoint uuid, tenant text) RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT outcome NOT IN ('delivered', 'canceled', 'interrupted') FROM angarium_internal.attempts
            WHERE endpoint_id = endpoint AND owner = tenant ORDER BY created_at DESC LIMIT 1) IS TRUE;
END
$$;

CREATE FUNCTION angarium_internal.api_object(e angarium_internal.endpoints) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object(
    'id', e.id, 'owner', e.owner, 'name', e.name, 'url', e.url, 'status', e.status,
    'subscribed_events', e.subscribed_events, 'filter', e.filter, 'rate_limit', e.rate_limit, 'public_key', e.public_key,
    'allow_private_network', e.allow_private_network, 'allowed_networks', e.allowed_networks,
    'last_attempt_failed', angarium_internal.last_attempt_failed(e.id, e.owner),
    'consecutive_failures', e.consecutive_failures, 'status_changed_at', angarium_internal.api_time(e.status_changed_at),
    'created_at', angarium_internal.api_time(e.created_at), 'updated_at', angarium_internal.api_time(e.updated_at));

CREATE FUNCTION angarium_internal.api_object(d angarium.deliveries) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object(
    'id', d.id, 'endpoint_id', d.endpoint_id, 'event_id', d.event_id, 'event', d.event, 'state', d.state, 'held', d.held,
    'attempt_count', d.attempt_count, 'next_attempt_at', angarium_internal.api_time(d.next_attempt_at),
    'last_attempt_at', angarium_internal.api_time(d.last_attempt_at),
    'created_at', angarium_internal.api_time(d.created_at), 'updated_at', angarium_internal.api_time(d.updated_at));

CREATE FUNCTION angarium_internal.api_object(a angarium.delivery_attempts) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object(
    'id', a.id, 'delivery_id', a.delivery_id, 'attempt', a.attempt, 'outcome', a.outcome, 'response_code', a.response_code,
    'response_body', a.response_body, 'error', a.error, 'duration', a.duration,
    'created_at', angarium_internal.api_time(a.created_at));

CREATE FUNCTION angarium_internal.api_object(t angarium.event_types) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object('name', t.name, 'description', t.description, 'wire_type', t.wire_type, 'schema', t.schema);

CREATE FUNCTION angarium_internal.api_object(t angarium_internal.tokens) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object('name', t.name, 'owner', t.owner, 'actions', t.actions, 'attributes', t.attributes,
    'expires_at', angarium_internal.api_time(t.expires_at));
