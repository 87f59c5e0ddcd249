CREATE FUNCTION angarium.mute() RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT NOT bool_or(angarium_internal.may_mute(angarium_internal.first_caller(), c.relowner))
        FROM angarium_internal.watch_triggers w JOIN pg_class c ON c.oid = w.relation) THEN
        RAISE EXCEPTION 'permission denied to mute any watch'
            USING ERRCODE = 'insufficient_privilege',
                  HINT = 'Call this as the watched table''s owner, or with the manage level.';
    END IF;
    IF NOT angarium_internal.is_in_transaction_block()
        AND current_query() ~* '^[[:space:]]*select[^;(]*mute"?[(][)][[:space:];]*$' THEN
        RAISE WARNING 'mute() has no effect outside a transaction block'
            USING HINT = 'Put BEGIN before it, and COMMIT after the writes.';
    END IF;
    PERFORM angarium_internal.propagate_settings();
    EXECUTE 'SET LOCAL angarium.muted = on';
END
$$;
SELECT angarium_internal.describe('mute',
    'Has watches send nothing for the rest of this transaction: those of your own tables, '
    'or with manage all.');
