SELECT EXISTS (SELECT FROM angarium_internal.callback_runs WHERE failed_at IS NULL)
    OR EXISTS (SELECT FROM angarium_internal.outbox)
    OR EXISTS (SELECT FROM angarium_internal.erasures)
