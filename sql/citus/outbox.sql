-- What a node has to hand to another. A trigger on a shard may not reach other nodes, since Citus
-- cannot nest two-phase commits; and a delivery worker should never wait for one. So both write
-- to this node's own outbox, and the maintenance worker relays from it.

CREATE FUNCTION angarium_internal.hear_announcements(items json) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item angarium_internal.outbox;
BEGIN
    DELETE FROM angarium_internal.announcements
    WHERE id < angarium_internal.last_id_at(now() - interval '7 days');
    FOR item IN SELECT * FROM json_populate_recordset(item, items) LOOP
        INSERT INTO angarium_internal.announcements
        SELECT item.id WHERE EXISTS (SELECT FROM angarium_internal.callbacks
                                     WHERE name = item.event)
        ON CONFLICT DO NOTHING;
        CONTINUE WHEN NOT FOUND;
        PERFORM angarium_internal.queue_callbacks(item.event, item.owner, item.payload::jsonb);
    END LOOP;
END
$$;

-- Callbacks have the destination 0.
CREATE FUNCTION angarium_internal.put_in_outbox(
    id uuid, event text, payload text, owner text, idempotency_key text DEFAULT NULL,
    deliver_at timestamptz DEFAULT NULL, ordering_key text DEFAULT NULL,
    is_callback boolean DEFAULT false
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.outbox (destination, id, event, payload, owner, idempotency_key,
                                          deliver_at, ordering_key)
    VALUES (CASE WHEN is_callback THEN 0
            ELSE get_shard_id_for_distribution_column('angarium_internal.queue', owner) END,
            id, event, payload, owner, idempotency_key, deliver_at, ordering_key);
    PERFORM angarium_internal.wake_worker('maintenance');
END
$$;

-- The rows leave the outbox in the transaction that dispatches them, so each is relayed once.
CREATE FUNCTION angarium_internal.relay(line bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item angarium_internal.outbox;
    announcements angarium_internal.outbox[];
    turn_ends timestamptz := clock_timestamp() + '200ms';
    failure text;
BEGIN
    FOR item IN SELECT * FROM angarium_internal.outbox WHERE destination = line ORDER BY place
        LIMIT 200 LOOP
        DELETE FROM angarium_internal.outbox WHERE destination = line AND place = item.place;
        IF line = 0 THEN
            announcements := announcements || item;
        ELSE
            PERFORM angarium_internal.dispatch_checked(
                item.id, item.event, item.payload, item.owner, item.idempotency_key,
                item.deliver_at, item.ordering_key);
        END IF;
        EXIT WHEN clock_timestamp() > turn_ends;
    END LOOP;
    IF announcements IS NOT NULL THEN
        SELECT result INTO failure
        FROM run_command_on_coordinator(
            format('SELECT angarium_internal.hear_announcements(%L)', to_json(announcements)))
        WHERE NOT success;
        IF FOUND THEN
            RAISE EXCEPTION 'could not reach the coordinator: %', failure
                USING ERRCODE = 'connection_failure',
                      HINT = 'Callbacks wait in this node''s outbox until it is back.';
        END IF;
    END IF;
END
$$;
