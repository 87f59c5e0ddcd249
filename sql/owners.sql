CREATE FUNCTION angarium.delete_owner(owner anycompatible) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    tenant text := angarium_internal.parse_owner(owner);
    endpoint uuid;
BEGIN
    -- The queue goes before history, so that what the worker moves meanwhile is still caught.
    FOR endpoint IN DELETE FROM angarium_internal.endpoints t WHERE t.owner = tenant RETURNING t.id LOOP
        PERFORM angarium_internal.note_change(endpoint, tenant);
    END LOOP;
    DELETE FROM angarium_internal.queue t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.finished t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.attempts t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.events t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.idempotency_keys t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.missed t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.sources t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.routes t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.inbox_queue t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.inbox t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.callback_runs t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.tokens t WHERE t.owner = tenant;
    DELETE FROM angarium_internal.api_allowances t WHERE t.owner = tenant;
    UPDATE angarium_internal.tokens t SET owners = array_remove(t.owners, tenant) WHERE tenant = ANY (t.owners);
END
$$;
SELECT angarium_internal.describe('delete_owner',
    'Erases a tenant: its endpoints, sources, secrets, tokens, queue, history and inbox.');
