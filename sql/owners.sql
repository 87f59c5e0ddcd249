-- Erasing a tenant. dispatch takes no lock that this could wait for, so what a transaction that is
-- still open writes for the tenant is erased after its commit, by the chore worker.

CREATE FUNCTION angarium_internal.owner_spellings(owner anyelement) RETURNS text[]
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'owner_spellings_wrapper';

-- The operational events after an id that are about a tenant or about some endpoints, with their deliveries.
CREATE FUNCTION angarium_internal.erase_announcements(tenant text, endpoints uuid[], after uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    events uuid[];
    queued uuid[];
    ended uuid[];
BEGIN
    WITH erased AS (
        DELETE FROM angarium_internal.events e
        WHERE e.owner = '(application)' AND e.id > after AND CASE WHEN e.name ^@ 'angarium.' AND e.name <> 'angarium.ping'
            THEN e.payload ->> 'owner' = tenant OR e.payload ->> 'endpoint_id' = ANY (endpoints::text[]) END
        RETURNING e.id)
    SELECT array_agg(id) INTO events FROM erased;
    IF events IS NULL THEN
        RETURN;
    END IF;
    WITH erased AS (DELETE FROM angarium_internal.queue WHERE owner = '(application)' AND event_id = ANY (events) RETURNING id, endpoint_id)
    SELECT array_agg(id), array_agg(DISTINCT endpoint_id) INTO queued, endpoints FROM erased;
    PERFORM angarium_internal.note_change(endpoint, '(application)') FROM unnest(endpoints) endpoint;
    WITH erased AS (DELETE FROM angarium_internal.finished WHERE owner = '(application)' AND event_id = ANY (events) RETURNING id)
    SELECT array_agg(id) INTO ended FROM erased;
    DELETE FROM angarium_internal.attempts WHERE owner = '(application)' AND delivery_id = ANY (queued || ended);
    DELETE FROM angarium_internal.missed WHERE owner = '(application)' AND event_id = ANY (events);
END
$$;

CREATE FUNCTION angarium_internal.erase_owner(tenant text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoints uuid[];
    sources uuid[];
BEGIN
    WITH erased AS (DELETE FROM angarium_internal.endpoints t WHERE t.owner = tenant RETURNING t.id)
    SELECT coalesce(array_agg(id), '{}') INTO endpoints FROM erased;
    PERFORM angarium_internal.note_change(endpoint, tenant) FROM unnest(endpoints) endpoint;
    -- Each goes before the next that a worker moves rows to, so that what it moves meanwhile is still caught.
    DELETE FROM angarium_internal.unrouted t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.queue t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.finished t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.attempts t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.events t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.idempotency_keys t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.missed t WHERE t.owner = tenant;
    WITH erased AS (DELETE FROM angarium_internal.sources t WHERE t.owner = tenant RETURNING t.id)
    SELECT coalesce(array_agg(id), '{}') INTO sources FROM erased;
    DELETE FROM angarium_internal.routes t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.inbox_queue t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.inbox t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.callback_runs t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.tokens t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.api_allowances t WHERE t.owner = tenant;
    UPDATE angarium_internal.tokens t SET owners = array_remove(t.owners, tenant) WHERE tenant = ANY (t.owners);
    PERFORM angarium_internal.erase_announcements(tenant, '{}', '00000000-0000-0000-0000-000000000000');
    IF endpoints || sources <> '{}' THEN
        INSERT INTO angarium_internal.erasures (endpoints, sources) VALUES (endpoints, sources);
        PERFORM angarium_internal.wake_worker('chores');
    END IF;
END
$$;

CREATE FUNCTION angarium.delete_owner(owner anycompatible) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    PERFORM angarium_internal.erase_owner(tenant) FROM unnest(angarium_internal.owner_spellings(owner)) tenant;
END
$$;
SELECT angarium_internal.describe('delete_owner',
    'Erases a tenant: its endpoints, sources, secrets, tokens, queue, history and inbox, and the operational events about it.');

-- Erases what has been committed for erased endpoints and sources. Returns whether more could come.
CREATE FUNCTION angarium_internal.finish_erasures() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    gone uuid[] := ARRAY(SELECT unnest(endpoints) FROM angarium_internal.erasures);
    settled angarium_internal.erasures[];
    leftovers uuid[];
    event record;
BEGIN
    IF NOT EXISTS (SELECT FROM angarium_internal.erasures) THEN
        RETURN false;
    END IF;
    UPDATE angarium_internal.erasures SET noticed_at = clock_timestamp() WHERE noticed_at IS NULL;
    -- A prepared transaction does not say when it began.
    settled := ARRAY(
        SELECT e FROM angarium_internal.erasures e
        WHERE e.endpoints <@ gone AND e.noticed_at < ALL (
            SELECT xact_start FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid() AND xact_start IS NOT NULL
              AND backend_type NOT IN ('autovacuum worker', 'walsender')));
    IF EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database()) THEN
        settled := '{}';
    END IF;

    WITH erased AS (DELETE FROM angarium_internal.queue WHERE endpoint_id = ANY (gone) RETURNING event_id)
    SELECT array_agg(event_id) INTO leftovers FROM erased;
    WITH erased AS (DELETE FROM angarium_internal.finished WHERE endpoint_id = ANY (gone) RETURNING event_id)
    SELECT leftovers || array_agg(event_id) INTO leftovers FROM erased;
    WITH erased AS (DELETE FROM angarium_internal.missed WHERE endpoint_id = ANY (gone) RETURNING event_id)
    SELECT leftovers || array_agg(event_id) INTO leftovers FROM erased;
    DELETE FROM angarium_internal.attempts WHERE endpoint_id = ANY (gone);
    FOR event IN DELETE FROM angarium_internal.events WHERE id = ANY (leftovers) RETURNING owner, idempotency_key LOOP
        CONTINUE WHEN event.idempotency_key IS NULL;
        DELETE FROM angarium_internal.idempotency_keys WHERE (owner, key) = (event.owner, event.idempotency_key);
    END LOOP;

    -- These have no index to go by, so they are read once, when nothing more can come.
    IF settled <> '{}' THEN
        gone := ARRAY(SELECT unnest(endpoints) FROM unnest(settled));
        DELETE FROM angarium_internal.callback_runs WHERE argument ->> 'endpoint_id' = ANY (gone::text[]);
        PERFORM angarium_internal.erase_announcements(NULL, gone,
            (SELECT angarium_internal.last_id_at(min(created_at) - interval '1 minute') FROM unnest(settled)));
        gone := ARRAY(SELECT unnest(sources) FROM unnest(settled));
        DELETE FROM angarium_internal.inbox_queue WHERE source_id = ANY (gone);
        DELETE FROM angarium_internal.inbox WHERE gone <> '{}' AND source_id = ANY (gone);
        DELETE FROM angarium_internal.erasures WHERE id IN (SELECT id FROM unnest(settled));
    END IF;
    RETURN EXISTS (SELECT FROM angarium_internal.erasures);
END
$$;
