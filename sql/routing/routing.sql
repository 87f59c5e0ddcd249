-- Notes what a turn of the routing worker has decided. As in dispatch, an event that no endpoint
-- wants is not kept, unless its idempotency key has to be.
CREATE FUNCTION angarium_internal.conclude_routing(
    event uuid, tenant text, left_over uuid[], deliveries integer, is_missed boolean
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_kept boolean := deliveries > 0 OR is_missed;
    key_taken text;
BEGIN
    IF deliveries > 0 THEN
        UPDATE angarium_internal.events e SET delivery_count = e.delivery_count + deliveries
        WHERE (e.id, e.owner) = (event, tenant);
    END IF;
    IF left_over <> '{}' THEN
        UPDATE angarium_internal.unrouted u
        SET decided = '{}', undecided = left_over, is_wanted = u.is_wanted OR is_kept
        WHERE (u.owner, u.event_id) = (tenant, event);
        RETURN;
    END IF;
    DELETE FROM angarium_internal.unrouted u WHERE (u.owner, u.event_id) = (tenant, event)
    RETURNING u.is_wanted OR is_kept INTO is_kept;
    IF is_kept THEN
        RETURN;
    END IF;
    -- An owner without endpoints may have been erased while the event's transaction was open.
    DELETE FROM angarium_internal.events e
    WHERE (e.id, e.owner) = (event, tenant)
      AND (e.idempotency_key IS NULL OR NOT EXISTS (SELECT FROM angarium_internal.endpoints p
                                                    WHERE p.owner = tenant AND NOT p.one_off))
    RETURNING e.idempotency_key INTO key_taken;
    IF key_taken IS NOT NULL THEN
        DELETE FROM angarium_internal.idempotency_keys k
        WHERE (k.owner, k.key) = (tenant, key_taken);
    END IF;
END
$$;

-- Has these events of the current transaction trade places within each ordering key, so that they
-- go in the order given. Its plans may be made for empty tables, which one statement then fills.
CREATE FUNCTION angarium_internal.reorder(events uuid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    moved record;
BEGIN
    FOR moved IN
        SELECT e.id, e.owner,
               (array_agg(e.ordinal) OVER (same_key
                   ORDER BY e.ordinal ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING))
                   [row_number() OVER (same_key ORDER BY array_position(events, e.id))] AS ordinal
        FROM angarium_internal.events e WHERE e.id = ANY (events)
        WINDOW same_key AS (PARTITION BY e.owner, e.ordering_key)
    LOOP
        UPDATE angarium_internal.events SET ordinal = moved.ordinal
        WHERE (id, owner) = (moved.id, moved.owner);
        UPDATE angarium_internal.queue SET ordinal = moved.ordinal
        WHERE (event_id, owner) = (moved.id, moved.owner);
        UPDATE angarium_internal.unrouted SET ordinal = moved.ordinal
        WHERE (event_id, owner) = (moved.id, moved.owner);
    END LOOP;
END
$$;
