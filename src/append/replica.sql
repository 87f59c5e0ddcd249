-- name: IS_COPYING
SELECT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'angarium_internal.events'::regclass)
    -- Once its copy is in, the same worker applies the changes since, which are news.
    OR EXISTS (SELECT FROM pg_stat_get_subscription(NULL) worker
               JOIN pg_subscription_rel r ON (r.srsubid, r.srrelid) = (worker.subid, worker.relid)
               WHERE worker.pid = pg_backend_pid() AND r.srsubstate = 'd');
