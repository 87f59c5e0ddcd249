-- Each row is moved, not copied, so two replays cannot both queue it.
CREATE FUNCTION angarium.replay(endpoint uuid, since timestamptz, until timestamptz DEFAULT NULL)
RETURNS bigint
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
LANGUAGE plpgsql AS $$
DECLARE
    known angarium_internal.endpoints := angarium_internal.find_endpoint(endpoint);
    first_id uuid;
    moment timestamptz := clock_timestamp();
    hurried bigint;
    queued bigint;
BEGIN
    until := coalesce(until, 'infinity');
    IF since IS NULL OR since > until THEN
        RAISE EXCEPTION 'since must be a time no later than until'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give the start of the span, such as now() - interval ''1 day''.';
    ELSIF known.status NOT IN ('enabled', 'paused') THEN
        RAISE EXCEPTION 'endpoint is %, so what is replayed would be canceled', known.status
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Enable the endpoint first.';
    END IF;
    -- An id is made a moment before its event's time is read.
    first_id := angarium_internal.last_id_at(since - interval '1 hour');

    UPDATE angarium_internal.queue q SET due_at = moment, queued_by = DEFAULT, updated_at = moment
    FROM angarium_internal.events e
    WHERE (q.endpoint_id, q.owner) = (known.id, known.owner) AND q.due_at > moment
      AND q.due_at < 'infinity'
      AND q.attempt_count > 0 AND q.event <> 'angarium.ping'
      AND (e.id, e.owner) = (q.event_id, q.owner) AND e.created_at >= since
      AND e.created_at < until;
    GET DIAGNOSTICS hurried = ROW_COUNT;

    WITH failed AS (
        DELETE FROM angarium_internal.finished f USING angarium_internal.events e
        WHERE (f.endpoint_id, f.owner) = (known.id, known.owner) AND f.id > first_id
          AND f.state <> 'succeeded' AND NOT f.withdrawn AND f.event <> 'angarium.ping'
          -- 0.1.0 forgot a success when its redelivery failed, but the log has it.
          AND NOT EXISTS (SELECT FROM angarium_internal.attempts a
                          WHERE (a.delivery_id, a.owner) = (f.id, f.owner)
                            AND a.outcome = 'delivered')
          AND (e.id, e.owner) = (f.event_id, f.owner) AND e.created_at >= since
          AND e.created_at < until
        RETURNING f.id, f.created_at, f.last_attempt_at, e.id AS event_id, e.name, e.payload_bytes,
            e.deliver_at,
                  e.ordering_key, e.ordinal
    ), missed AS (
        DELETE FROM angarium_internal.missed m USING angarium_internal.events e
        WHERE (m.endpoint_id, m.owner) = (known.id, known.owner) AND m.event_id > first_id
          AND (e.id, e.owner) = (m.event_id, m.owner) AND e.created_at >= since
          AND e.created_at < until
        RETURNING NULL::uuid, NULL::timestamptz, NULL::timestamptz, e.id, e.name, e.payload_bytes,
            e.deliver_at,
                  e.ordering_key, e.ordinal
    ), revived AS MATERIALIZED (
        SELECT coalesce(r.id, angarium_internal.new_id()), known.id AS endpoint_id, r.event_id,
               greatest(r.deliver_at, clock_timestamp()),
               coalesce(r.created_at, clock_timestamp()) AS created_at,
               r.payload_bytes, (r.deliver_at > statement_timestamp()) IS TRUE AS scheduled,
               known.owner, r.name,
               r.last_attempt_at, r.ordinal, r.ordering_key
        FROM (TABLE failed UNION ALL TABLE missed ORDER BY event_id) r
    )
    INSERT INTO angarium_internal.queue (id, endpoint_id, event_id, due_at, created_at,
                                         payload_bytes, scheduled, owner, event,
        last_attempt_at, ordinal, ordering_key)
    SELECT * FROM revived;
    GET DIAGNOSTICS queued = ROW_COUNT;
    PERFORM angarium_internal.wake_worker('deliver');
    RETURN hurried + queued;
END
$$;
SELECT angarium_internal.describe('replay',
    'Queues the events of a span that failed at an endpoint, or that it missed while it was off. '
    'Returns how many.');
