-- The tables whose rows pg_dump has to take along. Each call updates the extension's row in the
-- catalog, which one statement can do only once.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{
        endpoints, events, idempotency_keys, missed, queue, finished, attempts, callback_runs,
        event_types, callbacks, url_predicate, sources, routes, inbox, inbox_queue, tokens,
        copied_from, unrouted, watched
    }'::text[] LOOP
        PERFORM pg_extension_config_dump(('angarium_internal.' || name)::regclass, '');
    END LOOP;
END
$$;
