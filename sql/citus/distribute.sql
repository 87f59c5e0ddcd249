-- A worker finds new rows by the id that their transaction has on the shard's node.
CREATE FUNCTION angarium_internal.stamp_delivery() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.queued_by := pg_current_xact_id();
    PERFORM angarium_internal.wake_worker('deliver');
    RETURN NEW;
END
$$;

CREATE FUNCTION angarium_internal.stamp_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.changed_by := pg_current_xact_id();
    PERFORM angarium_internal.wake_worker('deliver');
    RETURN NEW;
END
$$;

CREATE FUNCTION angarium.distribute(shard_count integer DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    by_owner regclass[] := '{angarium_internal.queue, angarium_internal.endpoints, angarium_internal.endpoint_changes,
        angarium_internal.events, angarium_internal.idempotency_keys, angarium_internal.missed,
        angarium_internal.finished, angarium_internal.attempts}';
    everywhere regclass[] := '{angarium_internal.event_types, angarium_internal.url_predicate,
        angarium_internal.installation, angarium_internal.copied_from}';
    relation regclass;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE EXCEPTION 'Citus is not installed in this database'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'On one server, set angarium.workers instead.';
    END IF;
    IF NOT citus_is_coordinator() OR NOT EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0) THEN
        RAISE EXCEPTION 'this server is not registered as the Citus coordinator'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'On the coordinator, call citus_set_coordinator_host and citus_add_node '
                         'first.';
    ELSIF shard_count NOT BETWEEN 1 AND 192 THEN
        RAISE EXCEPTION 'shard_count must be between 1 and 192'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Each shard has a delivery worker of its own.';
    ELSIF angarium_internal.standing() = 'copy' THEN
        RAISE EXCEPTION 'this database is a copy that has not been resumed'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'The nodes would send at once. Call angarium.resume() first.';
    END IF;

    IF NOT angarium_internal.is_distributed() THEN
        PERFORM angarium_internal.take_id_if_new(), angarium_internal.stop_workers();
        shard_count := coalesce(shard_count,
            (SELECT least(2 * count(*), 192) FROM pg_dist_node
             WHERE shouldhaveshards AND noderole = 'primary'));
        SET LOCAL citus.enable_unsafe_triggers = on;
        SET LOCAL citus.multi_shard_modify_mode = sequential;
        CREATE TRIGGER stamp BEFORE INSERT OR UPDATE OF queued_by ON angarium_internal.queue
            FOR EACH ROW EXECUTE FUNCTION angarium_internal.stamp_delivery();
        CREATE TRIGGER stamp BEFORE INSERT ON angarium_internal.endpoint_changes
            FOR EACH ROW EXECUTE FUNCTION angarium_internal.stamp_change();
        PERFORM create_distributed_table(by_owner[1], 'owner', shard_count => shard_count,
                                         colocate_with => 'none');
        PERFORM create_distributed_table(other, 'owner', colocate_with => by_owner[1]::text)
        FROM unnest(by_owner[2:]) other;
        PERFORM create_reference_table(other) FROM unnest(everywhere) other;
        FOREACH relation IN ARRAY by_owner || everywhere LOOP
            PERFORM truncate_local_data_after_distributing_table(relation);
        END LOOP;
    END IF;
    PERFORM angarium_internal.share_grants(), angarium_internal.wake_worker('deliver');
END
$$;
SELECT angarium_internal.describe('distribute',
    'On a Citus coordinator: spreads endpoints and their deliveries over the nodes, by owner.');
