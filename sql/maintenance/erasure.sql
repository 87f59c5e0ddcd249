-- Erasing a tenant. dispatch takes no lock that this could wait for, so what a transaction that is
-- still open writes for the tenant is erased after its commit, by the maintenance worker.

-- Erases some of an owner's events, with all that came of them.
CREATE FUNCTION angarium_internal.erase_events(tenant text, ids uuid[]) RETURNS void
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    keys text[];
    queued uuid[];
    ended uuid[];
    endpoints uuid[];
BEGIN
    DELETE FROM angarium_internal.unrouted WHERE owner = tenant AND event_id = ANY (ids);
    WITH erased AS (DELETE FROM angarium_internal.events WHERE owner = tenant AND id = ANY (ids)
                    RETURNING idempotency_key)
    SELECT array_agg(idempotency_key) INTO keys FROM erased;
    DELETE FROM angarium_internal.idempotency_keys WHERE owner = tenant AND key = ANY (keys);
    WITH erased AS (DELETE FROM angarium_internal.queue
                    WHERE owner = tenant AND event_id = ANY (ids) RETURNING id, endpoint_id)
    SELECT array_agg(id), array_agg(DISTINCT endpoint_id) INTO queued, endpoints FROM erased;
    PERFORM angarium_internal.note_change(endpoint, tenant) FROM unnest(endpoints) endpoint;
    WITH erased AS (DELETE FROM angarium_internal.finished
                    WHERE owner = tenant AND event_id = ANY (ids) RETURNING id)
    SELECT array_agg(id) INTO ended FROM erased;
    DELETE FROM angarium_internal.attempts
    WHERE owner = tenant AND delivery_id = ANY (queued || ended);
    DELETE FROM angarium_internal.missed WHERE owner = tenant AND event_id = ANY (ids);
END
$$;

-- The operational events after an id that are about a tenant or about some endpoints.
CREATE FUNCTION angarium_internal.erase_announcements(tenant text, endpoints uuid[], after uuid)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    events uuid[];
BEGIN
    SELECT array_agg(e.id) INTO events FROM angarium_internal.events e
    WHERE e.owner = '(application)' AND e.id > after AND CASE
        WHEN e.name ^@ 'angarium.' AND e.name <> 'angarium.ping'
        THEN e.payload ->> 'owner' = tenant
            OR e.payload ->> 'endpoint_id' = ANY (endpoints::text[]) END;
    PERFORM angarium_internal.erase_events('(application)', events);
END
$$;

-- What was written for the tenant before its erasure and committed after it, whatever endpoint it
-- was for.
CREATE FUNCTION angarium_internal.erase_stragglers(erasure angarium_internal.erasures) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    after uuid := angarium_internal.last_id_at(erasure.open_since - interval '1 second');
    found_for record;
BEGIN
    FOR found_for IN
        SELECT owner, array_agg(id) AS events FROM angarium_internal.events
        WHERE id > after AND created_at < erasure.created_at
          AND sha256(convert_to(owner, 'UTF8')) = erasure.owner_digest
        GROUP BY owner
    LOOP
        PERFORM angarium_internal.erase_events(found_for.owner, found_for.events);
        DELETE FROM angarium_internal.endpoints WHERE owner = found_for.owner AND one_off
            AND id > after AND created_at < erasure.created_at;
    END LOOP;
END
$$;

-- When the oldest open transaction began, this one aside. A prepared one does not say, so that is a
-- guess.
CREATE FUNCTION angarium_internal.open_since() RETURNS timestamptz
LANGUAGE sql RETURN least(
    (SELECT min(xact_start) FROM pg_stat_activity
     WHERE datname = current_database() AND pid <> pg_backend_pid()
       AND backend_type NOT IN ('autovacuum worker', 'walsender')),
    (SELECT min(prepared) - interval '1 day' FROM pg_prepared_xacts
     WHERE database = current_database()));

