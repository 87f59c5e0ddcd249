-- A UUIDv7.
CREATE FUNCTION angarium_internal.new_id() RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'new_id_wrapper';

CREATE FUNCTION angarium_internal.parse_owner(owner anyelement) RETURNS text
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_owner_wrapper';

CREATE FUNCTION angarium_internal.owner_spellings(owner anyelement) RETURNS text[]
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'owner_spellings_wrapper';

CREATE FUNCTION angarium_internal.parse_event_name(name text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_event_name_wrapper';

CREATE FUNCTION angarium_internal.check_schema(schema text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_schema_wrapper';

CREATE FUNCTION angarium_internal.least_text_size(value anyelement) RETURNS bigint
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'least_text_size_wrapper';

CREATE FUNCTION angarium_internal.generate_secret(ed25519 boolean DEFAULT false) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'generate_secret_wrapper';

CREATE FUNCTION angarium_internal.dispatch_checked(
    id uuid, event text, payload text, owner text,
    idempotency_key text DEFAULT NULL, deliver_at timestamptz DEFAULT NULL,
    ordering_key text DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'dispatch_checked_wrapper';

CREATE FUNCTION angarium_internal.enqueue_for(endpoint uuid, owner text, event text,
                                              payload anyelement, force boolean)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'enqueue_for_wrapper';

-- Who called into angarium. Inside a SECURITY DEFINER function, current_user does not say.
-- A right counts only if every role on the way has it: the session's, and each definer function's
-- owner.
CREATE FUNCTION angarium_internal.callers() RETURNS oid[]
LANGUAGE c AS 'MODULE_PATHNAME', 'callers_wrapper';

-- The one of them with the fewest rights.
CREATE FUNCTION angarium_internal.caller() RETURNS regrole
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'caller_wrapper';

CREATE FUNCTION angarium_internal.first_caller() RETURNS regrole
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'first_caller_wrapper';

CREATE FUNCTION angarium_internal.on_watched_write() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'on_watched_write_wrapper';

CREATE FUNCTION angarium_internal.may_mute(role oid, table_owner oid) RETURNS boolean
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'may_mute_wrapper';

CREATE FUNCTION angarium_internal.is_in_transaction_block() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'is_in_transaction_block_wrapper';

CREATE FUNCTION angarium_internal.wake_worker(duty text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'wake_worker_wrapper';

CREATE FUNCTION angarium_internal.is_mine(endpoint_id uuid) RETURNS boolean
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'is_mine_wrapper';

CREATE FUNCTION angarium_internal.keys_in_file() RETURNS TABLE (key_id text, problem text)
LANGUAGE c AS 'MODULE_PATHNAME', 'keys_in_file_wrapper';

CREATE FUNCTION angarium_internal.key_id_of(sealed bytea) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'key_id_of_wrapper';

-- Takes in the keys that came from a primary, and leaves a copy of this server's for its standbys.
CREATE FUNCTION angarium_internal.share_keys() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'share_keys_wrapper';

CREATE FUNCTION angarium_internal.server_state()
RETURNS TABLE (library_version text, is_short_of_slots boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'server_state_wrapper';

CREATE FUNCTION angarium_internal.server_copied_at() RETURNS timestamptz
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'server_copied_at_wrapper';

CREATE FUNCTION angarium_internal.unlisted_host() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'unlisted_host_wrapper';

CREATE FUNCTION angarium_internal.inbound_counts()
RETURNS TABLE (source_id uuid, is_rejection boolean, label text, count bigint, seconds float8,
               last_at timestamptz,
    last_detail text)
LANGUAGE c AS 'MODULE_PATHNAME', 'inbound_counts_wrapper';

CREATE FUNCTION angarium_internal.history_added() RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'history_added_wrapper';

CREATE FUNCTION angarium_internal.reset_metrics() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'reset_metrics_wrapper';

-- This server's part of metrics(), as JSON.
CREATE FUNCTION angarium_internal.server_metrics() RETURNS text
SET search_path = pg_catalog, pg_temp LANGUAGE c AS 'MODULE_PATHNAME', 'server_metrics_wrapper';

CREATE FUNCTION angarium_internal.is_distributed() RETURNS boolean
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'is_distributed_wrapper';

CREATE FUNCTION angarium_internal.stop_workers() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'stop_workers_wrapper';

-- The statement with one shard's tables in place of the distributed ones.
CREATE FUNCTION angarium_internal.on_shard(statement text, shard integer) RETURNS text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'on_shard_wrapper';