CREATE FUNCTION angarium_internal.erase_owner(tenant text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoints uuid[];
    sources uuid[];
    since timestamptz;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    since := least(now(), angarium_internal.open_since());
    WITH erased AS (DELETE FROM angarium_internal.endpoints t WHERE t.owner = tenant RETURNING t.id)
    SELECT coalesce(array_agg(id), '{}') INTO endpoints FROM erased;
    PERFORM angarium_internal.note_change(endpoint, tenant) FROM unnest(endpoints) endpoint;
    -- Each goes before the next that a worker moves rows to, so that what it moves meanwhile is
    -- still caught.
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
    UPDATE angarium_internal.tokens t SET owners = array_remove(t.owners, tenant)
    WHERE tenant = ANY (t.owners);
    PERFORM angarium_internal.erase_announcements(tenant, '{}',
                                                  '00000000-0000-0000-0000-000000000000');
    INSERT INTO angarium_internal.erasures (open_since, owner_digest, endpoints, sources)
    VALUES (since, sha256(convert_to(tenant, 'UTF8')), endpoints, sources);
    PERFORM angarium_internal.wake_worker('maintenance');
END
$$;

CREATE FUNCTION angarium.delete_owner(owner anycompatible) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    PERFORM angarium_internal.erase_owner(tenant)
    FROM unnest(angarium_internal.owner_spellings(owner)) tenant;
END
$$;
SELECT angarium_internal.describe('delete_owner',
    'Erases a tenant: its endpoints, sources, secrets, tokens, queue, history and inbox, '
    'and the operational events about it.');

-- Erases what has been committed for erased endpoints and sources. Returns whether more could come.
CREATE FUNCTION angarium_internal.finish_erasures() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    pending angarium_internal.erasures[] := ARRAY(SELECT e FROM angarium_internal.erasures e);
    gone uuid[] := ARRAY(SELECT unnest(endpoints) FROM unnest(pending));
    settled angarium_internal.erasures[];
    leftovers uuid[];
    event record;
BEGIN
    IF pending = '{}' THEN
        RETURN false;
    END IF;
    UPDATE angarium_internal.erasures SET noticed_at = clock_timestamp() WHERE noticed_at IS NULL;
    settled := ARRAY(
        SELECT e FROM angarium_internal.erasures e
        WHERE e.id IN (SELECT id FROM unnest(pending))
          AND e.noticed_at < coalesce(angarium_internal.open_since(), 'infinity'));
    IF EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database()) THEN
        settled := '{}';
    END IF;

    WITH erased AS (DELETE FROM angarium_internal.queue WHERE endpoint_id = ANY (gone)
                    RETURNING event_id)
    SELECT array_agg(event_id) INTO leftovers FROM erased;
    WITH erased AS (DELETE FROM angarium_internal.finished WHERE endpoint_id = ANY (gone)
                    RETURNING event_id)
    SELECT leftovers || array_agg(event_id) INTO leftovers FROM erased;
    WITH erased AS (DELETE FROM angarium_internal.missed WHERE endpoint_id = ANY (gone)
                    RETURNING event_id)
    SELECT leftovers || array_agg(event_id) INTO leftovers FROM erased;
    DELETE FROM angarium_internal.attempts WHERE endpoint_id = ANY (gone);
    FOR event IN DELETE FROM angarium_internal.events WHERE id = ANY (leftovers)
        RETURNING owner, idempotency_key LOOP
        CONTINUE WHEN event.idempotency_key IS NULL;
        DELETE FROM angarium_internal.idempotency_keys
        WHERE (owner, key) = (event.owner, event.idempotency_key);
    END LOOP;

    -- These have no index to go by, so they are read once, when nothing more can come.
    IF settled <> '{}' THEN
        PERFORM angarium_internal.erase_stragglers(e) FROM unnest(settled) e;
        gone := ARRAY(SELECT unnest(endpoints) FROM unnest(settled));
        DELETE FROM angarium_internal.callback_runs
        WHERE argument ->> 'endpoint_id' = ANY (gone::text[]);
        PERFORM angarium_internal.erase_announcements(NULL, gone,
            (SELECT angarium_internal.last_id_at(min(created_at) - interval '1 minute')
             FROM unnest(settled)));
        gone := ARRAY(SELECT unnest(sources) FROM unnest(settled));
        DELETE FROM angarium_internal.inbox_queue WHERE source_id = ANY (gone);
        DELETE FROM angarium_internal.inbox WHERE gone <> '{}' AND source_id = ANY (gone);
        DELETE FROM angarium_internal.erasures WHERE id IN (SELECT id FROM unnest(settled));
    END IF;
    RETURN EXISTS (SELECT FROM angarium_internal.erasures);
END
$$;
