\echo Use "CREATE EXTENSION angarium" to load this file. \quit

DO $$
BEGIN
    IF pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.<>) 'UTF8' THEN
        RAISE EXCEPTION 'angarium needs a UTF8 database'
            USING ERRCODE = 'feature_not_supported', HINT = 'Create the database with ENCODING ''UTF8''.';
    END IF;
    -- The schema's owner could replace any function in it. A restore makes the schema first.
    IF NOT (SELECT r.rolsuper FROM pg_catalog.pg_namespace n, pg_catalog.pg_roles r
            WHERE r.oid OPERATOR(pg_catalog.=) n.nspowner AND n.nspname OPERATOR(pg_catalog.=) 'angarium') THEN
        RAISE EXCEPTION 'schema "angarium" is not owned by a superuser'
            USING ERRCODE = 'insufficient_privilege', HINT = 'Drop or rename the schema, then create the extension.';
    END IF;
END
$$;

SET LOCAL search_path = pg_catalog, pg_temp;

COMMENT ON SCHEMA angarium IS 'Webhooks inside PostgreSQL.';

CREATE SCHEMA angarium_internal;
COMMENT ON SCHEMA angarium_internal IS 'Private to angarium, and free to change. Use the schema angarium.';

CREATE FUNCTION angarium_internal.new_id() RETURNS uuid
LANGUAGE c AS 'MODULE_PATHNAME', 'new_id_wrapper';

-- Ids begin with their time. None that was made by this one is greater.
CREATE FUNCTION angarium_internal.last_id_at(at timestamptz) RETURNS uuid
STABLE STRICT LANGUAGE sql
RETURN rpad(lpad(to_hex(least(greatest(floor(extract(epoch FROM at) * 1000), 0), 2 ^ 48 - 1)::bigint), 12, '0'), 32, 'f')::uuid;

CREATE FUNCTION angarium_internal.parse_owner(owner anyelement) RETURNS text
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_owner_wrapper';

CREATE FUNCTION angarium_internal.wake_worker(duty text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'wake_worker_wrapper';

CREATE FUNCTION angarium_internal.is_mine(endpoint_id uuid) RETURNS boolean
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'is_mine_wrapper';

CREATE FUNCTION angarium_internal.seal(row_id uuid, purpose text, plain text) RETURNS bytea
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'seal_wrapper';

CREATE FUNCTION angarium_internal.unseal(row_id uuid, purpose text, sealed bytea) RETURNS text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'unseal_wrapper';

-- One of a fixed set of words, in any letter case.
CREATE FUNCTION angarium_internal.parse_choice(what text, given text, VARIADIC choices text[]) RETURNS text
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    choice text := lower(btrim(given, E' \t\r\n'));
BEGIN
    IF choice = ANY (choices) THEN
        RETURN choice;
    END IF;
    RAISE EXCEPTION 'invalid % %', what, quote_nullable(left(given, 64))
        USING ERRCODE = 'invalid_parameter_value', HINT = format('Use one of: %s.', array_to_string(choices, ', '));
END
$$;

-- Comments on every overload of a public function.
CREATE FUNCTION angarium_internal.describe(function_name name, comment text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    overload regprocedure;
BEGIN
    FOR overload IN SELECT oid FROM pg_proc WHERE pronamespace = 'angarium'::regnamespace AND proname = function_name LOOP
        EXECUTE format('COMMENT ON ROUTINE %s IS %L', overload, comment);
    END LOOP;
END
$$;

-- The role that called into angarium. Inside a SECURITY DEFINER function, current_user is not.
CREATE FUNCTION angarium_internal.caller() RETURNS regrole
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'caller_wrapper';

SELECT angarium_internal.wake_worker('deliver');
-- Every key carries the owner, so that the tables can be distributed by it. There are no foreign
-- keys and no CHECKs: the first would lock an endpoint's row at each dispatch, and the functions
-- that write these tables have checked every value.

-- A user's function, with the role and the search_path that it runs under. Names survive a dump.
CREATE TYPE angarium_internal.handler AS (function text, function_owner text, role text, search_path text);

CREATE TABLE angarium_internal.endpoints (
    id uuid NOT NULL,
    owner text COLLATE "C" NOT NULL,
    name text,
    url text NOT NULL,
    status text NOT NULL,
    -- Made by send() for one delivery, and deleted when that is pruned.
    one_off boolean NOT NULL,
    subscribed_events text[] COLLATE "C" NOT NULL,
    filter jsonpath,
    -- Whether any item that the filter gives is a match, even false.
    filter_selects boolean,
    allow_private_network boolean NOT NULL,
    allowed_networks cidr[] NOT NULL,
    envelope text NOT NULL,
    retry_on text NOT NULL,
    -- NULL follows the setting.
    retry_schedule text,
    max_concurrency integer,
    rate_limit double precision,
    open_timeout interval,
    http_timeout interval,
    -- With neither signing nor a signer, requests are signed as Standard Webhooks.
    signing jsonb,
    signer angarium_internal.handler,
    header_source angarium_internal.handler,
    sealed_secret bytea NOT NULL,
    public_key text,
    -- Rotated secrets, sealed, newest first, and the time until which each still signs.
    retired_secrets bytea[] NOT NULL,
    retired_until timestamptz[] NOT NULL,
    sealed_credentials bytea,
    sealed_headers bytea,
    sealed_certificate bytea,
    sealed_oauth bytea,
    token_url text,
    consecutive_failures integer NOT NULL,
    status_changed_at timestamptz,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (id, owner)
);
CREATE INDEX endpoints_by_owner ON angarium_internal.endpoints (owner) WHERE NOT one_off;

-- Endpoints that the worker has to read again. It deletes what it has seen.
CREATE TABLE angarium_internal.endpoint_changes (
    changed_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    endpoint_id uuid NOT NULL,
    owner text COLLATE "C" NOT NULL,
    PRIMARY KEY (changed_by, endpoint_id, owner)
) WITH (vacuum_truncate = off);

CREATE TABLE angarium_internal.events (
    id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    deliver_at timestamptz,
    -- Counts the owner's events with one ordering key. Two that are dispatched at once can tie.
    ordinal bigint,
    delivery_count integer NOT NULL,
    payload_bytes integer NOT NULL,
    owner text COLLATE "C" NOT NULL,
    name text NOT NULL,
    -- As the catalogue had it at dispatch, so that every attempt sends the same body.
    wire_type text,
    idempotency_key text COLLATE "C",
    ordering_key text COLLATE "C",
    payload json NOT NULL,
    PRIMARY KEY (id, owner)
) WITH (vacuum_truncate = off);
CREATE INDEX events_in_line ON angarium_internal.events (owner, ordering_key, ordinal) WHERE ordering_key IS NOT NULL;

-- A key lasts as long as its event.
CREATE TABLE angarium_internal.idempotency_keys (
    event_id uuid NOT NULL,
    owner text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    PRIMARY KEY (owner, key)
) WITH (vacuum_truncate = off);

-- The events that an endpoint would have got, had it been enabled. A replay takes them out.
CREATE TABLE angarium_internal.missed (
    endpoint_id uuid NOT NULL,
    event_id uuid NOT NULL,
    owner text COLLATE "C" NOT NULL,
    PRIMARY KEY (endpoint_id, event_id, owner)
) WITH (vacuum_truncate = off);
CREATE INDEX missed_by_event ON angarium_internal.missed (event_id);

-- Deliveries that have not ended. Half of each page is left free, so that a claim is a HOT update.
CREATE TABLE angarium_internal.queue (
    id uuid NOT NULL,
    endpoint_id uuid NOT NULL,
    event_id uuid NOT NULL,
    -- -infinity puts a forced or canceled delivery at the head of its endpoint's queue.
    -- infinity parks one that waits for an earlier one with its ordering key.
    due_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- The last transaction that made the row claimable, by which the worker finds what is new.
    queued_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    payload_bytes integer NOT NULL,
    attempt_count integer NOT NULL DEFAULT 0,
    -- Whether due_at was in the future when it was set.
    scheduled boolean NOT NULL DEFAULT false,
    forced boolean NOT NULL DEFAULT false,
    -- Asked for by a user and carried out by the worker, which alone moves rows out of the queue.
    canceled boolean NOT NULL DEFAULT false,
    restart boolean NOT NULL DEFAULT false,
    owner text COLLATE "C" NOT NULL,
    event text NOT NULL,
    last_attempt_at timestamptz,
    -- The token of the worker process that is sending it.
    claimed_by bigint,
    claimed_at timestamptz,
    -- Its place among those with the same key. Negative once it has been claimed.
    ordinal bigint,
    ordering_key text COLLATE "C",
    PRIMARY KEY (id, owner)
) WITH (
    fillfactor = 45,
    vacuum_truncate = off,
    autovacuum_vacuum_threshold = 10000,
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_cost_delay = 1
);
CREATE INDEX queue_by_endpoint ON angarium_internal.queue (endpoint_id, due_at, id);
CREATE INDEX queue_by_transaction ON angarium_internal.queue (queued_by);
CREATE INDEX queue_by_event ON angarium_internal.queue (event_id);
CREATE INDEX queue_scheduled ON angarium_internal.queue (due_at) WHERE scheduled;
CREATE INDEX queue_lines ON angarium_internal.queue (endpoint_id, ordering_key, ordinal, id) WHERE ordering_key IS NOT NULL;

-- Deliveries that have ended.
CREATE TABLE angarium_internal.finished (
    id uuid NOT NULL,
    endpoint_id uuid NOT NULL,
    event_id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    last_attempt_at timestamptz,
    attempt_count integer NOT NULL,
    -- A user canceled it, so a replay leaves it out.
    withdrawn boolean NOT NULL,
    owner text COLLATE "C" NOT NULL,
    event text NOT NULL,
    state text NOT NULL,
    PRIMARY KEY (id, owner)
) WITH (vacuum_truncate = off);
CREATE INDEX finished_by_endpoint ON angarium_internal.finished (endpoint_id, id);
CREATE INDEX finished_by_event ON angarium_internal.finished (event_id);

CREATE TABLE angarium_internal.attempts (
    id uuid NOT NULL,
    delivery_id uuid NOT NULL,
    endpoint_id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    duration double precision,
    attempt integer,
    response_code integer,
    forced boolean NOT NULL,
    owner text COLLATE "C" NOT NULL,
    event text NOT NULL,
    outcome text NOT NULL,
    response_body text,
    error text,
    PRIMARY KEY (delivery_id, id, owner)
) WITH (vacuum_truncate = off);
CREATE INDEX attempts_by_endpoint ON angarium_internal.attempts (endpoint_id, created_at);

-- Deliveries that wait for a user's function. The delivery worker adds and removes rows, and the
-- hook worker answers them.
CREATE TABLE angarium_internal.hook_calls (
    id uuid NOT NULL,
    endpoint_id uuid NOT NULL,
    delivery_id uuid NOT NULL,
    claimed_by bigint NOT NULL,
    answered_by xid8,
    tries integer NOT NULL DEFAULT 0,
    blocked boolean NOT NULL DEFAULT false,
    owner text COLLATE "C" NOT NULL,
    error text,
    sealed_headers bytea,
    PRIMARY KEY (id, owner)
) WITH (vacuum_truncate = off, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX hook_calls_waiting ON angarium_internal.hook_calls (endpoint_id, id) WHERE answered_by IS NULL;
CREATE INDEX hook_calls_answered ON angarium_internal.hook_calls (answered_by) WHERE answered_by IS NOT NULL;

-- Callbacks that are due. One that succeeds is deleted in its own transaction; one that fails stays.
CREATE TABLE angarium_internal.callback_runs (
    id uuid NOT NULL DEFAULT angarium_internal.new_id(),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    failed_at timestamptz,
    tries integer NOT NULL DEFAULT 0,
    owner text COLLATE "C" NOT NULL,
    name text NOT NULL,
    handler angarium_internal.handler NOT NULL,
    argument jsonb NOT NULL,
    error text,
    PRIMARY KEY (id, owner)
) WITH (vacuum_truncate = off);
CREATE INDEX callback_runs_due ON angarium_internal.callback_runs (id) WHERE failed_at IS NULL;

-- These three are the application's own small lists, the same for every owner.

CREATE TABLE angarium_internal.event_types (
    name text COLLATE "C" PRIMARY KEY,
    description text,
    wire_type text,
    schema jsonb,
    revision uuid NOT NULL,
    updated_at timestamptz NOT NULL
);

CREATE TABLE angarium_internal.callbacks (
    name text NOT NULL,
    function text NOT NULL,
    handler angarium_internal.handler NOT NULL,
    PRIMARY KEY (name, function)
);

CREATE TABLE angarium_internal.url_predicate (
    only_row boolean PRIMARY KEY DEFAULT true,
    handler angarium_internal.handler NOT NULL
);

SELECT pg_extension_config_dump('angarium_internal.endpoints', '');
SELECT pg_extension_config_dump('angarium_internal.events', '');
SELECT pg_extension_config_dump('angarium_internal.idempotency_keys', '');
SELECT pg_extension_config_dump('angarium_internal.missed', '');
SELECT pg_extension_config_dump('angarium_internal.queue', '');
SELECT pg_extension_config_dump('angarium_internal.finished', '');
SELECT pg_extension_config_dump('angarium_internal.attempts', '');
SELECT pg_extension_config_dump('angarium_internal.callback_runs', '');
SELECT pg_extension_config_dump('angarium_internal.event_types', '');
SELECT pg_extension_config_dump('angarium_internal.callbacks', '');
SELECT pg_extension_config_dump('angarium_internal.url_predicate', '');
-- Where rows live under Citus. A shard's number is its place in the order of hash ranges, which the
-- distributed tables share. Citus's catalogs are named only in code that runs where they exist.

CREATE FUNCTION angarium_internal.is_distributed() RETURNS boolean
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'is_distributed_wrapper';

CREATE FUNCTION angarium_internal.is_citus_worker() RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT angarium_internal.is_distributed() THEN
        RETURN false;
    END IF;
    RETURN NOT citus_is_coordinator();
END
$$;

-- This node's shards. A table that is copied to every node has no number.
CREATE FUNCTION angarium_internal.shards_here() RETURNS TABLE (number integer, relation regclass, id bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT angarium_internal.is_distributed() THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT CASE WHEN s.shardminvalue IS NOT NULL THEN s.place END, s.logicalrelid, s.shardid
    FROM (SELECT *, rank() OVER (PARTITION BY logicalrelid ORDER BY shardminvalue::integer)::integer - 1 AS place
          FROM pg_dist_shard WHERE logicalrelid::text ^@ 'angarium_internal.') s
    JOIN pg_dist_placement p USING (shardid)
    JOIN pg_dist_local_group USING (groupid);
END
$$;

-- The statement with one shard's tables in place of the distributed ones, so that Citus has no part in it.
CREATE FUNCTION angarium_internal.on_shard(statement text, shard integer) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here record;
BEGIN
    FOR here IN SELECT * FROM angarium_internal.shards_here() s WHERE coalesce(s.number, shard) = shard LOOP
        statement := regexp_replace(statement, here.relation || '\M', '\&_' || here.id, 'g');
    END LOOP;
    RETURN statement;
END
$$;

-- Keeps a shard from moving until the transaction ends, as Citus's own writes do.
-- Returns false if it is not on this node, or a split has given it another number.
CREATE FUNCTION angarium_internal.hold_shard(shard_id bigint, number integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    share_mode CONSTANT integer := 5;
BEGIN
    PERFORM lock_shard_metadata(share_mode, ARRAY[shard_id]);
    PERFORM set_config('citus.enable_manual_changes_to_shards', 'on', true);
    RETURN EXISTS (
        SELECT FROM pg_dist_shard s JOIN pg_dist_placement p USING (shardid) JOIN pg_dist_local_group USING (groupid)
        WHERE s.shardid = shard_id AND number = (
            SELECT count(*) FROM pg_dist_shard other
            WHERE other.logicalrelid = s.logicalrelid AND other.shardminvalue::integer < s.shardminvalue::integer));
END
$$;

CREATE VIEW angarium_internal.queue_shards AS
SELECT number, id FROM angarium_internal.shards_here() WHERE relation = 'angarium_internal.queue'::regclass;

-- What a query of one text value gives on each of the other nodes, or else why it gives nothing.
CREATE FUNCTION angarium_internal.ask_nodes(query text) RETURNS TABLE (node text, answer text, error text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF angarium_internal.is_distributed() AND NOT angarium_internal.is_citus_worker() THEN
        RETURN QUERY
        SELECT r.nodename || ':' || r.nodeport, CASE WHEN r.success THEN r.result END, CASE WHEN NOT r.success THEN r.result END
        FROM run_command_on_workers(query) r ORDER BY 1;
    END IF;
END
$$;
CREATE VIEW angarium.endpoints AS
SELECT id, owner, name, url, status, subscribed_events, filter, allow_private_network, allowed_networks,
       signing, public_key, (signer).function AS signer, (header_source).function AS header_source, envelope,
       retry_schedule, retry_on, max_concurrency, rate_limit, open_timeout, http_timeout,
       token_url, sealed_certificate IS NOT NULL AS has_client_certificate,
       consecutive_failures, status_changed_at, created_at, updated_at
FROM angarium_internal.endpoints
WHERE NOT one_off;
COMMENT ON VIEW angarium.endpoints IS 'Where webhooks go. Secrets and custom headers are not shown.';

CREATE VIEW angarium.events AS
SELECT id, owner, name, payload, delivery_count, idempotency_key, deliver_at, ordering_key, created_at
FROM angarium_internal.events;
COMMENT ON VIEW angarium.events IS 'Dispatched events that some endpoint subscribed to.';

-- A cancellation shows at once, a moment before the worker moves the row out of the queue.
-- The join is outside the union, so that Citus reads a shard's two tables under one snapshot.
CREATE VIEW angarium.deliveries AS
SELECT id, owner, endpoint_id, event_id, event, state, state = 'pending' AND paused AS held, attempt_count,
       CASE WHEN state = 'pending' AND due_at < 'infinity' THEN coalesce(nullif(due_at, '-infinity'), updated_at)
       END AS next_attempt_at,
       last_attempt_at, created_at, updated_at
FROM (
    SELECT d.id, d.owner, d.endpoint_id, d.event_id, d.event, d.attempt_count, d.last_attempt_at, d.created_at, d.updated_at,
           d.due_at, e.status = 'paused' AND NOT d.forced AS paused,
           CASE WHEN d.due_at IS NOT NULL AND e.id IS NULL THEN 'canceled' ELSE d.state END AS state
    FROM (
        SELECT id, owner, endpoint_id, event_id, event, attempt_count, last_attempt_at, created_at,
               greatest(updated_at, claimed_at) AS updated_at, due_at, forced,
               CASE WHEN canceled THEN 'canceled' WHEN claimed_by IS NULL THEN 'pending' ELSE 'delivering' END AS state
        FROM angarium_internal.queue
        UNION ALL
        SELECT id, owner, endpoint_id, event_id, event, attempt_count, last_attempt_at, created_at, updated_at, NULL, false, state
        FROM angarium_internal.finished
    ) AS d
    LEFT JOIN angarium_internal.endpoints e ON (e.id, e.owner) = (d.endpoint_id, d.owner)
) AS delivery;
COMMENT ON VIEW angarium.deliveries IS 'One row for each event and endpoint. Its id is the webhook-id header.';

CREATE VIEW angarium.delivery_attempts AS
SELECT id, owner, delivery_id, endpoint_id, event, attempt, outcome,
       response_code, response_body, error, duration, forced, created_at
FROM angarium_internal.attempts;
COMMENT ON VIEW angarium.delivery_attempts IS 'Every try at a delivery, and what came of it. duration is in seconds.';
CREATE FUNCTION angarium.sign(secret text, id text, signed_at bigint, body text) RETURNS text
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'sign_wrapper';

CREATE FUNCTION angarium.sign(secret text, id text, signed_at bigint, body bytea) RETURNS text
IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'sign_wrapper';

CREATE FUNCTION angarium.verify(
    secret text, id text, signed_at text, signature text, body text,
    tolerance interval DEFAULT '300s', at timestamptz DEFAULT statement_timestamp()
) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'verify_fields_wrapper';

CREATE FUNCTION angarium.verify(
    secret text, id text, signed_at text, signature text, body bytea,
    tolerance interval DEFAULT '300s', at timestamptz DEFAULT statement_timestamp()
) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'verify_fields_wrapper';

CREATE FUNCTION angarium.verify(
    secret text, headers jsonb, body text,
    tolerance interval DEFAULT '300s', at timestamptz DEFAULT statement_timestamp()
) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'verify_headers_wrapper';

CREATE FUNCTION angarium.verify(
    secret text, headers jsonb, body bytea,
    tolerance interval DEFAULT '300s', at timestamptz DEFAULT statement_timestamp()
) RETURNS boolean
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'verify_headers_wrapper';

CREATE TYPE angarium.verdict AS (ok boolean, reason text, skew bigint, suggested_unit text);
COMMENT ON TYPE angarium.verdict IS 'What hmac_check returns, and what a verifier may return to name its reason.';

CREATE FUNCTION angarium.hmac_check(
    secret text, payload text, signature text, digest text DEFAULT 'sha256', encoding text DEFAULT 'hex',
    prefix text DEFAULT NULL, signed_at anycompatible DEFAULT NULL::text, tolerance interval DEFAULT NULL,
    unit text DEFAULT 'auto', at timestamptz DEFAULT statement_timestamp()
) RETURNS angarium.verdict
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'hmac_check_wrapper';

CREATE FUNCTION angarium.hmac_check(
    secret text, payload bytea, signature text, digest text DEFAULT 'sha256', encoding text DEFAULT 'hex',
    prefix text DEFAULT NULL, signed_at anycompatible DEFAULT NULL::text, tolerance interval DEFAULT NULL,
    unit text DEFAULT 'auto', at timestamptz DEFAULT statement_timestamp()
) RETURNS angarium.verdict
STABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'hmac_check_wrapper';

SELECT angarium_internal.describe('hmac_check', 'Whether a plain HMAC signature verifies, and if not, why.');
SELECT angarium_internal.describe('sign', 'The Standard Webhooks signature of a message, as ''v1,...''.');
SELECT angarium_internal.describe('verify', 'Whether a request has a valid, recent Standard Webhooks signature.');
-- One overload for each type of payload. An untyped literal or parameter resolves to text.
-- The function writes its tables directly, so it needs no SECURITY DEFINER and reads no search_path.
DO $do$
DECLARE
    payload_type text;
BEGIN
    FOREACH payload_type IN ARRAY '{jsonb, json, text}'::text[] LOOP
        EXECUTE format($create$

CREATE FUNCTION angarium.dispatch(
    event text,
    payload %s,
    owner anycompatible DEFAULT '(application)'::text,
    idempotency_key text DEFAULT NULL,
    deliver_at timestamptz DEFAULT NULL,
    ordering_key text DEFAULT NULL,
    endpoints uuid[] DEFAULT NULL
) RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'dispatch_wrapper';

        $create$, payload_type);
    END LOOP;
END
$do$;

SELECT angarium_internal.describe('dispatch',
    'Queues an event for the owner''s subscribed endpoints. Returns its id, or NULL if none subscribes.');
CREATE FUNCTION angarium_internal.parse_event_name(name text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_event_name_wrapper';

CREATE FUNCTION angarium_internal.check_schema(schema text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_schema_wrapper';

CREATE VIEW angarium.event_types AS
SELECT name, description, coalesce(wire_type, name) AS wire_type, schema, updated_at
FROM angarium_internal.event_types;
COMMENT ON VIEW angarium.event_types IS 'The event catalogue.';

CREATE FUNCTION angarium.define_event(
    name text, description text DEFAULT NULL, wire_type text DEFAULT NULL, schema jsonb DEFAULT NULL
) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    name := angarium_internal.parse_event_name(name);
    IF wire_type IS NOT NULL THEN
        wire_type := angarium_internal.parse_event_name(wire_type);
    END IF;
    PERFORM angarium_internal.check_schema(schema::text);
    INSERT INTO angarium_internal.event_types
    VALUES (name, description, wire_type, schema, angarium_internal.new_id(), clock_timestamp())
    ON CONFLICT ON CONSTRAINT event_types_pkey DO UPDATE
    SET description = excluded.description, wire_type = excluded.wire_type,
        schema = excluded.schema, revision = excluded.revision, updated_at = excluded.updated_at;
END
$$;
SELECT angarium_internal.describe('define_event', 'Adds an event to the catalogue, or replaces its definition.');

CREATE FUNCTION angarium.undefine_event(name text) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM angarium_internal.event_types t WHERE t.name = angarium_internal.parse_event_name(undefine_event.name);
    RETURN FOUND;
END
$$;
SELECT angarium_internal.describe('undefine_event', 'Removes an event from the catalogue. Returns whether it was there.');
-- Registering and calling users' functions.

CREATE FUNCTION angarium_internal.run_as(role text, search_path text, query text, argument text)
RETURNS TABLE (result text, error text, timed_out boolean, is_signal boolean)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'run_as_wrapper';

-- A function that will run as the caller, under the path that the caller's sessions begin with,
-- so that no other session can choose it.
CREATE FUNCTION angarium_internal.as_caller(function text, function_owner oid, schema name) RETURNS angarium_internal.handler
STABLE LANGUAGE sql
RETURN (function, pg_get_userbyid(function_owner)::text, pg_get_userbyid(angarium_internal.caller())::text,
        concat_ws(', ', (SELECT nullif(btrim(reset_val), '') FROM pg_settings WHERE name = 'search_path'),
                  quote_ident(schema), 'pg_temp'))::angarium_internal.handler;

-- Checks the function's signature and the caller's right to it. Taking '-' or giving void means any.
CREATE FUNCTION angarium_internal.make_handler(function regproc, takes regtype, gives regtype DEFAULT 'void')
RETURNS angarium_internal.handler
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller regrole := angarium_internal.caller();
    known record;
BEGIN
    SELECT p.proname, p.proowner, n.nspname, n.oid AS schema INTO known
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
    WHERE p.oid = function AND p.prokind = 'f' AND NOT p.proretset
        AND (takes = 0 OR p.pronargs = 1 AND p.proargtypes[0] = takes)
      AND gives IN (p.prorettype, 'void'::regtype) AND NOT n.nspname ^@ 'pg_temp_';
    IF NOT FOUND THEN
        RAISE EXCEPTION 'function % does not have the signature that is needed', function::regprocedure
            USING ERRCODE = 'invalid_function_definition',
                  HINT = format('Give a function that is not temporary and returns no set.%s%s',
                                ' It takes one ' || nullif(takes, 0)::regtype || '.',
                                ' It returns ' || nullif(gives, 'void'::regtype) || '.');
    END IF;
    IF NOT has_function_privilege(caller, function, 'EXECUTE') OR NOT has_schema_privilege(caller, known.schema, 'USAGE') THEN
        RAISE EXCEPTION 'permission denied for function %', function::regprocedure
            USING ERRCODE = 'insufficient_privilege', HINT = 'It will run as you, so you must be able to call it.';
    END IF;
    RETURN angarium_internal.as_caller(format('%I.%I', known.nspname, known.proname), known.proowner, known.nspname);
END
$$;

-- Returns the function's result as text, or else why it failed. A failure's writes are undone.
-- The error begins with the function's name, unless it is the signal of retry_later or decline.
-- An error may quote the function's input, so the secret that it was given is taken out.
-- `arguments` is SQL that makes the function's arguments from the text of `argument`, in $1.
CREATE FUNCTION angarium_internal.call_handler(
    handler angarium_internal.handler, argument anyelement, secret text DEFAULT NULL,
    arguments text DEFAULT NULL, as_json boolean DEFAULT false,
    OUT result text, OUT error text, OUT timed_out boolean
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := parse_ident(handler.function);
    argument_text text := argument::text;
    is_signal boolean;
BEGIN
    -- Whoever creates a function under the name of a dropped one must not inherit its role.
    IF EXISTS (
        SELECT FROM pg_proc p, pg_roles r
        WHERE (p.pronamespace, p.proname) = (to_regnamespace(quote_ident(parts[1])), parts[2])
          AND r.rolname = handler.role
          AND pg_get_userbyid(p.proowner) <> handler.function_owner AND NOT pg_has_role(p.proowner, r.oid, 'USAGE')
    ) THEN
        error := 'its owner is not the one that it was registered with';
    ELSIF argument_text IS NULL THEN
        error := 'there is nothing to call it with';
    ELSE
        SELECT * INTO result, error, timed_out, is_signal FROM angarium_internal.run_as(
            handler.role, handler.search_path,
            format(CASE WHEN as_json THEN 'SELECT pg_catalog.to_jsonb(%s(%s))::pg_catalog.text'
                ELSE 'SELECT %s(%s)::pg_catalog.text' END,
                   handler.function, coalesce(arguments, '$1::pg_catalog.' || pg_typeof(argument))),
            argument_text);
    END IF;
    secret := rtrim(regexp_replace(secret, '^whsec_', ''), '=');
    error := CASE WHEN is_signal THEN '' ELSE handler.function || ' failed: ' END
        || left(coalesce(replace(error, secret, '(secret)'), error), 1000);
END
$$;

-- A try is committed before a user's function runs, so one that takes its worker down is given up on.
CREATE FUNCTION angarium_internal.is_out_of_tries(tries integer) RETURNS boolean
IMMUTABLE LANGUAGE sql RETURN tries > 3;
CREATE VIEW angarium.callbacks AS
SELECT name, function AS handler, (handler).role
FROM angarium_internal.callbacks;
COMMENT ON VIEW angarium.callbacks IS 'The functions registered with on_event.';

CREATE VIEW angarium.callback_failures AS
SELECT id, owner, name, (handler).function AS handler, argument, error, created_at, failed_at
FROM angarium_internal.callback_runs
WHERE failed_at IS NOT NULL;
COMMENT ON VIEW angarium.callback_failures IS 'Callbacks that raised an error or timed out.';

CREATE FUNCTION angarium_internal.parse_callback_name(name text) RETURNS text
IMMUTABLE LANGUAGE sql
RETURN angarium_internal.parse_choice('callback', name,
    'delivery_exhausted', 'endpoint_deactivated', 'endpoint_recovered', 'endpoint_verified');

CREATE FUNCTION angarium.on_event(name text, handler regproc) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    made angarium_internal.handler := angarium_internal.make_handler(handler, 'jsonb');
BEGIN
    IF handler IS NULL THEN
        RAISE EXCEPTION 'handler must not be null'
            USING ERRCODE = 'null_value_not_allowed', HINT = 'To remove a callback, call angarium.off_event.';
    END IF;
    INSERT INTO angarium_internal.callbacks VALUES (angarium_internal.parse_callback_name(name), made.function, made)
    ON CONFLICT ON CONSTRAINT callbacks_pkey DO UPDATE SET handler = excluded.handler;
END
$$;
SELECT angarium_internal.describe('on_event',
    'Calls handler(jsonb), as the caller, on each delivery_exhausted, endpoint_deactivated, _recovered or _verified.');

-- The handler is text, so that one which was dropped can still be named.
CREATE FUNCTION angarium.off_event(name text, handler text DEFAULT NULL) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    callback text := angarium_internal.parse_callback_name(name);
    given text[] := parse_ident(handler);
BEGIN
    DELETE FROM angarium_internal.callbacks c
    WHERE c.name = callback AND (given IS NULL OR given IN (parse_ident(c.function), (parse_ident(c.function))[2:2]));
    RETURN FOUND;
END
$$;
SELECT angarium_internal.describe('off_event', 'Removes one callback, or all of a name. Returns whether there was any.');

CREATE FUNCTION angarium_internal.take_callback_run() RETURNS uuid
LANGUAGE sql
BEGIN ATOMIC
    UPDATE angarium_internal.callback_runs SET tries = tries + 1
    WHERE id = (SELECT id FROM angarium_internal.callback_runs WHERE failed_at IS NULL
        ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id;
END;

-- The callback's writes commit together with the removal of its run, so they take effect once.
-- Returns whether it failed, or NULL if the run was erased.
CREATE FUNCTION angarium_internal.run_callback(run_id uuid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run angarium_internal.callback_runs;
    failure text;
BEGIN
    SELECT * INTO run FROM angarium_internal.callback_runs WHERE id = run_id;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF angarium_internal.is_out_of_tries(run.tries) THEN
        failure := (run.handler).function || ' failed: its worker stopped each time';
    ELSE
        -- Nothing may be left for the commit, which has the worker's rights, or for the next callback.
        SET CONSTRAINTS ALL IMMEDIATE;
        SELECT error INTO failure FROM angarium_internal.call_handler(run.handler, run.argument);
        PERFORM pg_advisory_unlock_all();
    END IF;

    IF failure IS NULL THEN
        DELETE FROM angarium_internal.callback_runs WHERE (id, owner) = (run.id, run.owner);
    ELSE
        UPDATE angarium_internal.callback_runs SET failed_at = clock_timestamp(), error = failure
        WHERE (id, owner) = (run.id, run.owner);
        RAISE WARNING 'angarium callback for %: %', run.name, to_json(failure) USING HINT = 'See angarium.callback_failures.';
    END IF;
    RETURN failure IS NOT NULL;
END
$$;
-- Telling the application what has happened, by callbacks and by operational events.

CREATE FUNCTION angarium_internal.dispatch_checked(
    id uuid, event text, payload text, owner text,
    idempotency_key text DEFAULT NULL, deliver_at timestamptz DEFAULT NULL, ordering_key text DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'dispatch_checked_wrapper';

CREATE FUNCTION angarium_internal.queue_callbacks(callback text, subject_owner text, subject jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.callback_runs (owner, name, handler, argument)
    SELECT subject_owner, c.name, c.handler, subject || jsonb_build_object('callback', c.name)
    FROM angarium_internal.callbacks c
    WHERE c.name = callback;
    IF FOUND THEN
        PERFORM angarium_internal.wake_worker('chores');
    END IF;
END
$$;

-- Queues the callbacks and the operational event for a change, in the transaction that makes it.
CREATE FUNCTION angarium_internal.announce(callback text, subject_owner text, subject jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id uuid := angarium_internal.new_id();
    -- Delivering an operational event can cause these two again, so there they are not sent.
    is_sent boolean := CASE callback
        WHEN 'delivery_exhausted' THEN subject ->> 'event' NOT LIKE 'angarium.%'
        WHEN 'endpoint_recovered' THEN
            subject_owner <> '(application)' OR NOT subject @? '$.subscribed_events[*] ? (@ starts with "angarium.")'
        ELSE true
    END;
BEGIN
    IF angarium_internal.is_distributed() THEN
        PERFORM angarium_internal.put_in_outbox(id, callback, subject::text, subject_owner, is_callback => true);
        PERFORM angarium_internal.put_in_outbox(id, 'angarium.' || callback, subject::text, '(application)') WHERE is_sent;
    ELSE
        PERFORM angarium_internal.queue_callbacks(callback, subject_owner, subject);
        PERFORM angarium_internal.dispatch_checked(id, 'angarium.' || callback, subject::text, '(application)') WHERE is_sent;
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.announce_endpoint(callback text, endpoint angarium_internal.endpoints, reason text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shown angarium.endpoints;
BEGIN
    SELECT * INTO shown FROM angarium.endpoints e WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    IF FOUND THEN
        PERFORM angarium_internal.announce(
            callback, shown.owner, to_jsonb(shown) || jsonb_strip_nulls(jsonb_build_object('endpoint_id', shown.id, 'reason', reason)));
    END IF;
END
$$;
-- What a node has to hand to another. A trigger on a shard may not reach other nodes, since Citus
-- cannot nest two-phase commits; and a delivery worker should never wait for one. So both write
-- to this node's own outbox, and the chore worker relays from it.

CREATE TABLE angarium_internal.outbox (
    place bigint GENERATED ALWAYS AS IDENTITY,
    -- The shard that it is for. Each has its own line, so that a node which is down holds up no other.
    destination bigint NOT NULL,
    id uuid NOT NULL,
    deliver_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    owner text NOT NULL,
    event text NOT NULL,
    idempotency_key text,
    ordering_key text,
    payload text NOT NULL,
    PRIMARY KEY (destination, place)
) WITH (vacuum_truncate = off, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_scale_factor = 0.01);

-- Callbacks run on the coordinator, which a node can call only outside its own transaction. So the
-- coordinator remembers for a week what it was told, in case a node says it twice.
CREATE TABLE angarium_internal.announcements (id uuid PRIMARY KEY) WITH (vacuum_truncate = off);

CREATE FUNCTION angarium_internal.hear_announcements(items json) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item angarium_internal.outbox;
BEGIN
    DELETE FROM angarium_internal.announcements WHERE id < angarium_internal.last_id_at(now() - interval '7 days');
    FOR item IN SELECT * FROM json_populate_recordset(item, items) LOOP
        INSERT INTO angarium_internal.announcements
        SELECT item.id WHERE EXISTS (SELECT FROM angarium_internal.callbacks WHERE name = item.event)
        ON CONFLICT DO NOTHING;
        CONTINUE WHEN NOT FOUND;
        PERFORM angarium_internal.queue_callbacks(item.event, item.owner, item.payload::jsonb);
    END LOOP;
END
$$;

-- Line 0 is for callbacks.
CREATE FUNCTION angarium_internal.put_in_outbox(
    id uuid, event text, payload text, owner text, idempotency_key text DEFAULT NULL,
    deliver_at timestamptz DEFAULT NULL, ordering_key text DEFAULT NULL, is_callback boolean DEFAULT false
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.outbox (destination, id, event, payload, owner, idempotency_key, deliver_at, ordering_key)
    VALUES (CASE WHEN is_callback THEN 0 ELSE get_shard_id_for_distribution_column('angarium_internal.queue', owner) END,
            id, event, payload, owner, idempotency_key, deliver_at, ordering_key);
    PERFORM angarium_internal.wake_worker('chores');
END
$$;

-- The next line after the given one, round and round.
CREATE FUNCTION angarium_internal.next_outbox_line(last bigint, resting bigint[]) RETURNS bigint
LANGUAGE sql
RETURN coalesce(
    (SELECT min(destination) FROM angarium_internal.outbox WHERE destination > last AND destination <> ALL (resting)),
    (SELECT min(destination) FROM angarium_internal.outbox WHERE destination <> ALL (resting)));

-- The rows leave the outbox in the transaction that dispatches them, so each is relayed once.
CREATE FUNCTION angarium_internal.relay(line bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item angarium_internal.outbox;
    announcements angarium_internal.outbox[];
    turn_ends timestamptz := clock_timestamp() + '200ms';
    failure text;
BEGIN
    FOR item IN SELECT * FROM angarium_internal.outbox WHERE destination = line ORDER BY place LIMIT 200 LOOP
        DELETE FROM angarium_internal.outbox WHERE destination = line AND place = item.place;
        IF line = 0 THEN
            announcements := announcements || item;
        ELSE
            PERFORM angarium_internal.dispatch_checked(
                item.id, item.event, item.payload, item.owner, item.idempotency_key, item.deliver_at, item.ordering_key);
        END IF;
        EXIT WHEN clock_timestamp() > turn_ends;
    END LOOP;
    IF announcements IS NOT NULL THEN
        SELECT result INTO failure
        FROM run_command_on_coordinator(format('SELECT angarium_internal.hear_announcements(%L)', to_json(announcements)))
        WHERE NOT success;
        IF FOUND THEN
            RAISE EXCEPTION 'could not reach the coordinator: %', failure
                USING ERRCODE = 'connection_failure', HINT = 'Callbacks wait in this node''s outbox until it is back.';
        END IF;
    END IF;
END
$$;
-- Where an endpoint may be reached. Its URL and its token URL pass the same checks.

CREATE FUNCTION angarium_internal.parse_url(given text) RETURNS TABLE (url text, basic_auth text)
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_url_wrapper';

CREATE FUNCTION angarium_internal.check_address(url text, allow_private_network boolean, networks text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_address_wrapper';

CREATE FUNCTION angarium_internal.parse_oauth(options text) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'parse_oauth_wrapper';

-- Whether credentials that were given for the first URL must not follow it to the second.
CREATE FUNCTION angarium_internal.is_elsewhere(old_url text, new_url text) RETURNS boolean
IMMUTABLE LANGUAGE sql
RETURN split_part(old_url, '/', 3) <> split_part(new_url, '/', 3) OR old_url ^@ 'https:' AND new_url ^@ 'http:';

CREATE FUNCTION angarium_internal.parse_networks(given text[]) RETURNS cidr[]
IMMUTABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    network text;
    networks cidr[] := '{}';
BEGIN
    IF cardinality(given) > 100 THEN
        RAISE EXCEPTION 'allowed_networks has more than 100 entries'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Merge neighbouring networks into wider ones.';
    END IF;
    FOREACH network IN ARRAY given LOOP
        networks := networks || coalesce(btrim(network, E' \t\r\n'), '')::cidr;
    END LOOP;
    RETURN networks;
EXCEPTION WHEN invalid_text_representation THEN
    RAISE EXCEPTION 'allowed network % is not a CIDR block', quote_nullable(left(network, 64))
        USING ERRCODE = 'invalid_parameter_value',
              HINT = 'Give each as its first address and a prefix length, such as ''10.0.5.0/24''.';
END
$$;

CREATE FUNCTION angarium_internal.check_addresses(endpoint angarium_internal.endpoints, is_demoted boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    url text;
    detail text;
    hint text;
BEGIN
    FOREACH url IN ARRAY array_remove(ARRAY[endpoint.url, endpoint.token_url], NULL) LOOP
        PERFORM angarium_internal.check_address(
            url, endpoint.allow_private_network, array_to_string(endpoint.allowed_networks, ','));
    END LOOP;
EXCEPTION WHEN invalid_parameter_value THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    IF url = endpoint.url AND NOT is_demoted THEN
        RAISE;
    END IF;
    -- The usual hint says to pass allow_private_network, which is not a demoted caller's to do.
    RAISE EXCEPTION '%', CASE url WHEN endpoint.url THEN SQLERRM ELSE replace(SQLERRM, 'endpoint URL', 'token_url') END
        USING ERRCODE = CASE WHEN is_demoted THEN 'insufficient_privilege' ELSE 'invalid_parameter_value' END,
              DETAIL = detail,
              HINT = CASE WHEN is_demoted
                  THEN 'A new URL loses allow_private_network, unless a role with the admin level sets it.' ELSE hint END;
END
$$;

-- The endpoint with its URL, network and OAuth2 options applied, and checked if they changed.
-- A token gives may_open, in place of the caller's own right to the private network.
CREATE FUNCTION angarium_internal.configure_address(
    endpoint angarium_internal.endpoints, url text, allow_private_network boolean, allowed_networks text[],
    oauth jsonb DEFAULT NULL, may_open boolean DEFAULT NULL
) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before angarium_internal.endpoints;
    basic_auth text;
    has_moved boolean;
    is_demoted boolean := false;
BEGIN
    SELECT * INTO before FROM angarium_internal.endpoints e WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    IF url IS NOT NULL OR endpoint.url IS NULL THEN
        SELECT parsed.url, parsed.basic_auth INTO endpoint.url, basic_auth FROM angarium_internal.parse_url(url) parsed;
        -- The URL is shown without its user, so an edited one keeps it, but never for another host.
        IF basic_auth IS NOT NULL OR angarium_internal.is_elsewhere(before.url, endpoint.url) THEN
            endpoint.sealed_credentials := angarium_internal.seal(endpoint.id, 'credentials', basic_auth);
        END IF;
    END IF;
    IF oauth IS NOT NULL THEN
        endpoint.token_url := angarium_internal.parse_oauth(oauth::text);
        endpoint.sealed_oauth := angarium_internal.seal(endpoint.id, 'oauth', oauth::text);
    ELSIF endpoint.token_url IS NOT NULL AND angarium_internal.is_elsewhere(before.url, endpoint.url) THEN
        RAISE EXCEPTION 'the endpoint''s OAuth2 tokens are not for another host'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Pass oauth again with the new URL, or reset => ''{oauth}''.';
    END IF;
    endpoint.allow_private_network := coalesce(allow_private_network, endpoint.allow_private_network, false);
    endpoint.allowed_networks :=
        coalesce(angarium_internal.parse_networks(allowed_networks), endpoint.allowed_networks, '{}');
    has_moved := endpoint.url IS DISTINCT FROM before.url
        OR endpoint.token_url IS NOT NULL AND endpoint.token_url IS DISTINCT FROM before.token_url;
    IF NOT has_moved AND (endpoint.allow_private_network, endpoint.allowed_networks)
        = (before.allow_private_network, before.allowed_networks) THEN
        RETURN endpoint;
    END IF;

    IF endpoint.allow_private_network AND NOT coalesce(may_open, angarium_internal.may_open_private_network()) THEN
        IF has_moved AND allow_private_network IS NULL THEN
            -- An admin allowed the old URL, not this one.
            SELECT true, false INTO is_demoted, endpoint.allow_private_network;
        -- A first list of networks only narrows what was allowed.
        ELSIF has_moved OR NOT before.allow_private_network OR before.allowed_networks <> '{}' THEN
            RAISE EXCEPTION 'permission denied to point an endpoint at the private network'
                USING ERRCODE = 'insufficient_privilege',
                      HINT = 'Setting allow_private_network, or changing such an endpoint''s networks, needs the admin level.';
        END IF;
    END IF;
    PERFORM angarium_internal.check_addresses(endpoint, is_demoted);
    IF has_moved THEN
        PERFORM angarium_internal.check_url_predicate(endpoint);
    END IF;
    RETURN endpoint;
END
$$;
-- Checking what a user declares about an endpoint. Creating and updating both come through here.

CREATE FUNCTION angarium_internal.parse_patterns(patterns text[]) RETURNS text[]
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_patterns_wrapper';

CREATE FUNCTION angarium_internal.check_headers(custom text, has_basic_auth boolean, has_oauth boolean, signing text)
RETURNS void IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_headers_wrapper';

CREATE FUNCTION angarium_internal.parse_retry_schedule(schedule text) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'parse_retry_schedule_wrapper';

CREATE FUNCTION angarium_internal.check_certificate(pem text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_certificate_wrapper';

CREATE FUNCTION angarium_internal.check_filter(printed text) RETURNS boolean
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_filter_wrapper';

CREATE FUNCTION angarium_internal.parse_timeout(what text, given interval) RETURNS interval
IMMUTABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF extract(epoch FROM given) NOT BETWEEN 0.001 AND 86400 THEN
        RAISE EXCEPTION '% must be between 1 millisecond and 1 day', what
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give an interval, such as ''10s''.';
    END IF;
    RETURN given;
END
$$;

-- The endpoint with its other options applied. NULL leaves an option as it is.
CREATE FUNCTION angarium_internal.configure(
    endpoint angarium_internal.endpoints,
    subscribed_events text[] DEFAULT NULL, name text DEFAULT NULL, custom_headers jsonb DEFAULT NULL,
    signing jsonb DEFAULT NULL, envelope text DEFAULT NULL, retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL, max_concurrency integer DEFAULT NULL,
    rate_limit double precision DEFAULT NULL, filter jsonpath DEFAULT NULL,
    open_timeout interval DEFAULT NULL, http_timeout interval DEFAULT NULL,
    signer regproc DEFAULT NULL, header_source regproc DEFAULT NULL, client_certificate text DEFAULT NULL
) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF length(name) > 255 THEN
        RAISE EXCEPTION 'endpoint name is longer than 255 characters'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Use a shorter name.';
    END IF;
    IF max_concurrency < 1 THEN
        RAISE EXCEPTION 'max_concurrency must be at least 1'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'To stop sending, call angarium.pause_endpoint.';
    END IF;
    IF rate_limit NOT BETWEEN 0.001 AND 1000000 THEN
        RAISE EXCEPTION 'rate_limit must be between 0.001 and 1000000 requests a second'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'For no limit, pass reset => ''{rate_limit}''.';
    END IF;
    IF client_certificate IS NOT NULL THEN
        PERFORM angarium_internal.check_certificate(client_certificate);
        endpoint.sealed_certificate := angarium_internal.seal(endpoint.id, 'certificate', client_certificate);
    END IF;
    IF endpoint.sealed_certificate IS NOT NULL AND NOT endpoint.url ^@ 'https:' THEN
        RAISE EXCEPTION 'a client certificate needs an https URL'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Use https, or pass reset => ''{client_certificate}''.';
    END IF;
    IF signing IS NOT NULL AND signer IS NOT NULL THEN
        RAISE EXCEPTION 'both signing and signer are given'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'An endpoint signs in one way; give one of the two.';
    ELSIF signing IS NOT NULL OR signer IS NOT NULL THEN
        endpoint.signing := signing;
        endpoint.signer := angarium_internal.make_handler(signer, 'jsonb', 'jsonb');
    END IF;
    IF custom_headers IS NOT NULL OR signing IS NOT NULL OR coalesce(endpoint.sealed_credentials, endpoint.sealed_oauth) IS NOT NULL
    THEN
        PERFORM angarium_internal.check_headers(
            coalesce(custom_headers::text, angarium_internal.unseal(endpoint.id, 'headers', endpoint.sealed_headers), '{}'),
            endpoint.sealed_credentials IS NOT NULL, endpoint.sealed_oauth IS NOT NULL, coalesce(endpoint.signing, '{}')::text);
    END IF;
    IF custom_headers IS NOT NULL THEN
        endpoint.sealed_headers := angarium_internal.seal(endpoint.id, 'headers', nullif(custom_headers, '{}')::text);
    END IF;

    endpoint.subscribed_events := angarium_internal.parse_patterns(coalesce(subscribed_events, endpoint.subscribed_events));
    endpoint.name := coalesce(name, endpoint.name);
    endpoint.envelope := angarium_internal.parse_choice(
        'envelope', coalesce(envelope, endpoint.envelope, 'angarium'), 'angarium', 'standard', 'axn', 'raw');
    endpoint.retry_on := angarium_internal.parse_choice(
        'retry_on', coalesce(retry_on, endpoint.retry_on, 'all'), 'all', 'transient');
    endpoint.retry_schedule := coalesce(angarium_internal.parse_retry_schedule(retry_schedule), endpoint.retry_schedule);
    endpoint.max_concurrency := coalesce(max_concurrency, endpoint.max_concurrency);
    endpoint.rate_limit := coalesce(rate_limit, endpoint.rate_limit);
    endpoint.filter := coalesce(filter, endpoint.filter);
    endpoint.filter_selects := angarium_internal.check_filter(endpoint.filter::text);
    endpoint.open_timeout := coalesce(angarium_internal.parse_timeout('open_timeout', open_timeout), endpoint.open_timeout);
    endpoint.http_timeout := coalesce(angarium_internal.parse_timeout('http_timeout', http_timeout), endpoint.http_timeout);
    endpoint.header_source :=
        coalesce(angarium_internal.make_handler(header_source, 'jsonb', 'jsonb'), endpoint.header_source);
    endpoint.updated_at := clock_timestamp();
    RETURN endpoint;
END
$$;

-- The endpoint with the named options back at their defaults.
CREATE FUNCTION angarium_internal.reset_options(endpoint angarium_internal.endpoints, options text[])
RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    option text;
BEGIN
    FOREACH option IN ARRAY coalesce(options, '{}') LOOP
        option := angarium_internal.parse_choice('option to reset', option,
            'subscribed_events', 'name', 'custom_headers', 'credentials', 'signing', 'signer', 'header_source', 'envelope',
            'retry_schedule', 'retry_on', 'max_concurrency', 'rate_limit', 'filter', 'open_timeout', 'http_timeout',
            'allow_private_network', 'allowed_networks', 'client_certificate', 'oauth');
        endpoint := jsonb_populate_record(endpoint, CASE option
            WHEN 'subscribed_events' THEN '{"subscribed_events": ["*"]}'
            WHEN 'custom_headers' THEN '{"sealed_headers": null}'
            WHEN 'credentials' THEN '{"sealed_credentials": null}'
            WHEN 'client_certificate' THEN '{"sealed_certificate": null}'
            WHEN 'oauth' THEN '{"sealed_oauth": null, "token_url": null}'
            ELSE jsonb_build_object(option, NULL)
        END);
    END LOOP;
    RETURN endpoint;
END
$$;
-- A function that is handed secrets sets log_min_error_statement, so that an error in it does not
-- put the calling statement in the server's log.

-- Makes the worker read the endpoint again, and take back what it has claimed but not sent.
CREATE FUNCTION angarium_internal.note_change(endpoint uuid, endpoint_owner text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.endpoint_changes (endpoint_id, owner) VALUES (endpoint, endpoint_owner) ON CONFLICT DO NOTHING;
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;

CREATE FUNCTION angarium_internal.find_endpoint(endpoint_id uuid) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint angarium_internal.endpoints;
BEGIN
    SELECT * INTO endpoint FROM angarium_internal.endpoints WHERE id = endpoint_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'endpoint % does not exist', endpoint_id
            USING ERRCODE = 'no_data_found', HINT = 'Look its id up in angarium.endpoints; it may have been deleted.';
    END IF;
    RETURN endpoint;
END
$$;

CREATE FUNCTION angarium_internal.lock_endpoint(endpoint_id uuid) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tenant text := (angarium_internal.find_endpoint(endpoint_id)).owner;
BEGIN
    PERFORM FROM angarium_internal.endpoints WHERE id = endpoint_id AND owner = tenant FOR UPDATE;
    RETURN angarium_internal.find_endpoint(endpoint_id);
END
$$;

-- An endpoint that is yet to be configured and stored.
CREATE FUNCTION angarium_internal.new_endpoint(owner text, status text, one_off boolean)
RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint angarium_internal.endpoints;
BEGIN
    SELECT angarium_internal.new_id(), owner, status, one_off, 0, '{}', '{}'
    INTO endpoint.id, endpoint.owner, endpoint.status, endpoint.one_off, endpoint.consecutive_failures,
         endpoint.retired_secrets, endpoint.retired_until;
    RETURN endpoint;
END
$$;

-- Near its limit, an owner's registrations wait for each other, or two could both take the last place.
-- The first one never does, so that a transaction can register for any number of new owners.
CREATE FUNCTION angarium_internal.count_endpoints(tenant text, most integer) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_first bigint := (SELECT count(*) FROM angarium_internal.endpoints e WHERE e.owner = tenant AND NOT e.one_off);
BEGIN
    IF found_first <= greatest(most - 100, 0) THEN
        RETURN found_first;
    END IF;
    PERFORM pg_advisory_xact_lock('angarium_internal.endpoints'::regclass::integer, hashtext(tenant));
    RETURN (SELECT count(*) FROM angarium_internal.endpoints e WHERE e.owner = tenant AND NOT e.one_off);
END
$$;

-- Stores a new endpoint, and returns its secret.
CREATE FUNCTION angarium_internal.insert_endpoint(endpoint angarium_internal.endpoints, secret text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most integer := current_setting('angarium.max_endpoints_per_owner')::integer;
BEGIN
    IF NOT endpoint.one_off AND angarium_internal.count_endpoints(endpoint.owner, most) >= most THEN
        RAISE EXCEPTION 'an owner can have at most % endpoints', most
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Delete one, or raise angarium.max_endpoints_per_owner.';
    END IF;
    secret := coalesce(secret, angarium_internal.generate_secret(angarium_internal.wants_ed25519(endpoint.signing)));
    endpoint := angarium_internal.with_secret(endpoint, secret);
    endpoint.created_at := endpoint.updated_at;
    PERFORM angarium_internal.take_id_if_new();
    INSERT INTO angarium_internal.endpoints SELECT (endpoint).*;
    RETURN angarium_internal.fitting_secret(endpoint, secret);
END
$$;

-- Stores the options and secrets of an endpoint whose row the caller has locked.
CREATE FUNCTION angarium_internal.save_endpoint(endpoint angarium_internal.endpoints) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE angarium_internal.endpoints e
    SET url = endpoint.url, name = endpoint.name, subscribed_events = endpoint.subscribed_events,
        filter = endpoint.filter, filter_selects = endpoint.filter_selects,
        allow_private_network = endpoint.allow_private_network, allowed_networks = endpoint.allowed_networks,
        envelope = endpoint.envelope, retry_on = endpoint.retry_on, retry_schedule = endpoint.retry_schedule,
        max_concurrency = endpoint.max_concurrency, rate_limit = endpoint.rate_limit,
        open_timeout = endpoint.open_timeout, http_timeout = endpoint.http_timeout,
        signing = endpoint.signing, signer = endpoint.signer, header_source = endpoint.header_source,
        sealed_secret = endpoint.sealed_secret, public_key = endpoint.public_key,
        retired_secrets = endpoint.retired_secrets, retired_until = endpoint.retired_until,
        sealed_credentials = endpoint.sealed_credentials, sealed_headers = endpoint.sealed_headers,
        sealed_certificate = endpoint.sealed_certificate, sealed_oauth = endpoint.sealed_oauth,
        token_url = endpoint.token_url, updated_at = endpoint.updated_at
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    PERFORM angarium_internal.note_change(endpoint.id, endpoint.owner);
END
$$;

CREATE FUNCTION angarium.create_endpoint(
    url text,
    subscribed_events text[] DEFAULT '{*}',
    owner anycompatible DEFAULT '(application)'::text,
    name text DEFAULT NULL,
    status text DEFAULT 'enabled',
    custom_headers jsonb DEFAULT NULL,
    allow_private_network boolean DEFAULT false,
    allowed_networks text[] DEFAULT NULL,
    secret text DEFAULT NULL,
    signing jsonb DEFAULT NULL,
    envelope text DEFAULT NULL,
    retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL,
    max_concurrency integer DEFAULT NULL,
    rate_limit double precision DEFAULT NULL,
    filter jsonpath DEFAULT NULL,
    open_timeout interval DEFAULT NULL,
    http_timeout interval DEFAULT NULL,
    signer regproc DEFAULT NULL,
    header_source regproc DEFAULT NULL,
    client_certificate text DEFAULT NULL,
    oauth jsonb DEFAULT NULL,
    OUT id uuid,
    OUT signing_secret text
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.new_endpoint(
        angarium_internal.parse_owner(owner),
        angarium_internal.parse_choice('status', coalesce(status, 'enabled'), 'enabled', 'unverified', 'paused'),
        one_off => false);
BEGIN
    endpoint := angarium_internal.configure_address(endpoint, url, allow_private_network, allowed_networks, oauth);
    endpoint := angarium_internal.configure(endpoint, subscribed_events, name, custom_headers, signing, envelope,
        retry_schedule, retry_on, max_concurrency, rate_limit, filter, open_timeout, http_timeout, signer, header_source,
        client_certificate);
    signing_secret := angarium_internal.insert_endpoint(endpoint, secret);
    id := endpoint.id;
END
$$;
SELECT angarium_internal.describe('create_endpoint',
    'Registers a URL for an owner''s events. Returns its id and signing secret.');

CREATE FUNCTION angarium.update_endpoint(
    id uuid,
    url text DEFAULT NULL,
    subscribed_events text[] DEFAULT NULL,
    name text DEFAULT NULL,
    custom_headers jsonb DEFAULT NULL,
    allow_private_network boolean DEFAULT NULL,
    allowed_networks text[] DEFAULT NULL,
    signing jsonb DEFAULT NULL,
    envelope text DEFAULT NULL,
    retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL,
    max_concurrency integer DEFAULT NULL,
    rate_limit double precision DEFAULT NULL,
    filter jsonpath DEFAULT NULL,
    open_timeout interval DEFAULT NULL,
    http_timeout interval DEFAULT NULL,
    signer regproc DEFAULT NULL,
    header_source regproc DEFAULT NULL,
    client_certificate text DEFAULT NULL,
    oauth jsonb DEFAULT NULL,
    reset text[] DEFAULT NULL
) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    before angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
    after angarium_internal.endpoints := angarium_internal.reset_options(before, reset);
BEGIN
    after := angarium_internal.configure_address(after, url, allow_private_network, allowed_networks, oauth);
    after := angarium_internal.configure(after, subscribed_events, name, custom_headers, signing, envelope,
        retry_schedule, retry_on, max_concurrency, rate_limit, filter, open_timeout, http_timeout, signer, header_source,
        client_certificate);
    -- A key of one kind cannot sign as the other.
    IF angarium_internal.wants_ed25519(after.signing) <> angarium_internal.wants_ed25519(before.signing)
        AND angarium_internal.wants_ed25519(after.signing) = (after.public_key IS NULL) THEN
        after := angarium_internal.with_secret(after, angarium_internal.generate_secret(ed25519 => after.public_key IS NULL));
    ELSIF (after.signing, after.signer IS NULL) IS DISTINCT FROM (before.signing, before.signer IS NULL) THEN
        PERFORM angarium_internal.fitting_secret(after, angarium_internal.unseal(id, 'secret', after.sealed_secret));
    END IF;
    PERFORM angarium_internal.save_endpoint(after);
END
$$;
SELECT angarium_internal.describe('update_endpoint',
    'Changes the options that are given. Those named in reset go back to their defaults first.');

CREATE FUNCTION angarium.delete_endpoint(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
BEGIN
    DELETE FROM angarium_internal.endpoints e WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    PERFORM angarium_internal.note_change(endpoint.id, endpoint.owner);
END
$$;
SELECT angarium_internal.describe('delete_endpoint',
    'Deletes an endpoint with its secrets, and cancels what is queued. Its history stays.');
-- The one place where a status changes. The caller has locked the endpoint's row.
-- The worker then holds or cancels what is queued, so no race with a dispatch can strand a delivery.
CREATE FUNCTION angarium_internal.set_status(endpoint angarium_internal.endpoints, new_status text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    IF endpoint.status = new_status THEN
        RETURN;
    END IF;
    UPDATE angarium_internal.endpoints e
    SET status = new_status, status_changed_at = moment, updated_at = moment
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner);
    PERFORM angarium_internal.note_change(endpoint.id, endpoint.owner);

    IF new_status IN ('disabled', 'gone') THEN
        PERFORM angarium_internal.announce_endpoint(
            'endpoint_deactivated', endpoint, CASE new_status WHEN 'gone' THEN 'gone' ELSE 'consecutive_failures' END);
    ELSIF new_status = 'enabled' AND endpoint.status IN ('disabled', 'gone') THEN
        PERFORM angarium_internal.announce_endpoint('endpoint_recovered', endpoint, 'enabled');
    ELSIF new_status = 'enabled' AND endpoint.status = 'unverified' THEN
        PERFORM angarium_internal.announce_endpoint('endpoint_verified', endpoint, NULL);
    END IF;
END
$$;

CREATE FUNCTION angarium.pause_endpoint(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    PERFORM angarium_internal.set_status(angarium_internal.lock_endpoint(id), 'paused');
END
$$;
SELECT angarium_internal.describe('pause_endpoint', 'Holds an endpoint''s queued deliveries, and queues no new ones.');

CREATE FUNCTION angarium.enable_endpoint(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
BEGIN
    UPDATE angarium_internal.endpoints e SET consecutive_failures = 0
    WHERE (e.id, e.owner) = (endpoint.id, endpoint.owner) AND e.consecutive_failures > 0;
    PERFORM angarium_internal.set_status(endpoint, 'enabled');
END
$$;
SELECT angarium_internal.describe('enable_endpoint', 'Enables an endpoint from any status, and clears its count of failures.');

CREATE FUNCTION angarium.verify_endpoint(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
BEGIN
    IF endpoint.status = 'unverified' THEN
        PERFORM angarium_internal.set_status(endpoint, 'enabled');
    END IF;
END
$$;
SELECT angarium_internal.describe('verify_endpoint', 'Enables an unverified endpoint. Any other status stays.');

-- Applies a batch of the worker's results to their endpoint. Returns false, having done nothing,
-- if another transaction holds the row.
CREATE FUNCTION angarium_internal.count_results(
    endpoint_id uuid, endpoint_owner text, succeeded boolean, failures integer, gone boolean, disable_after integer
) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = auto AS $$
DECLARE
    endpoint angarium_internal.endpoints;
    has_recovered boolean;
BEGIN
    SELECT succeeded AND consecutive_failures > 0 AND status = 'enabled' INTO has_recovered
    FROM angarium_internal.endpoints WHERE (id, owner) = (endpoint_id, endpoint_owner) FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE angarium_internal.endpoints e
    SET consecutive_failures = least(CASE WHEN succeeded THEN 0 ELSE e.consecutive_failures END, 1 << 30) + failures
    WHERE (e.id, e.owner) = (endpoint_id, endpoint_owner)
    RETURNING e.* INTO endpoint;
    IF has_recovered THEN
        PERFORM angarium_internal.announce_endpoint('endpoint_recovered', endpoint, 'delivered');
    END IF;
    PERFORM angarium_internal.set_status(endpoint, CASE
        WHEN gone THEN 'gone'
        WHEN endpoint.status = 'unverified' AND succeeded THEN 'enabled'
        WHEN endpoint.status = 'enabled' AND endpoint.consecutive_failures >= disable_after THEN 'disabled'
        ELSE endpoint.status
    END);
    RETURN true;
END
$$;
CREATE FUNCTION angarium_internal.parse_secret(secret text, signing text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_secret_wrapper';

CREATE FUNCTION angarium_internal.generate_secret(ed25519 boolean DEFAULT false) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'generate_secret_wrapper';

CREATE FUNCTION angarium_internal.public_key(secret text) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'public_key_wrapper';

CREATE FUNCTION angarium_internal.wants_ed25519(signing jsonb) RETURNS boolean
IMMUTABLE LANGUAGE sql
RETURN lower(btrim(signing ->> 'scheme', E' \t\r\n')) IS NOT DISTINCT FROM 'ed25519';

-- The secret as it is stored, if it suits the way that the endpoint signs.
CREATE FUNCTION angarium_internal.fitting_secret(endpoint angarium_internal.endpoints, secret text) RETURNS text
IMMUTABLE LANGUAGE sql
RETURN angarium_internal.parse_secret(
    secret, CASE WHEN (endpoint).signer IS NULL THEN coalesce((endpoint).signing, '{}')::text END);

CREATE FUNCTION angarium.signing_secret(id uuid) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.find_endpoint(id);
BEGIN
    RETURN angarium_internal.unseal(endpoint.id, 'secret', endpoint.sealed_secret);
END
$$;
SELECT angarium_internal.describe('signing_secret', 'An endpoint''s current signing secret.');

-- The retired secrets after a rotation: the one that was current, and those whose window is still open.
CREATE FUNCTION angarium_internal.retire(
    current_secret bytea, INOUT secrets bytea[], INOUT until timestamptz[], grace interval
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    grace := coalesce(grace, current_setting('angarium.signing_secret_grace_period')::interval);
    IF grace NOT BETWEEN '0' AND '100 years' THEN
        RAISE EXCEPTION 'grace must be between 0 and 100 years'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'To drop the older secrets at once, pass grace => ''0''.';
    END IF;
    SELECT coalesce(array_agg(old.sealed), '{}'), coalesce(array_agg(old.ends), '{}') INTO secrets, until
    FROM unnest(current_secret || secrets, (moment + grace) || until) AS old (sealed, ends)
    WHERE old.ends > moment AND old.sealed IS NOT NULL AND grace > '0';
    -- Each one costs a signature on every request.
    IF cardinality(secrets) > 32 THEN
        RAISE EXCEPTION 'at most 32 rotated secrets can be in their grace window'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Wait for one to expire, or drop them with grace => ''0''.';
    END IF;
END
$$;

-- The endpoint with a new secret. The one that it had, if any, is retired.
CREATE FUNCTION angarium_internal.with_secret(endpoint angarium_internal.endpoints, secret text, grace interval DEFAULT NULL)
RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    secret := angarium_internal.fitting_secret(endpoint, secret);
    SELECT * INTO endpoint.retired_secrets, endpoint.retired_until
    FROM angarium_internal.retire(endpoint.sealed_secret, endpoint.retired_secrets, endpoint.retired_until, grace);
    endpoint.sealed_secret := angarium_internal.seal(endpoint.id, 'secret', secret);
    endpoint.public_key := angarium_internal.public_key(secret);
    RETURN endpoint;
END
$$;

CREATE FUNCTION angarium.rotate_secret(id uuid, secret text DEFAULT NULL, grace interval DEFAULT NULL) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints := angarium_internal.lock_endpoint(id);
BEGIN
    secret := coalesce(secret, angarium_internal.generate_secret(ed25519 => endpoint.public_key IS NOT NULL));
    endpoint.updated_at := clock_timestamp();
    PERFORM angarium_internal.save_endpoint(angarium_internal.with_secret(endpoint, secret, grace));
    RETURN angarium_internal.fitting_secret(endpoint, secret);
END
$$;
SELECT angarium_internal.describe('rotate_secret',
    'Gives an endpoint a new secret, and returns it. The old one also signs until the grace window ends.');
-- Users' functions that have a say in each attempt: the URL predicate, header sources and signers.

CREATE FUNCTION angarium_internal.flaw_in_headers(headers text, from_signer boolean) RETURNS text
IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'flaw_in_headers_wrapper';

CREATE FUNCTION angarium_internal.wrap(envelope text, id uuid, event text, created_at timestamptz, payload json)
RETURNS text IMMUTABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'wrap_wrapper';

CREATE FUNCTION angarium.set_url_predicate(predicate regproc) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    made angarium_internal.handler := angarium_internal.make_handler(predicate, 'text', 'boolean');
BEGIN
    DELETE FROM angarium_internal.url_predicate WHERE only_row;
    IF predicate IS NOT NULL THEN
        INSERT INTO angarium_internal.url_predicate (handler) VALUES (made);
    END IF;
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;
SELECT angarium_internal.describe('set_url_predicate',
    'Sets the function(url text) that must return true at registration and before each attempt. NULL removes it.');

-- What the hooks say about one attempt.
CREATE TYPE angarium_internal.hook_answer AS (blocked boolean, error text, timed_out boolean, headers jsonb);

CREATE FUNCTION angarium_internal.ask_url_predicate(endpoint angarium_internal.endpoints)
RETURNS angarium_internal.hook_answer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    predicate angarium_internal.handler := (SELECT handler FROM angarium_internal.url_predicate);
    url text;
    call record;
BEGIN
    FOREACH url IN ARRAY ARRAY[endpoint.url, endpoint.token_url] LOOP
        CONTINUE WHEN url IS NULL OR predicate IS NULL;
        SELECT * INTO call FROM angarium_internal.call_handler(predicate, url);
        IF call.result IS DISTINCT FROM 'true' THEN
            RETURN (call.error IS NULL, coalesce(call.error, 'endpoint URL is refused by ' || predicate.function),
                    call.timed_out, NULL::jsonb);
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

CREATE FUNCTION angarium_internal.check_url_predicate(endpoint angarium_internal.endpoints) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer angarium_internal.hook_answer := angarium_internal.ask_url_predicate(endpoint);
BEGIN
    IF answer.error IS NOT NULL THEN
        RAISE EXCEPTION 'endpoint URL is refused'
            USING ERRCODE = 'invalid_parameter_value', DETAIL = answer.error,
                  HINT = 'Use a URL that the function of set_url_predicate accepts.';
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.request_body(endpoint angarium_internal.endpoints, delivery_id uuid, event_id uuid)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    e angarium_internal.events;
BEGIN
    SELECT * INTO e FROM angarium_internal.events WHERE id = event_id AND owner = endpoint.owner;
    RETURN angarium_internal.wrap(endpoint.envelope, delivery_id, coalesce(e.wire_type, e.name), e.created_at, e.payload);
END
$$;

-- Adds the headers that a function returns to the answer.
CREATE FUNCTION angarium_internal.ask_for_headers(
    answer angarium_internal.hook_answer, handler angarium_internal.handler, request jsonb, is_signer boolean
) RETURNS angarium_internal.hook_answer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    headers text;
BEGIN
    SELECT call.result, call.error, call.timed_out INTO headers, answer.error, answer.timed_out
    FROM angarium_internal.call_handler(handler, request, request ->> 'secret') AS call;
    IF answer.error IS NULL AND is_signer AND coalesce(headers, '{}') = '{}' THEN
        answer.error := handler.function || ' failed: it returned no header';
    END IF;
    answer.error := coalesce(answer.error, handler.function || ' failed: '
        || angarium_internal.flaw_in_headers(headers, is_signer));
    IF answer.error IS NULL THEN
        SELECT coalesce(answer.headers, '{}') || coalesce(jsonb_object_agg(lower(btrim(key)), value), '{}')
        INTO answer.headers FROM jsonb_each(headers::jsonb);
    END IF;
    RETURN answer;
END
$$;

CREATE FUNCTION angarium_internal.ask_hooks(
    endpoint angarium_internal.endpoints, delivery angarium.deliveries, at timestamptz
) RETURNS angarium_internal.hook_answer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer angarium_internal.hook_answer := angarium_internal.ask_url_predicate(endpoint);
    request jsonb;
BEGIN
    IF answer.error IS NOT NULL OR endpoint.header_source IS NULL AND endpoint.signer IS NULL THEN
        RETURN answer;
    END IF;
    request := jsonb_build_object(
        'id', delivery.id, 'timestamp', floor(extract(epoch FROM at)), 'event', delivery.event,
        'attempt', delivery.attempt_count + 1, 'endpoint_id', endpoint.id, 'owner', endpoint.owner, 'url', endpoint.url,
        'body', angarium_internal.request_body(endpoint, delivery.id, delivery.event_id));
    IF endpoint.header_source IS NOT NULL THEN
        answer := angarium_internal.ask_for_headers(answer, endpoint.header_source, request, is_signer => false);
    END IF;
    IF endpoint.signer IS NOT NULL AND answer.error IS NULL THEN
        request := request || jsonb_build_object('secret',
            angarium_internal.unseal(endpoint.id, 'secret', endpoint.sealed_secret));
        answer := angarium_internal.ask_for_headers(answer, endpoint.signer, request, is_signer => true);
    END IF;
    RETURN answer;
END
$$;

-- Picks the next endpoint with calls after the given one, round and round. The try is committed
-- before any hook runs, so that a hook which kills its worker is not run for ever.
CREATE FUNCTION angarium_internal.take_hook_calls(last_endpoint uuid, resting uuid[]) RETURNS uuid
LANGUAGE sql
BEGIN ATOMIC
    UPDATE angarium_internal.hook_calls SET tries = tries + 1
    WHERE id = coalesce(
        (SELECT id FROM angarium_internal.hook_calls WHERE answered_by IS NULL AND endpoint_id <> ALL (resting)
         AND endpoint_id > last_endpoint ORDER BY endpoint_id, id LIMIT 1),
        (SELECT id FROM angarium_internal.hook_calls WHERE answered_by IS NULL AND endpoint_id <> ALL (resting)
         ORDER BY endpoint_id, id LIMIT 1))
    RETURNING endpoint_id;
END;

-- Answers one endpoint's calls for a short turn.
CREATE FUNCTION angarium_internal.answer_hook_calls(endpoint_id uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    turn_ends timestamptz := clock_timestamp() + '20ms';
    endpoint angarium_internal.endpoints;
    delivery angarium.deliveries;
    call angarium_internal.hook_calls;
    answer angarium_internal.hook_answer;
BEGIN
    -- Nothing may be left for the commit, which has the worker's rights.
    SET CONSTRAINTS ALL IMMEDIATE;
    FOR call IN
        SELECT * FROM angarium_internal.hook_calls c
        WHERE c.endpoint_id = answer_hook_calls.endpoint_id AND c.answered_by IS NULL ORDER BY c.id
    LOOP
        IF endpoint.id IS NULL THEN
            SELECT * INTO endpoint FROM angarium_internal.endpoints e WHERE (e.id, e.owner) = (call.endpoint_id, call.owner);
        END IF;
        SELECT q.id, q.event_id, q.event, q.attempt_count
        INTO delivery.id, delivery.event_id, delivery.event, delivery.attempt_count
        FROM angarium_internal.queue q WHERE (q.id, q.owner, q.claimed_by) = (call.delivery_id, call.owner, call.claimed_by);
        IF delivery.id IS NULL OR endpoint.id IS NULL THEN
            answer := (false, 'the delivery was withdrawn', false, NULL::jsonb);
        ELSIF angarium_internal.is_out_of_tries(call.tries) THEN
            answer := (false, 'a hook failed: its worker stopped each time', true, NULL::jsonb);
        -- After one timeout the rest fail alike, so that other endpoints wait only once.
        ELSIF answer.timed_out IS NOT TRUE THEN
            answer := angarium_internal.ask_hooks(endpoint, delivery, clock_timestamp());
        END IF;
        UPDATE angarium_internal.hook_calls c
        SET answered_by = pg_current_xact_id(), blocked = answer.blocked IS TRUE, error = answer.error,
            sealed_headers = angarium_internal.seal(c.id, 'headers', answer.headers::text)
        WHERE (c.id, c.owner) = (call.id, call.owner);
        EXIT WHEN clock_timestamp() > turn_ends AND answer.timed_out IS NOT TRUE;
    END LOOP;
    PERFORM pg_advisory_unlock_all(), angarium_internal.wake_worker('deliver');
END
$$;
-- Sending to one place, whatever anyone subscribes to.

CREATE FUNCTION angarium_internal.enqueue_for(endpoint uuid, owner text, event text, payload anyelement, force boolean)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'enqueue_for_wrapper';

-- Each is made for the three types of payload, like dispatch. %1$s is the type.
DO $do$
DECLARE
    payload_type text;
BEGIN
    FOREACH payload_type IN ARRAY '{jsonb, json, text}'::text[] LOOP
        EXECUTE format($create$

CREATE FUNCTION angarium.ping(endpoint uuid, payload %1$s %2$s, force boolean DEFAULT true) RETURNS uuid
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE sql
RETURN angarium_internal.enqueue_for(
    endpoint, (angarium_internal.find_endpoint(endpoint)).owner, 'angarium.ping', coalesce(payload, '{}'), force IS NOT FALSE);

CREATE FUNCTION angarium.send(
    url text,
    event text,
    payload %1$s,
    owner anycompatible DEFAULT '(application)'::text,
    custom_headers jsonb DEFAULT NULL,
    allow_private_network boolean DEFAULT false,
    allowed_networks text[] DEFAULT NULL,
    secret text DEFAULT NULL,
    signing jsonb DEFAULT NULL,
    envelope text DEFAULT NULL,
    retry_schedule text DEFAULT NULL,
    retry_on text DEFAULT NULL,
    OUT delivery_id uuid,
    OUT signing_secret text
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    endpoint angarium_internal.endpoints :=
        angarium_internal.new_endpoint(angarium_internal.parse_owner(owner), 'enabled', one_off => true);
BEGIN
    endpoint := angarium_internal.configure_address(endpoint, url, allow_private_network, allowed_networks);
    endpoint := angarium_internal.configure(endpoint, '{}', NULL, custom_headers, signing, envelope, retry_schedule, retry_on);
    signing_secret := angarium_internal.insert_endpoint(endpoint, secret);
    delivery_id := angarium_internal.enqueue_for(
        endpoint.id, endpoint.owner, angarium_internal.parse_event_name(event), payload, force => false);
END
$$;

        -- Only one overload can have a default, or ping(endpoint) would be ambiguous.
        $create$, payload_type, CASE payload_type WHEN 'text' THEN $$DEFAULT '{}'$$ END);
    END LOOP;
END
$do$;

SELECT angarium_internal.describe('ping',
    'Sends angarium.ping to an endpoint, by default whatever its status. Returns the delivery''s id.');
SELECT angarium_internal.describe('send',
    'Sends one event to a URL, with no endpoint to register. Returns the delivery''s id and the secret.');
-- Acting on one delivery. These mark its queue row; the worker does the rest.

CREATE FUNCTION angarium_internal.find_delivery(delivery_id uuid) RETURNS angarium.deliveries
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    delivery angarium.deliveries;
BEGIN
    SELECT * INTO delivery FROM angarium.deliveries WHERE id = delivery_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'delivery % does not exist', delivery_id
            USING ERRCODE = 'no_data_found',
                  HINT = 'Look its id up in angarium.deliveries. What dispatch returns is the event_id there.';
    END IF;
    RETURN delivery;
END
$$;

CREATE FUNCTION angarium.redeliver(delivery uuid, force boolean DEFAULT false) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium.deliveries;
    moment timestamptz := clock_timestamp();
    ended angarium_internal.finished;
    event record;
    due timestamptz := CASE WHEN force THEN '-infinity' ELSE moment END;
BEGIN
    -- The row can move between the two tables while this waits for its lock.
    LOOP
        known := angarium_internal.find_delivery(delivery);
        PERFORM angarium_internal.find_endpoint(known.endpoint_id);

        -- An attempt that is under way ends first; restart tells the worker to begin again then.
        UPDATE angarium_internal.queue q
        SET due_at = due, forced = force IS TRUE, canceled = false, queued_by = DEFAULT, updated_at = moment,
            restart = q.claimed_by IS NOT NULL,
            attempt_count = CASE WHEN q.claimed_by IS NULL THEN 0 ELSE q.attempt_count END
        WHERE (q.id, q.owner) = (known.id, known.owner);
        EXIT WHEN FOUND;

        DELETE FROM angarium_internal.finished f WHERE (f.id, f.owner) = (known.id, known.owner) RETURNING f.* INTO ended;
        CONTINUE WHEN NOT FOUND;
        SELECT e.payload_bytes, e.ordering_key, e.ordinal INTO event
        FROM angarium_internal.events e WHERE (e.id, e.owner) = (ended.event_id, ended.owner);
        INSERT INTO angarium_internal.queue
            (id, endpoint_id, event_id, owner, event, created_at, last_attempt_at, due_at, forced, payload_bytes,
             ordering_key, ordinal)
        VALUES (ended.id, ended.endpoint_id, ended.event_id, ended.owner, ended.event, ended.created_at, ended.last_attempt_at,
                due, force IS TRUE, coalesce(event.payload_bytes, 0), event.ordering_key, event.ordinal);
        EXIT;
    END LOOP;
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;
SELECT angarium_internal.describe('redeliver',
    'Sends a delivery again from any state, with the same id and a new retry cycle.');

CREATE FUNCTION angarium.cancel(delivery uuid) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium.deliveries := angarium_internal.find_delivery(delivery);
    moment timestamptz := clock_timestamp();
    is_claimed boolean;
BEGIN
    UPDATE angarium_internal.queue q
    SET canceled = true, restart = false, forced = false, due_at = '-infinity', queued_by = DEFAULT, updated_at = moment
    WHERE (q.id, q.owner) = (known.id, known.owner) AND NOT q.canceled
    RETURNING q.claimed_by IS NOT NULL INTO is_claimed;
    IF is_claimed THEN
        PERFORM angarium_internal.note_change(known.endpoint_id, known.owner);
    END IF;
    PERFORM angarium_internal.wake_worker('deliver');
    RETURN is_claimed IS NOT NULL;
END
$$;
SELECT angarium_internal.describe('cancel', 'Cancels a delivery that has not ended. Returns whether it did.');

-- A procedure that commits can have no SET clause, so every name in it is qualified.
CREATE PROCEDURE angarium.wait_for(
    delivery uuid,
    timeout interval DEFAULT '30s',
    first_attempt boolean DEFAULT false,
    INOUT state text DEFAULT NULL,
    INOUT response_code integer DEFAULT NULL,
    INOUT response_body text DEFAULT NULL,
    INOUT error text DEFAULT NULL
)
LANGUAGE plpgsql AS $$
DECLARE
    deadline pg_catalog.timestamptz := pg_catalog.clock_timestamp() OPERATOR(pg_catalog.+) COALESCE(timeout, '30s');
    attempts integer;
    pause double precision := 0.002;
BEGIN
    LOOP
        -- The worker sees only what has committed, and a long wait must hold no snapshot.
        COMMIT;
        SELECT d.state, d.attempt_count, a.response_code, a.response_body, a.error
        INTO state, attempts, response_code, response_body, error
        FROM angarium.deliveries d
        LEFT JOIN angarium.delivery_attempts a ON a.delivery_id OPERATOR(pg_catalog.=) d.id
        WHERE d.id OPERATOR(pg_catalog.=) delivery
        ORDER BY a.created_at DESC LIMIT 1;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'delivery % does not exist', delivery
                USING ERRCODE = 'no_data_found',
                      HINT = 'Pass an id from angarium.deliveries, or one that ping or send returned.';
        END IF;
        EXIT WHEN state OPERATOR(pg_catalog.<>) ALL ('{pending, delivering}')
            OR first_attempt AND attempts OPERATOR(pg_catalog.>) 0
            OR pg_catalog.clock_timestamp() OPERATOR(pg_catalog.>=) deadline;
        PERFORM pg_catalog.pg_sleep(pause);
        pause := LEAST(pause OPERATOR(pg_catalog.*) 1.5, 0.1);
    END LOOP;
END
$$;
SELECT angarium_internal.describe('wait_for',
    'Commits, then waits until a delivery has ended or the time is up. Returns its state and last response.');
-- Each row is moved, not copied, so two replays cannot both queue it.
CREATE FUNCTION angarium.replay(endpoint uuid, since timestamptz, until timestamptz DEFAULT NULL) RETURNS bigint
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan LANGUAGE plpgsql AS $$
DECLARE
    known angarium_internal.endpoints := angarium_internal.find_endpoint(endpoint);
    first_id uuid;
    moment timestamptz := clock_timestamp();
    hurried bigint;
    queued bigint;
BEGIN
    until := coalesce(until, 'infinity');
    IF since IS NULL OR since > until THEN
        RAISE EXCEPTION 'since must be a time no later than until'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give the start of the span, such as now() - interval ''1 day''.';
    ELSIF known.status NOT IN ('enabled', 'paused') THEN
        RAISE EXCEPTION 'endpoint is %, so what is replayed would be canceled', known.status
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Enable the endpoint first.';
    END IF;
    -- An id is made a moment before its event's time is read.
    first_id := angarium_internal.last_id_at(since - interval '1 hour');

    UPDATE angarium_internal.queue q SET due_at = moment, queued_by = DEFAULT, updated_at = moment
    FROM angarium_internal.events e
    WHERE (q.endpoint_id, q.owner) = (known.id, known.owner) AND q.due_at > moment AND q.due_at < 'infinity'
      AND q.attempt_count > 0 AND q.event <> 'angarium.ping'
      AND (e.id, e.owner) = (q.event_id, q.owner) AND e.created_at >= since AND e.created_at < until;
    GET DIAGNOSTICS hurried = ROW_COUNT;

    WITH failed AS (
        DELETE FROM angarium_internal.finished f USING angarium_internal.events e
        WHERE (f.endpoint_id, f.owner) = (known.id, known.owner) AND f.id > first_id
          AND f.state <> 'succeeded' AND NOT f.withdrawn AND f.event <> 'angarium.ping'
          AND (e.id, e.owner) = (f.event_id, f.owner) AND e.created_at >= since AND e.created_at < until
        RETURNING f.id, f.created_at, f.last_attempt_at, e.id AS event_id, e.name, e.payload_bytes, e.deliver_at,
                  e.ordering_key, e.ordinal
    ), missed AS (
        DELETE FROM angarium_internal.missed m USING angarium_internal.events e
        WHERE (m.endpoint_id, m.owner) = (known.id, known.owner) AND m.event_id > first_id
          AND (e.id, e.owner) = (m.event_id, m.owner) AND e.created_at >= since AND e.created_at < until
        RETURNING NULL::uuid, NULL::timestamptz, NULL::timestamptz, e.id, e.name, e.payload_bytes, e.deliver_at,
                  e.ordering_key, e.ordinal
    ), revived AS MATERIALIZED (
        SELECT coalesce(r.id, angarium_internal.new_id()), known.id AS endpoint_id, r.event_id,
               greatest(r.deliver_at, clock_timestamp()), coalesce(r.created_at, clock_timestamp()) AS created_at,
               r.payload_bytes, (r.deliver_at > statement_timestamp()) IS TRUE AS scheduled, known.owner, r.name,
               r.last_attempt_at, r.ordinal, r.ordering_key
        FROM (TABLE failed UNION ALL TABLE missed ORDER BY event_id) r
    )
    INSERT INTO angarium_internal.queue (id, endpoint_id, event_id, due_at, created_at, payload_bytes, scheduled, owner, event,
        last_attempt_at, ordinal, ordering_key)
    SELECT * FROM revived;
    GET DIAGNOSTICS queued = ROW_COUNT;
    PERFORM angarium_internal.wake_worker('deliver');
    RETURN hurried + queued;
END
$$;
SELECT angarium_internal.describe('replay',
    'Queues the events of a span that failed at an endpoint, or that it missed while it was off. Returns how many.');
-- A watch is two triggers on the user's table, so it is dumped, restored and dropped with it.
-- The second never fires: Postgres keeps its column list right through renames and in partitions.

CREATE FUNCTION angarium_internal.on_watched_write() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'on_watched_write_wrapper';

CREATE FUNCTION angarium_internal.watchable(relation regclass) RETURNS pg_class
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known pg_class;
BEGIN
    SELECT * INTO known FROM pg_class WHERE oid = relation;
    IF NOT FOUND OR known.relkind NOT IN ('r', 'p') OR known.relnamespace = 'angarium_internal'::regnamespace THEN
        RAISE EXCEPTION '% is not one of your tables', coalesce(relation::text, 'NULL')
            USING ERRCODE = 'wrong_object_type', HINT = 'For a view, watch the tables under it.';
    END IF;
    IF NOT pg_has_role(angarium_internal.caller(), known.relowner, 'USAGE') THEN
        RAISE EXCEPTION 'must be owner of table %', relation
            USING ERRCODE = 'insufficient_privilege', HINT = 'Call this as the table''s owner.';
    END IF;
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = 'angarium_watch' AND tgparentid <> 0) THEN
        RAISE EXCEPTION '% is watched as a partition', relation
            USING ERRCODE = 'wrong_object_type', HINT = 'Give the partitioned table.';
    END IF;
    -- Citus wants to be told that a trigger on a shard keeps to its own node, as this one does.
    PERFORM set_config('citus.enable_unsafe_triggers', 'on', true) WHERE angarium_internal.is_distributed();
    RETURN known;
END
$$;

-- The name as it is stored, or else as it would be written in a query.
CREATE FUNCTION angarium_internal.find_column(relation regclass, given text) RETURNS pg_attribute
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known pg_attribute;
BEGIN
    SELECT * INTO known FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
      AND (attname::text IN (given, lower(btrim(given))) OR quote_ident(attname) = btrim(given))
    ORDER BY attname::text = given DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'column % of % does not exist', quote_nullable(left(given, 64)), relation
            USING ERRCODE = 'undefined_column', HINT = 'Give each name as its own array element, in its letter case.';
    ELSIF known.attgenerated = 'v' THEN
        RAISE EXCEPTION 'column % is virtual, so a trigger cannot read it', quote_ident(known.attname)
            USING ERRCODE = 'feature_not_supported', HINT = 'List the columns that it is made from.';
    END IF;
    RETURN known;
END
$$;

-- A column whose values are spelt alike under every session's settings.
CREATE FUNCTION angarium_internal.find_key_column(relation regclass, given text) RETURNS name
STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known pg_attribute := angarium_internal.find_column(relation, given);
BEGIN
    -- A domain has its base type's category and output function.
    IF NOT (SELECT typcategory IN ('S', 'E') OR typoutput = ANY ('{int2out, int4out, int8out, numeric_out, uuid_out}'::regproc[])
            FROM pg_type WHERE oid = known.atttypid) THEN
        RAISE EXCEPTION 'column % has type %', quote_ident(known.attname), known.atttypid::regtype
            USING ERRCODE = 'datatype_mismatch', HINT = 'For an owner or an order, give a column of text, integers or uuids.';
    END IF;
    RETURN known.attname;
END
$$;

CREATE FUNCTION angarium.unwatch(relation regclass) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    own name;
BEGIN
    PERFORM angarium_internal.watchable(relation);
    FOR own IN
        SELECT tgname FROM pg_trigger WHERE tgrelid = relation AND tgfoid = 'angarium_internal.on_watched_write'::regproc
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', own, relation);
    END LOOP;
    RETURN FOUND;
END
$$;
SELECT angarium_internal.describe('unwatch', 'Stops a table''s events. Returns whether it was watched.');

CREATE FUNCTION angarium.watch(
    relation regclass, events text, columns text[], owner_column text DEFAULT NULL, ordering_column text DEFAULT NULL
) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known pg_class := angarium_internal.watchable(relation);
    owner name := angarium_internal.find_key_column(relation, owner_column);
    ordering name := angarium_internal.find_key_column(relation, ordering_column);
    sent name[];
    tracked name[];
BEGIN
    events := angarium_internal.parse_event_name(events);
    PERFORM angarium_internal.parse_event_name(events || '.created');
    IF coalesce(cardinality(columns), 0) = 0 THEN
        RAISE EXCEPTION 'columns must name at least one column'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'List what receivers may see, such as ''{id, total}''.';
    ELSIF known.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = relation) THEN
        RAISE EXCEPTION '% has child tables, whose writes would be missed', relation
            USING ERRCODE = 'feature_not_supported', HINT = 'Use declarative partitioning, or watch each child.';
    END IF;
    sent := ARRAY(
        SELECT c.attname FROM unnest(columns) WITH ORDINALITY AS given (name, place),
            angarium_internal.find_column(relation, given.name) c
        GROUP BY 1 ORDER BY min(given.place));
    tracked := sent || ARRAY(SELECT DISTINCT n FROM unnest(ARRAY[owner, ordering]) n WHERE n <> ALL (sent));

    PERFORM angarium.unwatch(relation);
    EXECUTE format(
        'CREATE TRIGGER angarium_watch AFTER INSERT OR UPDATE OR DELETE ON %1$s
         FOR EACH ROW EXECUTE FUNCTION angarium_internal.on_watched_write(%2$L, %3$s, %4$s, %5$s)',
        relation, events,
        coalesce(array_position(tracked, owner), 0), coalesce(array_position(tracked, ordering), 0),
        (SELECT string_agg(quote_literal(n), ', ') FROM unnest(sent) n));
    EXECUTE format(
        'CREATE TRIGGER angarium_watch_columns AFTER UPDATE OF %s ON %s
         FOR EACH ROW WHEN (false) EXECUTE FUNCTION angarium_internal.on_watched_write()',
        (SELECT string_agg(quote_ident(n), ', ') FROM unnest(tracked) n), relation);
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER angarium_watch', relation);
    -- A new partition gets copies of the triggers, in the name of whoever makes it.
    IF known.relkind = 'p' THEN
        EXECUTE format('GRANT EXECUTE ON FUNCTION angarium_internal.on_watched_write TO %s', known.relowner::regrole);
    END IF;
END
$$;
SELECT angarium_internal.describe('watch',
    'Dispatches <events>.created, .updated and .deleted, with the listed columns, for each write to a table.');
CREATE FUNCTION angarium_internal.signed_headers(endpoint uuid, id uuid, body text, hooked text, at timestamptz)
RETURNS TABLE (name text, value text)
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'signed_headers_wrapper';

CREATE FUNCTION angarium.preview(
    delivery uuid, at timestamptz DEFAULT NULL, OUT url text, OUT headers jsonb, OUT body text
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium.deliveries := angarium_internal.find_delivery(delivery);
    endpoint angarium_internal.endpoints := angarium_internal.find_endpoint(known.endpoint_id);
    moment timestamptz := coalesce(at, clock_timestamp());
    answer angarium_internal.hook_answer := angarium_internal.ask_hooks(endpoint, known, moment);
BEGIN
    IF answer.error IS NOT NULL THEN
        RAISE EXCEPTION '%', answer.error
            USING ERRCODE = 'external_routine_exception', HINT = 'An attempt at this delivery would fail in the same way.';
    END IF;
    url := endpoint.url;
    body := angarium_internal.request_body(endpoint, known.id, known.event_id);
    SELECT jsonb_object_agg(h.name, h.value) || jsonb_build_object('content-length', octet_length(body)::text) INTO headers
    FROM angarium_internal.signed_headers(endpoint.id, known.id, body, coalesce(answer.headers, '{}')::text,
        moment) h;
END
$$;
SELECT angarium_internal.describe('preview', 'The signed request that a delivery would be sent as, without sending it.');
-- A request names its source before its owner is known, so a source's name is unique by itself.
CREATE TABLE angarium_internal.sources (
    id uuid PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    owner text COLLATE "C" NOT NULL,
    parent_id uuid,
    -- Changes with the source, its parent and its routes, so that a session can keep what it has read.
    revision uuid NOT NULL,
    -- NULL for a child that shares its parent's, and for a source that only answers challenges.
    verify text,
    options jsonb NOT NULL,
    -- The users' functions that options name, each as a handler.
    functions jsonb NOT NULL,
    sealed_secret bytea,
    retired_secrets bytea[] NOT NULL,
    retired_until timestamptz[] NOT NULL,
    sealed_token bytea,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL
);
CREATE INDEX sources_by_parent ON angarium_internal.sources (parent_id);

CREATE TABLE angarium_internal.routes (
    source_id uuid NOT NULL,
    owner text COLLATE "C" NOT NULL,
    -- '*' takes the keys that have no route of their own.
    key text COLLATE "C" NOT NULL,
    -- NULL follows the source.
    mode text,
    -- For a route by convention, its function is the schema, and via turns a key into a name.
    handler angarium_internal.handler NOT NULL,
    by_convention boolean NOT NULL,
    via angarium_internal.handler,
    -- Projected arguments: each name with its JSON path.
    arguments jsonb,
    PRIMARY KEY (source_id, key, owner)
);

CREATE TABLE angarium_internal.inbox (
    id uuid NOT NULL,
    source_id uuid NOT NULL,
    received_at timestamptz NOT NULL,
    handled_at timestamptz,
    attempt_count integer NOT NULL,
    owner text COLLATE "C" NOT NULL,
    source text NOT NULL,
    state text NOT NULL,
    key text,
    message_id text COLLATE "C",
    url text,
    error text,
    headers jsonb NOT NULL,
    body bytea NOT NULL,
    payload jsonb,
    PRIMARY KEY (id, owner)
) WITH (vacuum_truncate = off);
CREATE UNIQUE INDEX inbox_once ON angarium_internal.inbox (source_id, message_id, owner) WHERE message_id IS NOT NULL;

-- Messages that wait for an async handler.
CREATE TABLE angarium_internal.inbox_queue (
    id uuid NOT NULL,
    source_id uuid NOT NULL,
    due_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    failures integer NOT NULL DEFAULT 0,
    -- Runs that began since one last ended.
    tries integer NOT NULL DEFAULT 0,
    owner text COLLATE "C" NOT NULL,
    PRIMARY KEY (id, owner)
) WITH (fillfactor = 70, vacuum_truncate = off, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX inbox_queue_by_source ON angarium_internal.inbox_queue (source_id, due_at);

SELECT pg_extension_config_dump('angarium_internal.sources', '');
SELECT pg_extension_config_dump('angarium_internal.routes', '');
SELECT pg_extension_config_dump('angarium_internal.inbox', '');
SELECT pg_extension_config_dump('angarium_internal.inbox_queue', '');
CREATE VIEW angarium.sources AS
SELECT s.id, s.owner, s.name, parent.name AS parent, coalesce(s.verify, parent.verify) AS verify, s.options,
       s.created_at, s.updated_at
FROM angarium_internal.sources s
LEFT JOIN angarium_internal.sources parent ON parent.id = s.parent_id;
COMMENT ON VIEW angarium.sources IS 'Who may send webhooks in. Secrets are not shown.';

CREATE VIEW angarium.routes AS
SELECT s.name AS source, r.owner, r.key,
       CASE WHEN NOT r.by_convention THEN (r.handler).function END AS handler,
       CASE WHEN r.by_convention THEN (r.handler).function END AS schema,
       (r.via).function AS via, r.mode, r.arguments, (r.handler).role
FROM angarium_internal.routes r
JOIN angarium_internal.sources s ON s.id = r.source_id;
COMMENT ON VIEW angarium.routes IS 'Which function handles which of a source''s events.';

CREATE VIEW angarium.inbox AS
SELECT i.id, i.owner, i.source, i.key, i.message_id, i.state, i.error, i.attempt_count, q.due_at AS next_attempt_at,
       i.url, i.headers, i.body, i.payload, i.received_at, i.handled_at
FROM angarium_internal.inbox i
LEFT JOIN angarium_internal.inbox_queue q ON (q.id, q.owner) = (i.id, i.owner);
COMMENT ON VIEW angarium.inbox IS 'Verified messages, with their raw bytes and what became of them.';

CREATE TYPE angarium.request AS (
    id uuid, source text, owner text, key text, message_id text, method text, url text,
    headers jsonb, params jsonb, body bytea, payload jsonb, secret text
);
COMMENT ON TYPE angarium.request IS 'A request as a user''s function gets it. Only a verifier is given the secret.';

CREATE TYPE angarium.response AS (status integer, headers jsonb, body text);
COMMENT ON TYPE angarium.response IS 'What receive returns, and what a sync handler may return to shape it.';
-- lz4 is several times faster than the default, but a server can be built without it.
DO $$
BEGIN
    ALTER TABLE angarium_internal.events ALTER payload SET COMPRESSION lz4;
    ALTER TABLE angarium_internal.attempts ALTER response_body SET COMPRESSION lz4;
    ALTER TABLE angarium_internal.inbox ALTER body SET COMPRESSION lz4, ALTER payload SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END
$$;
-- What a source's options mean, and checking them when they are declared.

CREATE FUNCTION angarium_internal.check_verifier(scheme text, options text, secret text) RETURNS void
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'check_verifier_wrapper';

CREATE FUNCTION angarium_internal.preset_options(verify text) RETURNS jsonb
IMMUTABLE LANGUAGE sql
RETURN CASE verify
    WHEN 'standard_webhooks' THEN '{"key": ["$.type", "$.event"], "id": ["webhook-id", "svix-id"]}'::jsonb
    WHEN 'stripe' THEN '{"key": "$.type", "id": "$.id", "body": "json"}'
    WHEN 'github' THEN '{"header": "X-Hub-Signature-256", "prefix": "sha256=",
                         "key": "X-GitHub-Event", "id": "X-GitHub-Delivery", "json_field": "payload"}'
    WHEN 'slack' THEN '{"header": "X-Slack-Signature", "prefix": "v0=", "timestamp_header": "X-Slack-Request-Timestamp",
                        "template": "v0:{timestamp}:{body}", "unit": "seconds",
                        "key": ["$.event.type", "$.type", "$.command"], "id": "$.event_id", "json_field": "payload"}'
    WHEN 'shopify' THEN '{"header": "X-Shopify-Hmac-SHA256", "encoding": "base64",
                          "key": "X-Shopify-Topic", "id": "X-Shopify-Webhook-Id", "body": "json"}'
    -- MessageSid is no id: all the status callbacks of a message share it.
    WHEN 'twilio' THEN '{"key": ["$.MessageStatus", "$.CallStatus", "$.SmsStatus"], "id": "I-Twilio-Idempotency-Token"}'
    ELSE '{}'
END;

-- A source as it works: over its parent's declarations and its preset's. The id that its secrets
-- are sealed under is left in parent_id.
CREATE FUNCTION angarium_internal.in_effect(source angarium_internal.sources) RETURNS angarium_internal.sources
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent angarium_internal.sources;
BEGIN
    IF source.parent_id IS NOT NULL THEN
        SELECT * INTO parent FROM angarium_internal.sources WHERE id = source.parent_id;
        source.options := parent.options || source.options;
        source.functions := parent.functions || source.functions;
    END IF;
    IF source.verify IS NULL AND parent.id IS NOT NULL THEN
        SELECT parent.verify, parent.sealed_secret, parent.retired_secrets, parent.retired_until
        INTO source.verify, source.sealed_secret, source.retired_secrets, source.retired_until;
    ELSE
        source.parent_id := source.id;
    END IF;
    source.options := angarium_internal.preset_options(source.verify) || source.options;
    RETURN source;
END
$$;

CREATE FUNCTION angarium_internal.effective_source(source_id uuid) RETURNS angarium_internal.sources
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources;
BEGIN
    SELECT * INTO source FROM angarium_internal.sources WHERE id = source_id;
    RETURN angarium_internal.in_effect(source);
END
$$;

CREATE FUNCTION angarium_internal.check_selectors(selectors text[]) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_selectors_wrapper';

-- Looks a function up as the caller's sessions would.
CREATE FUNCTION angarium_internal.find_function(name text) RETURNS regproc
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known regproc;
BEGIN
    PERFORM set_config('search_path', s.reset_val, true) FROM pg_settings s WHERE s.name = 'search_path';
    known := pg_catalog.to_regproc(name);
    IF known IS NULL THEN
        RAISE EXCEPTION 'function % does not exist, or is overloaded', name
            USING ERRCODE = 'undefined_function', HINT = 'Create it first, and name it with its schema.';
    END IF;
    RETURN known;
END
$$;

CREATE FUNCTION angarium_internal.is_response_headers(headers jsonb) RETURNS boolean
IMMUTABLE LANGUAGE sql
RETURN jsonb_typeof(headers) = 'object' AND NOT jsonb_path_exists(headers,
    '$.keyvalue() ? (!(@.key like_regex "^[A-Za-z0-9_-]+$") || @.value.type() != "string" || @.value like_regex "[\r\n]")',
    silent => true);

-- The source with these options added to its own. A JSON null removes one.
CREATE FUNCTION angarium_internal.apply_options(source angarium_internal.sources, options jsonb)
RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    option text;
    value jsonb;
    word text;
    is_fit boolean;
BEGIN
    IF jsonb_typeof(options) <> 'object' OR length(options::text) > 65536 THEN
        RAISE EXCEPTION 'options is not a JSON object of at most 64 kB'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give it as ''{"key": "$.type"}''.';
    END IF;
    FOR option, value IN SELECT * FROM jsonb_each(options) LOOP
        option := angarium_internal.parse_choice('source option', option,
            'key', 'id', 'body', 'json_field', 'parser', 'unparseable_status', 'mode', 'otherwise', 'retry_schedule',
            'response', 'header', 'timestamp_header', 'template', 'digest', 'encoding', 'prefix', 'unit',
            'tolerance', 'username', 'realm', 'verifier', 'challenge_required', 'unauthorized_headers',
            'challenge_param', 'challenge_token_param', 'challenge_token', 'challenge', 'challenge_if');
        word := value #>> '{}';
        source.options := source.options - option;
        source.functions := source.functions - option;
        IF option = 'challenge_token' THEN
            source.sealed_token := angarium_internal.seal(source.id, 'token', nullif(btrim(word), ''));
            CONTINUE;
        END IF;
        CONTINUE WHEN word IS NULL;

        is_fit := true;
        CASE option
        WHEN 'verifier', 'parser', 'challenge', 'challenge_if', 'challenge_required' THEN
            source.functions := source.functions || jsonb_build_object(option, angarium_internal.make_handler(
                angarium_internal.find_function(word), 'angarium.request',
                CASE option WHEN 'verifier' THEN 'void' WHEN 'parser' THEN 'jsonb' WHEN 'challenge' THEN 'text'
                    ELSE 'boolean' END::regtype));
        WHEN 'key', 'id' THEN
            IF jsonb_path_exists(value, '$[*] ? (@.type() != "string" || !(@ like_regex "^ *([$]|header:)|-" flag "i"))') THEN
                RAISE EXCEPTION 'invalid source option: % could be a field or a header', option
                    USING ERRCODE = 'invalid_parameter_value',
                          HINT = 'Write a field as ''$.type'', and a header as ''X-Type'' or ''header:Type''.';
            END IF;
            BEGIN
                PERFORM angarium_internal.check_selectors(ARRAY(SELECT jsonb_array_elements_text('[]' || value)));
            EXCEPTION WHEN syntax_error OR undefined_object THEN
                is_fit := false;
            END;
        WHEN 'body' THEN value := to_jsonb(angarium_internal.parse_choice(option, word, 'auto', 'json', 'form'));
        WHEN 'mode' THEN value := to_jsonb(angarium_internal.parse_choice(option, word, 'async', 'sync'));
        WHEN 'otherwise' THEN value := to_jsonb(angarium_internal.parse_choice(option, word, 'ack', 'fail'));
        WHEN 'retry_schedule' THEN PERFORM angarium_internal.parse_retry_schedule(word);
        WHEN 'unparseable_status' THEN is_fit := word ~ '^[2-5][0-9][0-9]$';
        WHEN 'realm' THEN is_fit := word !~ '["\\[:cntrl:]]';
        WHEN 'unauthorized_headers' THEN is_fit := angarium_internal.is_response_headers(value);
        WHEN 'response' THEN
            is_fit := CASE WHEN jsonb_typeof(value) = 'object' THEN
                value - '{status, headers, body}'::text[] = '{}' AND coalesce(value ->> 'status', '200') ~ '^[2-5][0-9][0-9]$'
                AND angarium_internal.is_response_headers(coalesce(value -> 'headers', '{}')) END;
        ELSE NULL;
        END CASE;
        IF is_fit IS NOT TRUE THEN
            RAISE EXCEPTION 'invalid source option: % is malformed', option
                USING ERRCODE = 'invalid_parameter_value',
                      HINT = 'See the manual''s page on receiving for each option''s form.';
        END IF;
        source.options := source.options || jsonb_build_object(option, value);
    END LOOP;
    source.updated_at := clock_timestamp();
    RETURN source;
END
$$;

-- Checks that the declarations make a whole, and that a new secret suits them.
CREATE FUNCTION angarium_internal.check_source(declared angarium_internal.sources, secret text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.in_effect(declared);
    flaw text := CASE
        WHEN source.verify IS NULL AND NOT source.options ?| '{challenge, challenge_param}'
            THEN 'has neither verify nor a challenge'
        WHEN declared.verify IS NULL AND secret IS NOT NULL THEN 'has a secret but no verify of its own'
        WHEN source.verify = 'function' AND NOT source.functions ? 'verifier'
            THEN 'verifies by function but has no verifier option'
        WHEN source.verify <> 'function' AND declared.functions ? 'verifier'
            THEN 'has a verifier option but does not verify by function'
        WHEN source.verify <> 'function' AND source.sealed_secret IS NULL THEN 'has no secret'
        WHEN declared.options ? 'challenge_token_param' <> (declared.sealed_token IS NOT NULL)
            THEN 'needs both challenge_token_param and challenge_token, or neither'
    END;
BEGIN
    IF flaw IS NOT NULL THEN
        RAISE EXCEPTION 'source "%" %', source.name, flaw
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'For example: angarium.create_source(''stripe'', ''stripe'', ''whsec_...'').';
    ELSIF NOT source.options ? 'key'
        AND EXISTS (SELECT FROM angarium_internal.routes r WHERE r.source_id = source.id AND (r.key <> '*' OR r.by_convention)) THEN
        RAISE EXCEPTION 'source "%" has routes by key, but does not say where its key is', source.name
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Set its option key to a JSON path or a header, or route ''*''.';
    ELSIF source.verify <> 'function' THEN
        PERFORM angarium_internal.check_verifier(source.verify, source.options::text, secret);
    END IF;
END
$$;
CREATE FUNCTION angarium_internal.find_source(source_name text) RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources;
BEGIN
    SELECT * INTO source FROM angarium_internal.sources WHERE name = lower(btrim(source_name));
    IF NOT FOUND THEN
        RAISE EXCEPTION 'source % does not exist', quote_nullable(left(source_name, 255))
            USING ERRCODE = 'no_data_found', HINT = 'Look its name up in angarium.sources.';
    END IF;
    RETURN source;
END
$$;

CREATE FUNCTION angarium_internal.lock_source(source_name text) RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM angarium_internal.sources WHERE name = lower(btrim(source_name)) FOR UPDATE;
    RETURN angarium_internal.find_source(source_name);
END
$$;

-- Locks a source that is about to change.
CREATE FUNCTION angarium_internal.revise_source(source_name text) RETURNS angarium_internal.sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.lock_source(source_name);
BEGIN
    UPDATE angarium_internal.sources s SET revision = angarium_internal.new_id() WHERE s.id = source.id OR s.parent_id = source.id;
    RETURN source;
END
$$;

CREATE FUNCTION angarium.create_source(
    name text,
    verify text DEFAULT NULL,
    secret text DEFAULT NULL,
    owner anycompatible DEFAULT '(application)'::text,
    options jsonb DEFAULT '{}',
    parent text DEFAULT NULL
) RETURNS uuid
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    source angarium_internal.sources;
    above angarium_internal.sources;
BEGIN
    SELECT angarium_internal.new_id(), lower(btrim(name)), angarium_internal.parse_owner(owner), '{}', '{}', '{}', '{}'
    INTO source.id, source.name, source.owner, source.options, source.functions, source.retired_secrets, source.retired_until;
    IF source.name ~ '^[a-z0-9][a-z0-9_.-]{0,254}$' IS NOT TRUE THEN
        RAISE EXCEPTION 'invalid source name %', quote_nullable(left(name, 64))
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Use up to 255 letters, digits, dots, hyphens and underscores.';
    END IF;
    IF source.owner ~ '^\s*\{\s*"' THEN
        RAISE EXCEPTION 'owner looks like the source''s options'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Pass them by name: options => ''{...}''.';
    END IF;
    IF parent IS NOT NULL THEN
        above := angarium_internal.lock_source(parent);
        IF above.parent_id IS NOT NULL OR source.owner NOT IN (above.owner, '(application)') THEN
            RAISE EXCEPTION 'source "%" cannot be this source''s parent', above.name
                USING ERRCODE = 'invalid_parameter_value',
                      HINT = 'A child has its parent''s owner, and no children of its own.';
        END IF;
        SELECT above.id, above.owner INTO source.parent_id, source.owner;
    END IF;
    IF verify IS NOT NULL THEN
        source.verify := angarium_internal.parse_choice('verify', verify,
            'standard_webhooks', 'stripe', 'github', 'slack', 'shopify', 'twilio', 'hmac', 'basic_auth', 'function');
    END IF;
    IF secret IS NOT NULL THEN
        source.sealed_secret := angarium_internal.seal(source.id, 'secret', angarium_internal.parse_secret(secret, NULL));
    END IF;
    source := angarium_internal.apply_options(source, options);
    source.revision := angarium_internal.new_id();
    source.created_at := source.updated_at;
    PERFORM angarium_internal.check_source(source, secret);

    PERFORM angarium_internal.take_id_if_new();
    INSERT INTO angarium_internal.sources SELECT (source).* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'source "%" already exists', source.name
            USING ERRCODE = 'duplicate_object',
                  HINT = 'Names are shared by all owners. Choose another, or call angarium.update_source.';
    END IF;
    RETURN source.id;
END
$$;
SELECT angarium_internal.describe('create_source', 'Registers a sender of inbound webhooks, and how to verify it.');

CREATE FUNCTION angarium.update_source(name text, options jsonb) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.apply_options(angarium_internal.revise_source(name), options);
BEGIN
    UPDATE angarium_internal.sources s
    SET options = source.options, functions = source.functions, sealed_token = source.sealed_token,
        updated_at = source.updated_at
    WHERE s.id = source.id;
    PERFORM angarium_internal.check_source(s, NULL) FROM angarium_internal.sources s WHERE source.id IN (s.id, s.parent_id);
END
$$;
SELECT angarium_internal.describe('update_source', 'Changes the options that are given. A JSON null removes one.');

CREATE FUNCTION angarium.rotate_source_secret(name text, secret text, grace interval DEFAULT NULL) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.revise_source(name);
BEGIN
    secret := angarium_internal.parse_secret(coalesce(secret, ''), NULL);
    PERFORM angarium_internal.check_source(source, secret);
    UPDATE angarium_internal.sources s
    SET sealed_secret = angarium_internal.seal(s.id, 'secret', secret), updated_at = clock_timestamp(),
        (retired_secrets, retired_until) =
            (SELECT * FROM angarium_internal.retire(s.sealed_secret, s.retired_secrets, s.retired_until, grace))
    WHERE s.id = source.id;
END
$$;
SELECT angarium_internal.describe('rotate_source_secret',
    'Gives a source a new secret. The old one also verifies until the grace window ends.');

CREATE FUNCTION angarium.delete_source(name text) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.lock_source(name);
BEGIN
    IF EXISTS (SELECT FROM angarium_internal.sources s WHERE s.parent_id = source.id) THEN
        RAISE EXCEPTION 'source "%" has children', source.name
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Delete them first.';
    END IF;
    DELETE FROM angarium_internal.routes r WHERE r.source_id = source.id;
    DELETE FROM angarium_internal.sources s WHERE s.id = source.id;
END
$$;
SELECT angarium_internal.describe('delete_source', 'Deletes a source with its secrets and routes. Its messages stay.');
CREATE FUNCTION angarium_internal.sign_request(scheme text, options text, secret text, url text, headers text, body bytea)
RETURNS TABLE (signed_url text, name text, value text)
LANGUAGE c AS 'MODULE_PATHNAME', 'sign_request_wrapper';

CREATE FUNCTION angarium.signed_request(source text, INOUT body bytea, INOUT headers jsonb DEFAULT '{}',
    INOUT url text DEFAULT NULL)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium_internal.sources := angarium_internal.in_effect(angarium_internal.find_source(source));
BEGIN
    IF coalesce(known.verify, 'function') = 'function' THEN
        RAISE EXCEPTION 'source "%" has no built-in verifier to sign for', known.name
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Build the headers that your verifier expects yourself.';
    END IF;
    body := coalesce(body, '');
    headers := angarium_internal.normalize_headers(headers::text)::jsonb;
    SELECT headers || jsonb_object_agg(s.name, s.value), min(s.signed_url) INTO headers, url
    FROM angarium_internal.sign_request(known.verify, known.options::text,
        angarium_internal.unseal(known.parent_id, 'secret', known.sealed_secret), url, headers::text, body) s;
END
$$;
SELECT angarium_internal.describe('signed_request', 'Signs a request as the source''s sender would, for your tests.');
CREATE FUNCTION angarium_internal.put_route(
    source angarium_internal.sources, route_key text, route_mode text, route_handler angarium_internal.handler,
    is_by_convention boolean, route_via angarium_internal.handler, route_arguments jsonb
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF route_handler IS NULL THEN
        RAISE EXCEPTION 'handler must not be null'
            USING ERRCODE = 'null_value_not_allowed', HINT = 'To remove a route, call angarium.unroute.';
    ELSIF route_key = '' OR length(route_key) > 255 OR route_key ~ '[*,]' AND route_key <> '*' THEN
        RAISE EXCEPTION 'invalid route key %', quote_literal(left(route_key, 64))
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Give one exact key of up to 255 characters, or ''*'' for all others.';
    END IF;
    IF route_mode IS NOT NULL THEN
        route_mode := angarium_internal.parse_choice('mode', route_mode, 'async', 'sync');
    END IF;
    DELETE FROM angarium_internal.routes WHERE (source_id, key) = (source.id, route_key);
    INSERT INTO angarium_internal.routes
    VALUES (source.id, source.owner, route_key, route_mode, route_handler, is_by_convention, route_via, route_arguments);
    PERFORM angarium_internal.check_source(source, NULL);
END
$$;

-- The argument list that calls a function from the request in $1, or NULL if its signature does
-- not fit. `projected` maps the names of its arguments to JSON paths.
CREATE FUNCTION angarium_internal.argument_list(function regproc, projected jsonb) RETURNS text
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE
        WHEN projected IS NOT NULL THEN (
            SELECT string_agg(format(
                CASE WHEN a.type IN ('jsonb'::regtype, 'json'::regtype) THEN '%I => %s::%s'
                     ELSE '%I => (%s OPERATOR(pg_catalog.#>>) ''{}'')::%s' END,
                a.name, format('pg_catalog.jsonb_path_query_first($1::pg_catalog.jsonb, %L, silent => true)',
                    projected ->> a.name),
                format_type(a.type, -1)), ', ')
            FROM unnest(p.proargnames, p.proargtypes::oid[]) WITH ORDINALITY AS a (name, type, position)
            WHERE a.position <= p.pronargs AND projected ? a.name
            HAVING count(*) = (SELECT count(*) FROM jsonb_object_keys(projected))
               AND count(*) FILTER (WHERE a.position <= p.pronargs - p.pronargdefaults) = p.pronargs - p.pronargdefaults)
        WHEN p.pronargs = 1 AND p.proargtypes[0] = 'jsonb'::regtype THEN '$1::pg_catalog.jsonb'
        WHEN p.pronargs = 1 AND p.proargtypes[0] = 'angarium.request'::regtype THEN '$1::angarium.request'
    END
    FROM pg_proc p WHERE p.oid = function;
END
$$;

CREATE FUNCTION angarium.route(source text, key text, handler regproc, mode text DEFAULT NULL, arguments jsonb DEFAULT NULL)
RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    IF jsonb_typeof(arguments) <> 'object'
        OR handler IS NOT NULL AND angarium_internal.argument_list(handler, arguments) IS NULL THEN
        RAISE EXCEPTION 'function % does not have the signature that is needed', handler::regprocedure
            USING ERRCODE = 'invalid_function_definition',
                  DETAIL = format('It takes (%s).', pg_get_function_arguments(handler)),
                  HINT = 'A handler takes one jsonb or one angarium.request, or else the arguments that you project by name.';
    END IF;
    BEGIN
        PERFORM jsonb_path_exists('{}', path.value::jsonpath, silent => true) FROM jsonb_each_text(arguments) path;
    EXCEPTION WHEN syntax_error OR undefined_object OR invalid_text_representation THEN
        RAISE EXCEPTION 'arguments holds an invalid JSON path'
            USING ERRCODE = 'invalid_parameter_value', DETAIL = SQLERRM, HINT = 'Give it as ''{"lead_id": "$.id"}''.';
    END;
    PERFORM angarium_internal.put_route(angarium_internal.revise_source(source), coalesce(btrim(key), '*'), mode,
        angarium_internal.make_handler(handler, takes => '-'), false, NULL, arguments);
END
$$;
SELECT angarium_internal.describe('route',
    'Has a function handle a source''s events with this key, as the caller. The key * takes all others.');

CREATE FUNCTION angarium.route_schema(source text, schema regnamespace, mode text DEFAULT NULL, via regproc DEFAULT NULL)
RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    -- The sender picks the function, so the schema must hold nothing but handlers.
    IF schema::text IN ('public', 'angarium', 'angarium_internal', 'information_schema') OR schema::text ^@ 'pg_' THEN
        RAISE EXCEPTION 'schema % cannot be routed to', schema
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Create a schema that holds only this source''s handlers.';
    END IF;
    PERFORM angarium_internal.put_route(angarium_internal.revise_source(source), '*', mode,
        (SELECT angarium_internal.as_caller(schema::text, n.nspowner, n.nspname) FROM pg_namespace n WHERE n.oid = schema),
        true, angarium_internal.make_handler(via, 'text', 'text'), NULL);
END
$$;
SELECT angarium_internal.describe('route_schema',
    'Has the function that is named after an event''s key handle it: a.b goes to a_b in this schema.');

CREATE FUNCTION angarium.unroute(source text, key text) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    known angarium_internal.sources := angarium_internal.revise_source(source);
BEGIN
    DELETE FROM angarium_internal.routes r WHERE (r.source_id, r.key) = (known.id, coalesce(btrim(unroute.key), '*'));
    RETURN FOUND;
END
$$;
SELECT angarium_internal.describe('unroute', 'Removes a route. Returns whether there was one.');

CREATE FUNCTION angarium_internal.find_route(for_source uuid, for_key text) RETURNS angarium_internal.routes
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT r FROM angarium_internal.routes r WHERE r.source_id = for_source AND r.key IN (for_key, '*')
            ORDER BY r.key = '*' LIMIT 1);
END
$$;
-- What can become of a message, and the two signals by which a user's function says so.

CREATE FUNCTION angarium.retry_later(after interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'angarium.retry_later(%)',
        CASE WHEN after IS NOT NULL THEN least(greatest(ceil(extract(epoch FROM after)), 0), 31536000)::integer::text
            ELSE '' END
        USING ERRCODE = 'sql_routine_exception', HINT = 'Call it from a handler or a parser, and let the error through.';
END
$$;
SELECT angarium_internal.describe('retry_later', 'In a handler: undoes its writes, and asks for the message again later.');

CREATE FUNCTION angarium.decline(reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'angarium.decline(%)', left(coalesce(reason, ''), 900)
        USING ERRCODE = 'sql_routine_exception', HINT = 'Call it from a handler, and let the error through.';
END
$$;
SELECT angarium_internal.describe('decline',
    'In a handler: undoes its writes and ends the message, which is still acknowledged.');

-- What became of a message. `response` is set if a sync handler shaped one.
CREATE TYPE angarium_internal.handling AS (state text, error text, retry_after integer, response angarium.response);

CREATE FUNCTION angarium_internal.ends(state text, error text DEFAULT NULL, retry_after integer DEFAULT NULL)
RETURNS angarium_internal.handling
IMMUTABLE LANGUAGE sql RETURN (state, error, retry_after, NULL)::angarium_internal.handling;

-- From an error that call_handler gave.
CREATE FUNCTION angarium_internal.read_signal(error text) RETURNS angarium_internal.handling
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    signal text[] := regexp_match(error, '^angarium\.(retry_later(?=\([0-9]{0,8}\)$)|decline)\((.*)\)$');
BEGIN
    RETURN CASE signal[1]
        WHEN 'retry_later' THEN angarium_internal.ends('deferred', 'retry_later', nullif(signal[2], '')::integer)
        WHEN 'decline' THEN angarium_internal.ends('declined', signal[2])
        ELSE angarium_internal.ends('failed', error)
    END;
END
$$;

-- The same bytes will never parse, unless the parser asked for more time or ran out of it.
CREATE FUNCTION angarium_internal.unparsed(error text) RETURNS angarium_internal.handling
IMMUTABLE LANGUAGE sql
RETURN CASE WHEN (angarium_internal.read_signal(error)).state = 'deferred' THEN angarium_internal.read_signal(error)
            WHEN error ~ '^\S+ failed: timed out after \S+$' THEN angarium_internal.ends('deferred', error)
            ELSE angarium_internal.ends('unparseable', error) END;

-- What becomes of a message that no route takes.
CREATE FUNCTION angarium_internal.unrouted(source angarium_internal.sources, key text) RETURNS angarium_internal.handling
STABLE LANGUAGE sql
RETURN CASE
    WHEN NOT EXISTS (SELECT FROM angarium_internal.routes r WHERE r.source_id = (source).id)
        THEN angarium_internal.ends('received')
    WHEN (source).options ->> 'otherwise' = 'ack'
        THEN angarium_internal.ends('ignored', CASE WHEN key IS NULL THEN 'it has no key' END)
    ELSE angarium_internal.ends('failed', 'no handler for key ' || quote_nullable(key))
END;
-- Running handlers. Sync and async ones both go through run_route. A record is copied whenever it
-- is assigned, so a `message` here is one without its body and payload.

CREATE FUNCTION angarium_internal.count_run(source uuid, outcome text, seconds float8) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'count_run_wrapper';

CREATE FUNCTION angarium_internal.parse_params(body bytea, content_type text, url text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'parse_params_wrapper';

CREATE FUNCTION angarium_internal.handler_backoff(schedule text, earlier integer) RETURNS double precision
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'handler_backoff_wrapper';

-- Leaves the route's handler pointing at the function that takes this key, and says how to call it.
-- `arguments` is NULL if there is none, and `error` is set if via failed.
CREATE FUNCTION angarium_internal.resolve_route(
    INOUT route angarium_internal.routes, key text, OUT arguments text, OUT responds boolean, OUT error text
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    handler angarium_internal.handler := route.handler;
    parts text[] := parse_ident(handler.function);
    name text := parts[2];
BEGIN
    IF route.by_convention THEN
        name := btrim(regexp_replace(lower(key), '[^a-z0-9]+', '_', 'g'), '_');
        IF route.via IS NOT NULL AND key IS NOT NULL THEN
            SELECT call.result, call.error INTO name, error FROM angarium_internal.call_handler(route.via, key) call;
        END IF;
        handler.function := format('%I.%I', parts[1], coalesce(name, ''));
        route.handler := handler;
    END IF;
    SELECT list, p.prorettype = 'angarium.response'::regtype INTO arguments, responds
    FROM pg_proc p, angarium_internal.argument_list(p.oid, route.arguments) list
    WHERE p.pronamespace = to_regnamespace(quote_ident(parts[1])) AND p.proname = name AND list IS NOT NULL
    ORDER BY p.oid LIMIT 1;
END
$$;

CREATE FUNCTION angarium_internal.run_route(
    route angarium_internal.routes, arguments text, responds boolean, message angarium_internal.inbox
) RETURNS angarium_internal.handling
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began timestamptz := clock_timestamp();
    outcome angarium_internal.handling;
    call record;
BEGIN
    -- A deferred constraint would be checked at the commit, with the rights of whoever commits.
    -- This fires the triggers that the caller has deferred so far, so it has to run as the caller.
    SELECT * INTO call FROM angarium_internal.run_as(
        pg_get_userbyid(angarium_internal.caller()), '"$user", public', 'SET CONSTRAINTS ALL IMMEDIATE', '');
    IF call.error IS NOT NULL THEN
        RAISE EXCEPTION 'a deferred constraint failed: %', call.error
            USING ERRCODE = 'integrity_constraint_violation', HINT = 'Call receive in a transaction of its own.';
    END IF;
    BEGIN
        SELECT * INTO call FROM angarium_internal.call_handler(route.handler,
            (SELECT CASE arguments WHEN '$1::angarium.request' THEN (
                        i.id, i.source, i.owner, i.key, i.message_id, 'POST', i.url, i.headers,
                        angarium_internal.parse_params(i.body, i.headers ->> 'content-type', i.url)::jsonb, i.body, i.payload, NULL
                    )::angarium.request::text ELSE i.payload::text END
             FROM angarium_internal.inbox i WHERE (i.id, i.owner) = (message.id, message.owner)),
            arguments => arguments, as_json => responds);
        outcome := CASE WHEN call.error IS NULL THEN angarium_internal.ends('handled')
                        ELSE angarium_internal.read_signal(call.error) END;
        IF responds AND call.result IS NOT NULL THEN
            outcome.response := angarium_internal.shape_response(call.result::jsonb);
        END IF;
    -- A handler whose response cannot be sent has failed, so its writes are undone.
    EXCEPTION WHEN check_violation THEN
        outcome := angarium_internal.ends('failed', (route.handler).function || ' failed: ' || SQLERRM);
    END;
    PERFORM angarium_internal.count_run(message.source_id, outcome.state, date_part('epoch', clock_timestamp() - began));
    RETURN outcome;
END
$$;

-- A handler that shapes the response has to run before it is sent.
CREATE FUNCTION angarium_internal.is_sync(route_mode text, source_options jsonb, responds boolean) RETURNS boolean
IMMUTABLE LANGUAGE sql RETURN coalesce(coalesce(route_mode, source_options ->> 'mode') = 'sync', responds, false);

-- Finds the handler for a message, and runs it unless it is async and `may_queue`.
-- Without `may_run` it raises instead of running any user's function.
CREATE FUNCTION angarium_internal.handle(
    source angarium_internal.sources, message angarium_internal.inbox, may_queue boolean, may_run boolean
) RETURNS angarium_internal.handling
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    route angarium_internal.routes := angarium_internal.find_route(source.id, message.key);
    resolved record;
BEGIN
    IF route.key IS NULL THEN
        RETURN angarium_internal.unrouted(source, message.key);
    ELSIF route.via IS NOT NULL AND NOT may_run THEN
        RAISE object_not_in_prerequisite_state;
    END IF;
    resolved := angarium_internal.resolve_route(route, message.key);
    IF resolved.error IS NOT NULL THEN
        RETURN angarium_internal.read_signal(resolved.error);
    ELSIF resolved.arguments IS NULL AND route.by_convention THEN
        RETURN angarium_internal.unrouted(source, message.key);
    ELSIF resolved.arguments IS NULL THEN
        RETURN angarium_internal.ends('failed', 'handler ' || (route.handler).function || ' does not exist');
    END IF;
    IF may_queue AND NOT angarium_internal.is_sync(route.mode, source.options, resolved.responds) THEN
        RETURN angarium_internal.ends('pending');
    ELSIF NOT may_run THEN
        RAISE object_not_in_prerequisite_state;
    END IF;
    RETURN angarium_internal.run_route(resolved.route, resolved.arguments, resolved.responds, message);
END
$$;

-- Writes what became of a message, in the transaction that holds its handler's writes.
CREATE FUNCTION angarium_internal.mark(message angarium_internal.inbox, outcome angarium_internal.handling) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE angarium_internal.inbox i
    SET state = outcome.state, error = outcome.error,
        attempt_count = i.attempt_count + (outcome.state NOT IN ('received', 'ignored'))::integer,
        handled_at = CASE WHEN outcome.state = 'handled' THEN clock_timestamp() END
    WHERE (i.id, i.owner) = (message.id, message.owner);
    IF outcome.state = 'failed' THEN
        RAISE WARNING 'angarium could not handle message % of source "%": %', message.id, message.source,
            to_json(outcome.error);
    END IF;
END
$$;
-- The queue of messages for async handlers.

CREATE FUNCTION angarium_internal.queue_message(message angarium_internal.inbox) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO angarium_internal.inbox_queue (id, source_id, owner) VALUES (message.id, message.source_id, message.owner)
    ON CONFLICT (id, owner) DO UPDATE SET due_at = excluded.due_at, failures = 0;
    PERFORM angarium_internal.wake_worker('inbox');
END
$$;

-- Takes a due message from the next source that no other worker is serving, and holds that source
-- until handle_queued lets go. With no message, next_due says when to ask again. The try is
-- committed before the handler runs, so that one which kills its worker is not run for ever.
CREATE FUNCTION angarium_internal.take_message(last_source uuid, OUT message uuid, OUT source uuid, OUT next_due timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    head record;
    wrapped boolean := false;
BEGIN
    PERFORM pg_advisory_unlock_all();
    source := last_source;
    LOOP
        SELECT q.source_id, q.due_at INTO head FROM angarium_internal.inbox_queue q
        WHERE q.source_id > source ORDER BY q.source_id, q.due_at LIMIT 1;
        EXIT WHEN wrapped AND (head.source_id <= last_source) IS NOT TRUE;
        wrapped := wrapped OR head.source_id IS NULL;
        source := coalesce(head.source_id, '00000000-0000-0000-0000-000000000000');
        IF head.due_at > clock_timestamp() THEN
            next_due := least(next_due, head.due_at);
        ELSIF pg_try_advisory_lock('angarium_internal.inbox_queue'::regclass::integer, uuid_hash(head.source_id)) THEN
            UPDATE angarium_internal.inbox_queue SET tries = tries + 1
            WHERE id = (SELECT q.id FROM angarium_internal.inbox_queue q WHERE q.source_id = source
                AND q.due_at <= statement_timestamp()
                        ORDER BY q.due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
            RETURNING id INTO message;
            EXIT WHEN FOUND;
            next_due := least(next_due, clock_timestamp() + '100ms');
            PERFORM pg_advisory_unlock_all();
        END IF;
    END LOOP;

    -- This handler may be slow, so a colleague looks after the other sources.
    IF message IS NOT NULL AND (EXISTS (SELECT FROM angarium_internal.inbox_queue q WHERE q.source_id < source)
                             OR EXISTS (SELECT FROM angarium_internal.inbox_queue q WHERE q.source_id > source)) THEN
        PERFORM angarium_internal.wake_worker('inbox');
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.parse_again(message uuid, source text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'parse_again_wrapper';

CREATE FUNCTION angarium_internal.handle_queued(message_to_handle uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    queued angarium_internal.inbox_queue;
    message angarium_internal.inbox;
    source angarium_internal.sources;
    outcome angarium_internal.handling;
    has_payload boolean;
    wait double precision;
BEGIN
    SELECT * INTO queued FROM angarium_internal.inbox_queue q
    WHERE q.id = message_to_handle AND q.due_at <= clock_timestamp() FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    source := angarium_internal.effective_source(queued.source_id);
    -- A replayed message that did not parse before gets another chance to.
    PERFORM angarium_internal.parse_again(i.id, source.name) FROM angarium_internal.inbox i
    WHERE (i.id, i.owner) = (queued.id, queued.owner) AND i.payload IS NULL
      AND NOT angarium_internal.is_out_of_tries(queued.tries);
    SELECT i.id, i.source_id, i.owner, i.source, i.key, i.error, i.payload IS NOT NULL
    INTO message.id, message.source_id, message.owner, message.source, message.key, message.error, has_payload
    FROM angarium_internal.inbox i WHERE (i.id, i.owner) = (queued.id, queued.owner) FOR UPDATE;

    IF message.id IS NULL OR source.id IS NULL THEN
        outcome := angarium_internal.ends('failed', 'its source was deleted');
    ELSE
        outcome := CASE WHEN angarium_internal.is_out_of_tries(queued.tries)
                            THEN angarium_internal.ends('failed', 'the handler''s worker stopped each time')
                        WHEN NOT has_payload THEN angarium_internal.unparsed(message.error)
                        ELSE angarium_internal.handle(source, message, may_queue => false, may_run => true) END;
        IF outcome.state IN ('failed', 'deferred') THEN
            wait := angarium_internal.handler_backoff(source.options ->> 'retry_schedule', queued.failures);
            outcome.state := CASE WHEN wait IS NULL THEN 'failed' ELSE 'pending' END;
        END IF;
    END IF;

    PERFORM angarium_internal.mark(message, outcome), pg_advisory_unlock_all();
    IF wait IS NULL THEN
        DELETE FROM angarium_internal.inbox_queue q WHERE (q.id, q.owner) = (queued.id, queued.owner);
    ELSE
        wait := coalesce(outcome.retry_after, wait * (1 + random() * current_setting('angarium.retry_jitter')::float8));
        UPDATE angarium_internal.inbox_queue q
        SET due_at = clock_timestamp() + make_interval(secs => wait), failures = q.failures + 1, tries = 0
        WHERE (q.id, q.owner) = (queued.id, queued.owner);
    END IF;
END
$$;

CREATE FUNCTION angarium.replay_message(id uuid) RETURNS void
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    message angarium_internal.inbox;
BEGIN
    -- The queue's row first, as a worker takes them.
    PERFORM FROM angarium_internal.inbox_queue q WHERE q.id = replay_message.id FOR UPDATE;
    UPDATE angarium_internal.inbox i SET state = 'pending'
    WHERE i.id = replay_message.id RETURNING * INTO message;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'message % does not exist', id
            USING ERRCODE = 'no_data_found', HINT = 'Look its id up in angarium.inbox.';
    END IF;
    PERFORM angarium_internal.queue_message(message);
END
$$;
SELECT angarium_internal.describe('replay_message', 'Handles a stored message again, in the background, by today''s routes.');
-- What a sender is told.

CREATE FUNCTION angarium_internal.normalize_headers(headers text) RETURNS text
IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'normalize_headers_wrapper';

CREATE FUNCTION angarium.respond(body text DEFAULT '', content_type text DEFAULT 'text/plain; charset=utf-8',
                                 status integer DEFAULT 200, headers jsonb DEFAULT '{}')
RETURNS angarium.response IMMUTABLE LANGUAGE sql
RETURN (status, CASE WHEN body <> '' THEN jsonb_build_object('content-type', content_type) ELSE '{}' END || headers,
        coalesce(body, ''))::angarium.response;
SELECT angarium_internal.describe('respond', 'Builds the response that a sync handler returns.');

CREATE FUNCTION angarium_internal.bare(status integer, headers jsonb DEFAULT '{}') RETURNS angarium.response
IMMUTABLE LANGUAGE sql RETURN (status, headers, '')::angarium.response;

-- A missing key, a standby, a conflict or a full disk will pass, and a 503 has the sender retry.
CREATE FUNCTION angarium_internal.status_after(error_code text) RETURNS integer
IMMUTABLE LANGUAGE sql RETURN CASE WHEN left(error_code, 2) IN ('25', '40', '53', '55') THEN 503 ELSE 500 END;

-- From a handler's result or a source's option.
CREATE FUNCTION angarium_internal.shape_response(shape jsonb) RETURNS angarium.response
IMMUTABLE STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    response angarium.response := angarium.respond(shape ->> 'body',
        CASE jsonb_typeof(shape -> 'body') WHEN 'string' THEN 'text/plain; charset=utf-8' ELSE 'application/json' END,
        coalesce((shape ->> 'status')::integer, 200), angarium_internal.normalize_headers(shape ->> 'headers')::jsonb);
BEGIN
    IF response.status NOT BETWEEN 200 AND 599 OR NOT angarium_internal.is_response_headers(response.headers) THEN
        RAISE EXCEPTION 'its response has an invalid status or header'
            USING ERRCODE = 'check_violation', HINT = 'Give a status from 200 to 599, and each header as one line of text.';
    END IF;
    RETURN response;
END
$$;

CREATE FUNCTION angarium_internal.response_to(source angarium_internal.sources, outcome angarium_internal.handling)
RETURNS angarium.response
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    response angarium.response;
BEGIN
    IF outcome.state = 'failed' THEN
        RETURN angarium_internal.bare(500);
    ELSIF outcome.state = 'deferred' THEN
        RETURN angarium_internal.bare(503, jsonb_strip_nulls(jsonb_build_object('retry-after', outcome.retry_after::text)));
    END IF;
    response := coalesce(outcome.response, angarium_internal.shape_response(source.options -> 'response'), angarium_internal.bare(200));
    IF outcome.state = 'unparseable' THEN
        response.status := coalesce(source.options ->> 'unparseable_status',
            current_setting('angarium.unparseable_status'))::integer;
    END IF;
    RETURN response;
END
$$;
-- What `src/inbound/receive.rs` asks in SQL before a request is let in: users' functions.

CREATE FUNCTION angarium_internal.new_request(
    source_id uuid, id uuid, method text, url text, headers jsonb, body bytea, secret text DEFAULT NULL
) RETURNS angarium.request
STABLE LANGUAGE sql
RETURN (SELECT (new_request.id, s.name, s.owner, NULL, NULL, method, url, headers,
                angarium_internal.parse_params(body, headers ->> 'content-type', url)::jsonb, body, NULL, secret)::angarium.request
        FROM angarium_internal.sources s WHERE s.id = source_id);

-- Calls one of the functions that a source's options name.
CREATE FUNCTION angarium_internal.ask(source_id uuid, option text, request angarium.request, OUT result jsonb, OUT error text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT call.result::jsonb, call.error INTO result, error
    FROM angarium_internal.call_handler(
        jsonb_populate_record(NULL::angarium_internal.handler, (angarium_internal.effective_source(source_id)).functions -> option),
        request::text, request.secret, arguments => '$1::angarium.request', as_json => true) call;
END
$$;

-- What a user's verifier said. The reason is NULL if it let the request in.
CREATE FUNCTION angarium_internal.read_verdict(verdict jsonb, error text, OUT reason text, OUT detail text)
IMMUTABLE LANGUAGE sql
BEGIN ATOMIC
    SELECT CASE WHEN 'true' IN (verdict, verdict -> 'ok') THEN NULL
                WHEN error IS NOT NULL THEN 'verifier_error'
                ELSE coalesce(regexp_replace(lower(verdict ->> 'reason'), '[^a-z0-9_]', '_', 'g'), 'signature_mismatch') END,
           coalesce(substring(error FROM ' failed: (.*)'),
               concat_ws('; ', 'skew ' || (verdict ->> 'skew') || 's', 'try unit ' || (verdict ->> 'suggested_unit')));
END;

CREATE FUNCTION angarium_internal.unauthorized(source_id uuid) RETURNS angarium.response
STABLE LANGUAGE sql
RETURN (
    SELECT angarium_internal.bare(401,
        CASE verify WHEN 'basic_auth'
            THEN jsonb_build_object('www-authenticate', format('Basic realm="%s"', coalesce(options ->> 'realm', 'Webhook')))
            ELSE '{}'
        END || angarium_internal.normalize_headers(options ->> 'unauthorized_headers')::jsonb)
    FROM angarium_internal.effective_source(source_id));
-- Answering a vendor that checks a URL before it sends to it.

CREATE FUNCTION angarium_internal.answer_challenge(source angarium_internal.sources, request angarium.request)
RETURNS angarium.response
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    token text;
    answer jsonb := request.params -> (source.options ->> 'challenge_param');
    failure text;
    permitted jsonb := 'true';
BEGIN
    IF source.options ? 'challenge_token_param' THEN
        SELECT angarium_internal.unseal(s.id, 'token', s.sealed_token) INTO token FROM angarium_internal.sources s
        WHERE s.id IN (source.id, (SELECT parent_id FROM angarium_internal.sources WHERE id = source.id))
            AND s.sealed_token IS NOT NULL
        ORDER BY s.id = source.id DESC LIMIT 1;
        -- Hashes are compared, so that the time taken says nothing about the token.
        permitted := to_jsonb(sha256(convert_to(token, 'UTF8'))
                            = sha256(convert_to(request.params ->> (source.options ->> 'challenge_token_param'), 'UTF8')));
    END IF;
    IF permitted = 'true' AND source.functions ? 'challenge_if' THEN
        SELECT * INTO permitted, failure FROM angarium_internal.ask(source.id, 'challenge_if', request);
    END IF;
    IF permitted = 'true' AND source.functions ? 'challenge' THEN
        SELECT * INTO answer, failure FROM angarium_internal.ask(source.id, 'challenge', request);
    END IF;
    IF failure IS NOT NULL THEN
        RAISE EXCEPTION '%', failure
            USING ERRCODE = 'external_routine_exception', HINT = 'Fix the function that the source''s options name.';
    END IF;
    RETURN CASE WHEN permitted IS DISTINCT FROM 'true' THEN angarium_internal.bare(403)
                WHEN coalesce(answer #>> '{}', '') = '' THEN angarium_internal.bare(400)
                -- The text is the caller's own, so no browser may take it for a page.
                ELSE angarium.respond(answer #>> '{}', headers => '{"x-content-type-options": "nosniff"}') END;
END
$$;

-- For a request that is no POST, or whose source has nothing but a challenge.
CREATE FUNCTION angarium_internal.answer_unsigned(request angarium.request) RETURNS angarium.response
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.in_effect(angarium_internal.find_source(request.source));
    has_challenge boolean := source.options ?| '{challenge, challenge_param}';
BEGIN
    IF request.method = 'GET' AND has_challenge THEN
        RETURN angarium_internal.answer_challenge(source, request);
    END IF;
    RETURN angarium_internal.bare(405, jsonb_build_object('allow',
        concat_ws(', ', CASE WHEN has_challenge THEN 'GET' END, CASE WHEN source.verify IS NOT NULL THEN 'POST' END)));
END
$$;
CREATE FUNCTION angarium_internal.admit(source text, body bytea, headers text, url text, method text, is_alone boolean)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'admit_wrapper';

-- Handles a message that was just stored, and gives the response. A repeat that needs nothing has no id.
CREATE FUNCTION angarium_internal.conclude(source_id uuid, id uuid, state text, key text, error text, is_alone boolean)
RETURNS angarium.response LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source angarium_internal.sources := angarium_internal.effective_source(source_id);
    message angarium_internal.inbox;
    outcome angarium_internal.handling;
BEGIN
    IF id IS NOT NULL AND error IS NOT NULL THEN
        outcome := angarium_internal.unparsed(error);
    ELSIF id IS NOT NULL AND state = 'pending' THEN
        message.id := id;
        message.source_id := source_id;
        message.owner := source.owner;
        message.source := source.name;
        message.key := key;
        outcome := angarium_internal.handle(source, message, may_queue => true, may_run => is_alone);
        IF outcome.state = 'pending' THEN
            PERFORM angarium_internal.queue_message(message);
        ELSE
            PERFORM angarium_internal.mark(message, outcome);
        END IF;
    END IF;
    RETURN angarium_internal.response_to(source, outcome);
END
$$;

CREATE FUNCTION angarium.receive(source text, body bytea, headers jsonb, url text DEFAULT NULL, method text DEFAULT 'POST')
RETURNS angarium.response
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
BEGIN
    RETURN angarium_internal.admit(source, body, headers::text, url, method, is_alone => true)::angarium.response;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'angarium could not receive for source %: %', to_json(left(source, 255)), to_json(SQLERRM);
    RETURN angarium_internal.bare(angarium_internal.status_after(SQLSTATE));
END
$$;
SELECT angarium_internal.describe('receive',
    'Verifies, stores and routes an inbound request. Commit, then answer with its status, headers and body.');

-- Whatever goes wrong here is left for receive to meet again and report.
CREATE FUNCTION angarium.try_receive(source text, body bytea, headers jsonb, url text DEFAULT NULL) RETURNS angarium.response
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic SET lock_timeout = '20ms'
LANGUAGE plpgsql AS $$
BEGIN
    RETURN angarium_internal.admit(source, body, headers::text, url, 'POST', is_alone => false)::angarium.response;
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END
$$;
SELECT angarium_internal.describe('try_receive',
    'Receives a POST that shares its transaction. Does nothing and returns NULL if it would wait, fail or run your function.');
-- Telling a database from a copy of it, so that a restored dump never calls real customers.
--
-- A database takes an id with its first endpoint or source. pg_dump leaves `installation` out, and a
-- template's clone has another OID; a standby and pg_upgrade keep both. `copied_from` is dumped,
-- and shows data that was loaded into a database which has an id already.

CREATE TABLE angarium_internal.installation (id uuid PRIMARY KEY, database oid NOT NULL);
CREATE TABLE angarium_internal.copied_from (id uuid NOT NULL);
-- It has no key, so that a restore cannot collide with its row.
ALTER TABLE angarium_internal.copied_from REPLICA IDENTITY FULL;
SELECT pg_extension_config_dump('angarium_internal.copied_from', '');

CREATE FUNCTION angarium_internal.this_database() RETURNS oid
STABLE LANGUAGE sql RETURN (SELECT oid FROM pg_database WHERE datname = current_database());

-- The other databases whose rows were loaded here.
CREATE VIEW angarium_internal.loaded AS
SELECT id FROM angarium_internal.copied_from c WHERE NOT EXISTS (SELECT FROM angarium_internal.installation i WHERE i.id = c.id);

-- Citus's other nodes have the coordinator's rows, under OIDs of their own.
CREATE FUNCTION angarium_internal.is_original() RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    databases oid[] := ARRAY(SELECT database FROM angarium_internal.installation);
BEGIN
    RETURN (angarium_internal.this_database() = ANY (databases) OR angarium_internal.is_citus_worker())
        AND NOT EXISTS (SELECT FROM angarium_internal.loaded);
END
$$;

-- Whether it is a restored copy, or a clone with something in it. NULL if it is the original.
CREATE FUNCTION angarium_internal.is_held() RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF angarium_internal.is_original() THEN
        RETURN NULL;
    ELSIF EXISTS (SELECT FROM angarium_internal.loaded) THEN
        RETURN true;
    END IF;
    RETURN EXISTS (SELECT FROM angarium_internal.sources) OR EXISTS (SELECT FROM angarium_internal.endpoints)
        OR EXISTS (SELECT FROM angarium_internal.queue) OR EXISTS (SELECT FROM angarium_internal.inbox_queue);
END
$$;

CREATE FUNCTION angarium_internal.take_id() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own uuid := angarium_internal.new_id();
    here oid := angarium_internal.this_database();
BEGIN
    -- An id that another session has just taken stays, beside this one.
    DELETE FROM angarium_internal.installation WHERE database <> here;
    DELETE FROM angarium_internal.copied_from WHERE id NOT IN (SELECT id FROM angarium_internal.installation);
    INSERT INTO angarium_internal.installation VALUES (own, here);
    INSERT INTO angarium_internal.copied_from VALUES (own);
    PERFORM angarium_internal.wake_worker('deliver');
END
$$;

-- A copy with nothing in it, such as a new database from a template, is no one's twin.
CREATE FUNCTION angarium_internal.take_id_if_new() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_held boolean := angarium_internal.is_held();
BEGIN
    IF is_held THEN
        RAISE WARNING 'this database is a copy, so angarium sends and handles nothing'
            USING HINT = 'If it has taken the original''s place, call angarium.resume().';
    ELSIF NOT is_held THEN
        PERFORM angarium_internal.take_id();
    END IF;
END
$$;

CREATE FUNCTION angarium.resume() RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    is_held boolean := angarium_internal.is_held();
BEGIN
    IF is_held IS NOT NULL THEN
        PERFORM angarium_internal.take_id();
    END IF;
    RETURN is_held IS TRUE;
END
$$;
SELECT angarium_internal.describe('resume',
    'Lets a restored or cloned database send, as its original did. Returns whether it was held.');
-- The key file: which of its keys are in use, and moving every secret to a new one.

CREATE FUNCTION angarium_internal.keys_in_file() RETURNS TABLE (key_id text, problem text)
LANGUAGE c AS 'MODULE_PATHNAME', 'keys_in_file_wrapper';

CREATE FUNCTION angarium_internal.add_key() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'add_key_wrapper';

-- A sealed value begins with its format's number and its key's id.
CREATE VIEW angarium_internal.keys_in_use AS
SELECT DISTINCT encode(substr(sealed, 2, 8), 'hex') AS key_id
FROM (SELECT unnest(ARRAY[sealed_secret, sealed_credentials, sealed_headers, sealed_certificate, sealed_oauth] || retired_secrets)
      FROM angarium_internal.endpoints) AS e (sealed)
WHERE sealed IS NOT NULL
UNION
SELECT encode(substr(sealed, 2, 8), 'hex')
FROM (SELECT unnest(ARRAY[sealed_secret, sealed_token] || retired_secrets) FROM angarium_internal.sources) AS s (sealed)
WHERE sealed IS NOT NULL;

CREATE FUNCTION angarium_internal.reseal(row_id uuid, purpose text, sealed bytea) RETURNS bytea
LANGUAGE sql RETURN angarium_internal.seal(row_id, purpose, angarium_internal.unseal(row_id, purpose, sealed));

CREATE FUNCTION angarium_internal.reseal(row_id uuid, secrets bytea[]) RETURNS bytea[]
LANGUAGE sql RETURN ARRAY(SELECT angarium_internal.reseal(row_id, 'secret', sealed) FROM unnest(secrets) sealed);

CREATE FUNCTION angarium.rotate_key(generate boolean DEFAULT true) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    e angarium_internal.endpoints;
    s angarium_internal.sources;
BEGIN
    -- This fails on a standby, which must keep its primary's file.
    PERFORM pg_current_xact_id();
    IF generate THEN
        PERFORM angarium_internal.add_key();
    END IF;
    FOR e IN SELECT * FROM angarium_internal.endpoints ORDER BY id LOOP
        SELECT * INTO e FROM angarium_internal.endpoints WHERE id = e.id AND owner = e.owner FOR UPDATE;
        CONTINUE WHEN NOT FOUND;
        e.sealed_secret := angarium_internal.reseal(e.id, 'secret', e.sealed_secret);
        e.retired_secrets := angarium_internal.reseal(e.id, e.retired_secrets);
        e.sealed_credentials := angarium_internal.reseal(e.id, 'credentials', e.sealed_credentials);
        e.sealed_headers := angarium_internal.reseal(e.id, 'headers', e.sealed_headers);
        e.sealed_certificate := angarium_internal.reseal(e.id, 'certificate', e.sealed_certificate);
        e.sealed_oauth := angarium_internal.reseal(e.id, 'oauth', e.sealed_oauth);
        PERFORM angarium_internal.save_endpoint(e);
    END LOOP;
    FOR s IN SELECT * FROM angarium_internal.sources FOR UPDATE LOOP
        s.sealed_secret := angarium_internal.reseal(s.id, 'secret', s.sealed_secret);
        s.retired_secrets := angarium_internal.reseal(s.id, s.retired_secrets);
        s.sealed_token := angarium_internal.reseal(s.id, 'token', s.sealed_token);
        UPDATE angarium_internal.sources
        SET sealed_secret = s.sealed_secret, retired_secrets = s.retired_secrets, sealed_token = s.sealed_token,
            revision = angarium_internal.new_id()
        WHERE id = s.id;
    END LOOP;
    RETURN (SELECT key_id FROM angarium_internal.keys_in_file() LIMIT 1);
END
$$;
SELECT angarium_internal.describe('rotate_key',
    'Puts a new key first in the key file, and seals this database''s secrets under it. Returns the key''s id.');
-- A token is looked up before its owner is known, so its hash is a key by itself.
CREATE TABLE angarium_internal.tokens (
    id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    create_unverified boolean NOT NULL,
    hash bytea PRIMARY KEY,
    owner text COLLATE "C" NOT NULL,
    name text,
    owners text[] COLLATE "C" NOT NULL,
    actions text[] NOT NULL,
    -- The attributes of an endpoint that it may write, beyond those that every token may.
    attributes text[] NOT NULL
) WITH (vacuum_truncate = off);
CREATE INDEX tokens_by_expiry ON angarium_internal.tokens (expires_at);
SELECT pg_extension_config_dump('angarium_internal.tokens', '');

CREATE VIEW angarium.tokens AS
SELECT id, owner, name, owners, actions, attributes, create_unverified, created_at, expires_at
FROM angarium_internal.tokens
WHERE expires_at > statement_timestamp();
COMMENT ON VIEW angarium.tokens IS 'The tokens that are valid, and what each may do. The tokens themselves are not kept.';

-- A token has 256 random bits, so a fast hash is enough. It may come as a whole Authorization header.
CREATE FUNCTION angarium_internal.hash_token(token text) RETURNS bytea
STABLE STRICT LANGUAGE sql
RETURN sha256(convert_to(regexp_replace(btrim(token, E' \t\r\n' || chr(65279)), '^bearer\s+', '', 'i'), 'UTF8'));

-- The actions that are allowed. Those on one endpoint or delivery follow update, unless they are named.
CREATE FUNCTION angarium_internal.parse_actions(given jsonb) RETURNS text[]
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    basic text[] := '{index, show, create, update, destroy}';
    known text[] := basic || '{rotate_secret, pause, enable, verify, ping, redeliver, replay}';
BEGIN
    IF jsonb_typeof(given) <> 'object' OR given @? 'strict $.* ? (@.type() != "boolean")' THEN
        RAISE EXCEPTION 'actions must be a JSON object of true and false'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give one such as ''{"update": false, "ping": true}''.';
    END IF;
    SELECT jsonb_object_agg(angarium_internal.parse_choice('action', key, VARIADIC known), value) INTO given
    FROM jsonb_each(given);
    RETURN ARRAY(
        SELECT action FROM unnest(known) action
        WHERE coalesce(given -> action, CASE WHEN action <> ALL (basic) THEN given -> 'update' END, 'true')::boolean);
END
$$;

CREATE FUNCTION angarium.create_token(
    owner anycompatible,
    expires_in interval DEFAULT '1 hour',
    name text DEFAULT NULL,
    owners text[] DEFAULT NULL,
    actions jsonb DEFAULT NULL,
    create_unverified boolean DEFAULT false,
    permit_allow_private_network boolean DEFAULT false,
    permit_allowed_networks boolean DEFAULT false,
    permit_filter boolean DEFAULT false,
    permit_rate_limit boolean DEFAULT false
) RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    tenant text := angarium_internal.parse_owner(owner);
    token text := 'whtk_' || encode(decode(substr(angarium_internal.generate_secret(), 7), 'base64'), 'hex');
BEGIN
    IF (expires_in > '0' AND expires_in <= '100 years') IS NOT TRUE THEN
        RAISE EXCEPTION 'expires_in must be more than 0 and at most 100 years'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give an interval, such as ''1 hour''.';
    ELSIF length(name) > 255 OR cardinality(owners) > 1000 THEN
        RAISE EXCEPTION 'a token can have a name of 255 characters and 1000 owners at most'
            USING ERRCODE = 'program_limit_exceeded', HINT = 'Use a shorter name, or several tokens.';
    ELSIF permit_allow_private_network AND NOT angarium_internal.may_open_private_network() THEN
        RAISE EXCEPTION 'permission denied to let a token open the private network'
            USING ERRCODE = 'insufficient_privilege', HINT = 'permit_allow_private_network needs the admin level.';
    END IF;
    INSERT INTO angarium_internal.tokens
    VALUES (angarium_internal.new_id(), clock_timestamp(), clock_timestamp() + expires_in, create_unverified IS TRUE,
            angarium_internal.hash_token(token), tenant, name,
            ARRAY(SELECT tenant UNION SELECT angarium_internal.parse_owner(other) FROM unnest(owners) other),
            angarium_internal.parse_actions(actions),
            array_remove(ARRAY[CASE WHEN permit_allow_private_network THEN 'allow_private_network' END,
                               CASE WHEN permit_allowed_networks THEN 'allowed_networks' END,
                               CASE WHEN permit_filter THEN 'filter' END,
                               CASE WHEN permit_rate_limit THEN 'rate_limit' END], NULL));
    -- Each new token clears a few expired ones. Under one snapshot, two that did so could conflict.
    IF current_setting('transaction_isolation') = 'read committed' THEN
        DELETE FROM angarium_internal.tokens WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM angarium_internal.tokens WHERE expires_at < now()
            ORDER BY expires_at LIMIT 10 FOR UPDATE SKIP LOCKED));
    END IF;
    RETURN token;
END
$$;
SELECT angarium_internal.describe('create_token',
    'Makes a bearer token for the JSON API and the portal. Only its hash is stored.');

CREATE FUNCTION angarium.revoke_token(token text) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM angarium_internal.tokens t WHERE t.hash = angarium_internal.hash_token(token);
    -- A pasted id, or one that a driver sends untyped, arrives as text.
    IF NOT FOUND THEN
        DELETE FROM angarium_internal.tokens t WHERE t.id::text = lower(btrim(token, E' \t\r\n'));
    END IF;
    RETURN FOUND;
END
$$;

CREATE FUNCTION angarium.revoke_token(id uuid) RETURNS boolean
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM angarium_internal.tokens t WHERE t.id = revoke_token.id;
    RETURN FOUND;
END
$$;
SELECT angarium_internal.describe('revoke_token',
    'Ends a token, given itself or its id in angarium.tokens. Returns whether there was one.');
-- The JSON API's objects.

CREATE FUNCTION angarium_internal.api_time(at timestamptz) RETURNS text
STABLE LANGUAGE sql RETURN to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"');

CREATE FUNCTION angarium_internal.last_attempt_failed(endpoint uuid, tenant text) RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT outcome NOT IN ('delivered', 'canceled', 'interrupted') FROM angarium_internal.attempts
            WHERE endpoint_id = endpoint AND owner = tenant ORDER BY created_at DESC LIMIT 1) IS TRUE;
END
$$;

CREATE FUNCTION angarium_internal.api_object(e angarium_internal.endpoints) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object(
    'id', e.id, 'owner', e.owner, 'name', e.name, 'url', e.url, 'status', e.status,
    'subscribed_events', e.subscribed_events, 'filter', e.filter, 'rate_limit', e.rate_limit, 'public_key', e.public_key,
    'allow_private_network', e.allow_private_network, 'allowed_networks', e.allowed_networks,
    'last_attempt_failed', angarium_internal.last_attempt_failed(e.id, e.owner),
    'consecutive_failures', e.consecutive_failures, 'status_changed_at', angarium_internal.api_time(e.status_changed_at),
    'created_at', angarium_internal.api_time(e.created_at), 'updated_at', angarium_internal.api_time(e.updated_at));

CREATE FUNCTION angarium_internal.api_object(d angarium.deliveries) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object(
    'id', d.id, 'endpoint_id', d.endpoint_id, 'event_id', d.event_id, 'event', d.event, 'state', d.state, 'held', d.held,
    'attempt_count', d.attempt_count, 'next_attempt_at', angarium_internal.api_time(d.next_attempt_at),
    'last_attempt_at', angarium_internal.api_time(d.last_attempt_at),
    'created_at', angarium_internal.api_time(d.created_at), 'updated_at', angarium_internal.api_time(d.updated_at));

CREATE FUNCTION angarium_internal.api_object(a angarium.delivery_attempts) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object(
    'id', a.id, 'delivery_id', a.delivery_id, 'attempt', a.attempt, 'outcome', a.outcome, 'response_code', a.response_code,
    'response_body', a.response_body, 'error', a.error, 'duration', a.duration,
    'created_at', angarium_internal.api_time(a.created_at));

CREATE FUNCTION angarium_internal.api_object(t angarium.event_types) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object('name', t.name, 'description', t.description, 'wire_type', t.wire_type, 'schema', t.schema);

CREATE FUNCTION angarium_internal.api_object(t angarium_internal.tokens) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_build_object('name', t.name, 'owner', t.owner, 'actions', t.actions, 'attributes', t.attributes,
    'expires_at', angarium_internal.api_time(t.expires_at));
-- The JSON API's GET routes. The router has checked the token's right to the endpoint.

-- A blank parameter counts as none.
CREATE FUNCTION angarium_internal.api_parameters(path text) RETURNS jsonb
STABLE LANGUAGE sql
RETURN (SELECT coalesce(jsonb_object_agg(key, btrim(value)), '{}')
        FROM jsonb_each_text(angarium_internal.parse_params('', NULL, path)::jsonb) WHERE btrim(value) <> '');

CREATE FUNCTION angarium_internal.api_number(parameters jsonb, name text, usual bigint, least_value bigint, most bigint)
RETURNS bigint IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given text := parameters ->> name;
BEGIN
    IF given !~ '^-?[0-9]{1,100}$' THEN
        RAISE EXCEPTION '% must be a whole number', name USING ERRCODE = 'invalid_parameter_value';
    END IF;
    RETURN CASE WHEN given::numeric >= least_value THEN least(given::numeric, most) ELSE usual END;
END
$$;

-- One page of the rows that meet `condition`. That has the parameters in $1,
-- the token's owners in $2, and the id of the path's endpoint or delivery in $3.
CREATE FUNCTION angarium_internal.api_page(
    collection text, source regclass, condition text, key text, is_newest_first boolean,
    parameters jsonb, owners text[], id uuid
) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size bigint := angarium_internal.api_number(parameters, 'limit', 50, 1, 200);
    skipped bigint := angarium_internal.api_number(parameters, 'offset', 0, 0, 1::bigint << 52);
    after text := nullif(parameters ->> 'cursor', 'first');
    items jsonb[];
    total bigint;
BEGIN
    IF key = 'id' AND after !~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' THEN
        RAISE EXCEPTION 'cursor is not one that a page gave' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    -- One row more shows whether there is a next page.
    EXECUTE format(
        'SELECT coalesce(array_agg(angarium_internal.api_object(ROW(page.*)::%1$s) ORDER BY %3$I %5$s), ''{}'') FROM (
            SELECT * FROM %1$s r WHERE %6$s AND (%2$L IS NULL OR r.%3$I %4$s %2$L) ORDER BY %3$I %5$s LIMIT %7$s OFFSET %8$s) page',
        source, after, key, CASE WHEN is_newest_first THEN '<' ELSE '>' END, CASE WHEN is_newest_first THEN 'DESC' END,
        condition, size + 1, skipped)
    INTO items USING parameters, owners, id;
    -- Counting takes as long as the list is long, which a cursor is there to avoid.
    IF NOT parameters ? 'cursor' THEN
        EXECUTE format('SELECT count(*) FROM %s r WHERE %s', source, condition) INTO total USING parameters, owners, id;
    END IF;
    RETURN jsonb_build_object(collection, items[:size], 'pagination', jsonb_build_object(
        'limit', size, 'offset', skipped, 'count', least(cardinality(items), size), 'total', total,
        'next_cursor', CASE WHEN cardinality(items) > size THEN items[size] ->> key END));
END
$$;

-- A window of attempts as well as of time, so that a busy endpoint's chart costs no more than this.
CREATE FUNCTION angarium_internal.api_activity(endpoint angarium_internal.endpoints, period text) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most CONSTANT integer := 100000;
    chosen text := angarium_internal.parse_choice('period', coalesce(period, 'day'), 'day', 'week', 'month');
    step interval := CASE chosen WHEN 'day' THEN '1 hour' WHEN 'week' THEN '6 hours' ELSE '24 hours' END;
    last timestamptz := date_bin(step, statement_timestamp(), '2000-01-01Z');
    first timestamptz := last - step * CASE chosen WHEN 'day' THEN 23 WHEN 'week' THEN 27 ELSE 29 END;
BEGIN
    RETURN (
        SELECT jsonb_build_object('is_partial', coalesce(sum(c.attempts), 0) = most, 'buckets', jsonb_agg(
            jsonb_build_object('at', angarium_internal.api_time(at), 'delivered', coalesce(c.delivered, 0),
                               'failed', coalesce(c.failed, 0)) ORDER BY at))
        FROM generate_series(first, last, step) at
        LEFT JOIN (
            SELECT date_bin(step, created_at, first) AS at, count(*) AS attempts,
                   count(*) FILTER (WHERE outcome = 'delivered') AS delivered,
                   count(*) FILTER (WHERE outcome NOT IN ('delivered', 'canceled', 'interrupted')) AS failed
            FROM (SELECT a.created_at, a.outcome FROM angarium_internal.attempts a
                  WHERE (a.endpoint_id, a.owner) = (endpoint.id, endpoint.owner) AND a.created_at >= first
                  ORDER BY a.created_at DESC LIMIT most) recent
            GROUP BY 1
        ) c USING (at));
END
$$;

CREATE FUNCTION angarium_internal.api_read(
    operation text, token angarium_internal.tokens, endpoint angarium_internal.endpoints, id uuid, parameters jsonb
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET max_parallel_workers_per_gather = 0 AS $$
BEGIN
    IF operation = 'list_deliveries' AND parameters ? 'state' THEN
        parameters['state'] := to_jsonb(angarium_internal.parse_choice('state', parameters ->> 'state',
            'pending', 'delivering', 'succeeded', 'exhausted', 'blocked', 'gone', 'canceled'));
    END IF;
    CASE operation
    WHEN 'list_endpoints' THEN
        RETURN angarium_internal.api_page('endpoints',
            'angarium_internal.endpoints', 'r.owner = ANY ($2) AND NOT r.one_off',
            'id', true, parameters, token.owners, id);
    WHEN 'list_deliveries' THEN
        RETURN angarium_internal.api_page('deliveries',
            'angarium.deliveries', $q$r.endpoint_id = $3 AND r.owner = ANY ($2)
               AND (NOT $1 ? 'state' OR r.state = $1 ->> 'state') AND (NOT $1 ? 'event' OR r.event = $1 ->> 'event')$q$,
            'id', true, parameters, ARRAY[endpoint.owner], id);
    WHEN 'list_attempts' THEN
        RETURN angarium_internal.api_page('attempts',
            'angarium.delivery_attempts', 'r.delivery_id = $3 AND r.owner = ANY ($2)',
            'id', true, parameters, ARRAY[endpoint.owner], id);
    WHEN 'list_event_types' THEN
        RETURN angarium_internal.api_page('event_types', 'angarium.event_types', 'true',
            'name', false, parameters, token.owners, id);
    WHEN 'show_endpoint' THEN
        RETURN jsonb_build_object('endpoint', angarium_internal.api_object(endpoint));
    WHEN 'show_activity' THEN
        RETURN angarium_internal.api_activity(endpoint, parameters ->> 'period');
    WHEN 'show_delivery' THEN
        RETURN jsonb_build_object('delivery', angarium_internal.api_object(angarium_internal.find_delivery(id)));
    WHEN 'show_payload' THEN
        id := (angarium_internal.find_delivery(id)).event_id;
        RETURN (SELECT e.payload FROM angarium_internal.events e WHERE (e.id, e.owner) = (api_read.id, endpoint.owner));
    WHEN 'show_token' THEN
        RETURN jsonb_build_object('token', angarium_internal.api_object(token));
    END CASE;
END
$$;
-- The JSON API's routes that change something. The router has checked the token's right to the endpoint.

CREATE FUNCTION angarium_internal.check_filter_text(filter text) RETURNS void
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'check_filter_text_wrapper';

CREATE FUNCTION angarium_internal.api_body(body bytea) RETURNS jsonb
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    flaw text;
BEGIN
    RETURN ltrim(convert_from(coalesce(body, ''), 'UTF8'), chr(65279))::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    GET STACKED DIAGNOSTICS flaw = PG_EXCEPTION_DETAIL;
    RAISE EXCEPTION 'the body is not valid JSON: %', left(coalesce(nullif(flaw, ''), SQLERRM), 200)
        USING ERRCODE = 'invalid_parameter_value';
END
$$;

-- An object's member, or NULL if it is absent or null. Every array in a request is one of strings.
CREATE FUNCTION angarium_internal.api_member(object jsonb, name text, type text, is_required boolean DEFAULT false)
RETURNS jsonb IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    value jsonb := nullif(object -> name, 'null');
BEGIN
    IF value IS NULL AND is_required THEN
        RAISE EXCEPTION '% is required', name USING ERRCODE = 'invalid_parameter_value';
    ELSIF jsonb_typeof(value) <> type OR type = 'array' AND value @? 'strict $[*] ? (@.type() != "string")' THEN
        RAISE EXCEPTION '% must be a JSON %', name, replace(type, 'array', 'array of strings')
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    RETURN value;
END
$$;

CREATE FUNCTION angarium_internal.api_texts(list jsonb) RETURNS text[]
IMMUTABLE STRICT LANGUAGE sql RETURN ARRAY(SELECT jsonb_array_elements_text(list));

-- A null stands for the attribute's default, where that is not null itself.
CREATE FUNCTION angarium_internal.api_attributes(body jsonb) RETURNS jsonb
IMMUTABLE LANGUAGE sql
RETURN (SELECT given || coalesce((
            SELECT jsonb_object_agg(key, value)
            FROM jsonb_each('{"subscribed_events": ["*"], "allow_private_network": false, "allowed_networks": []}')
            WHERE given -> key = 'null'), '{}')
        FROM angarium_internal.api_member(body, 'endpoint', 'object', is_required => true) given);

-- The endpoint with a request's attributes applied. null resets one, and unknown ones are ignored.
CREATE FUNCTION angarium_internal.api_configure(
    token angarium_internal.tokens, endpoint angarium_internal.endpoints, body jsonb
) RETURNS angarium_internal.endpoints
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given jsonb := angarium_internal.api_attributes(body)
        - ARRAY(SELECT unnest('{filter, rate_limit}'::text[]) EXCEPT SELECT unnest(token.attributes));
    -- Sending a control's current value changes nothing, and so needs no permission.
    opens boolean := nullif(angarium_internal.api_member(given, 'allow_private_network', 'boolean')::boolean,
        endpoint.allow_private_network IS TRUE);
    networks cidr[] := nullif(
        angarium_internal.parse_networks(angarium_internal.api_texts(angarium_internal.api_member(given, 'allowed_networks', 'array'))),
        coalesce(endpoint.allowed_networks, '{}'));
    denied text[] := ARRAY(
        SELECT control FROM (VALUES ('allow_private_network', opens IS NOT NULL), ('allowed_networks', networks IS NOT NULL))
            AS controls (control, is_changed)
        WHERE is_changed AND control <> ALL (token.attributes));
    old_url text := endpoint.url;
    filter text := angarium_internal.api_member(given, 'filter', 'string') #>> '{}';
BEGIN
    IF denied <> '{}' THEN
        RAISE EXCEPTION '% is not permitted', array_to_string(denied, ' or ') USING ERRCODE = 'insufficient_privilege';
    END IF;
    PERFORM angarium_internal.check_filter_text(filter);
    endpoint := angarium_internal.reset_options(endpoint, ARRAY(
        SELECT option FROM unnest('{name, custom_headers, filter, rate_limit}'::text[]) option WHERE given -> option = 'null'));
    endpoint := angarium_internal.configure_address(endpoint,
        angarium_internal.api_member(given, 'url', 'string', is_required => given ? 'url' OR endpoint.url IS NULL) #>> '{}',
        opens, networks::text[], may_open => 'allow_private_network' = ANY (token.attributes));
    -- The holder of a token could otherwise read or use the operator's credentials at a host of its choice.
    IF angarium_internal.is_elsewhere(old_url, endpoint.url) THEN
        IF num_nonnulls(endpoint.sealed_certificate, (endpoint.signer).function, (endpoint.header_source).function) > 0 THEN
            RAISE EXCEPTION 'the endpoint''s credentials are not for another host: ask its operator to move it'
                USING ERRCODE = 'invalid_parameter_value';
        ELSIF endpoint.sealed_headers IS NOT NULL AND NOT given ? 'custom_headers' THEN
            RAISE EXCEPTION 'the stored headers are not for another host: give the custom headers again, or remove them'
                USING ERRCODE = 'invalid_parameter_value';
        END IF;
    END IF;
    RETURN angarium_internal.configure(endpoint,
        coalesce(angarium_internal.api_texts(angarium_internal.api_member(given, 'subscribed_events', 'array')),
                 endpoint.subscribed_events, '{*}'),
        angarium_internal.api_member(given, 'name', 'string') #>> '{}',
        angarium_internal.api_member(given, 'custom_headers', 'object'),
        rate_limit => angarium_internal.api_member(given, 'rate_limit', 'number')::double precision,
        filter => filter::jsonpath);
END
$$;

CREATE FUNCTION angarium_internal.api_instant(body jsonb, name text, is_required boolean) RETURNS timestamptz
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given text := btrim(angarium_internal.api_member(body, name, 'string', is_required) #>> '{}');
BEGIN
    IF given !~* '^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$' THEN
        RAISE EXCEPTION '% must be a time with its zone, such as 2026-07-04T12:00:00Z', name
            USING ERRCODE = 'invalid_parameter_value';
    END IF;
    RETURN given;
END
$$;

CREATE FUNCTION angarium_internal.api_write(
    operation text, token angarium_internal.tokens, endpoint angarium_internal.endpoints, id uuid, body jsonb
) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret text;
    object jsonb;
BEGIN
    CASE operation
    WHEN 'create_endpoint' THEN
        endpoint := angarium_internal.api_configure(token, angarium_internal.new_endpoint(
            token.owner, CASE WHEN token.create_unverified THEN 'unverified' ELSE 'enabled' END, one_off => false), body);
        secret := angarium_internal.insert_endpoint(endpoint, NULL);
    WHEN 'update_endpoint' THEN
        PERFORM angarium_internal.save_endpoint(angarium_internal.api_configure(token, angarium_internal.lock_endpoint(id), body));
    WHEN 'rotate_secret' THEN secret := angarium.rotate_secret(id);
    WHEN 'pause_endpoint' THEN PERFORM angarium.pause_endpoint(id);
    WHEN 'enable_endpoint' THEN PERFORM angarium.enable_endpoint(id);
    WHEN 'verify_endpoint' THEN PERFORM angarium.verify_endpoint(id);
    WHEN 'ping' THEN id := angarium.ping(id);
    WHEN 'redeliver' THEN PERFORM angarium.redeliver(id);
    WHEN 'delete_endpoint' THEN
        PERFORM angarium.delete_endpoint(id);
        RETURN NULL;
    WHEN 'replay' THEN
        RETURN jsonb_build_object('replayed', angarium.replay(
            id, angarium_internal.api_instant(body, 'since', true), angarium_internal.api_instant(body, 'until', false)));
    END CASE;

    IF operation IN ('ping', 'redeliver') THEN
        RETURN jsonb_build_object('delivery', angarium_internal.api_object(angarium_internal.find_delivery(id)));
    END IF;
    object := angarium_internal.api_object(angarium_internal.find_endpoint(endpoint.id));
    -- A receiver verifies ed25519 with the public key, so the private one stays here.
    secret := coalesce(object ->> 'public_key', secret);
    RETURN CASE operation
        WHEN 'create_endpoint' THEN jsonb_build_object('endpoint', object || jsonb_build_object('signing_secret', secret))
        WHEN 'rotate_secret' THEN jsonb_build_object('endpoint', object, 'signing_secret', secret)
        ELSE jsonb_build_object('endpoint', object)
    END;
END
$$;
-- The routes of the JSON API. Both the router and the OpenAPI document are made from this list.
-- `takes` and `gives` name schemas in openapi.sql. A route with no action is open to every token.
CREATE VIEW angarium_internal.api_routes (method, path, operation, action, status, takes, gives, summary) AS VALUES
('GET', '/endpoints', 'list_endpoints', 'index', 200, NULL, 'EndpointList', 'List endpoints'),
('POST', '/endpoints', 'create_endpoint', 'create', 201, 'NewEndpoint', 'CreatedEndpoint', 'Create an endpoint'),
('GET', '/endpoints/{id}', 'show_endpoint', 'show', 200, NULL, 'OneEndpoint', 'Read an endpoint'),
('PATCH', '/endpoints/{id}', 'update_endpoint', 'update', 200, 'EndpointChange', 'OneEndpoint', 'Change an endpoint'),
('DELETE', '/endpoints/{id}', 'delete_endpoint', 'destroy', 204, NULL, NULL, 'Delete an endpoint'),
('POST', '/endpoints/{id}/rotate_secret', 'rotate_secret', 'rotate_secret', 200, NULL, 'RotatedSecret', 'Make a new secret'),
('POST', '/endpoints/{id}/pause', 'pause_endpoint', 'pause', 200, NULL, 'OneEndpoint', 'Hold its deliveries'),
('POST', '/endpoints/{id}/enable', 'enable_endpoint', 'enable', 200, NULL, 'OneEndpoint', 'Enable an endpoint'),
('POST', '/endpoints/{id}/verify', 'verify_endpoint', 'verify', 200, NULL, 'OneEndpoint', 'Enable an unverified endpoint'),
('POST', '/endpoints/{id}/ping', 'ping', 'ping', 202, NULL, 'OneDelivery', 'Send a test event'),
('POST', '/endpoints/{id}/replay', 'replay', 'replay', 202, 'Span', 'Replayed', 'Send what failed or was missed'),
('GET', '/endpoints/{id}/deliveries', 'list_deliveries', 'show', 200, NULL, 'DeliveryList', 'List its deliveries'),
('GET', '/endpoints/{id}/activity', 'show_activity', 'show', 200, NULL, 'Activity', 'Count its attempts over time'),
('GET', '/deliveries/{id}', 'show_delivery', 'show', 200, NULL, 'OneDelivery', 'Read a delivery'),
('GET', '/deliveries/{id}/payload', 'show_payload', 'show', 200, NULL, 'Payload', 'Read its payload, as dispatched'),
('POST', '/deliveries/{id}/redeliver', 'redeliver', 'redeliver', 202, NULL, 'OneDelivery', 'Send a delivery again'),
('GET', '/deliveries/{id}/attempts', 'list_attempts', 'show', 200, NULL, 'AttemptList', 'List its attempts'),
('GET', '/event_types', 'list_event_types', NULL, 200, NULL, 'EventTypeList', 'List the event catalogue'),
('GET', '/token', 'show_token', NULL, 200, NULL, 'OneToken', 'Read what this token may do');

CREATE FUNCTION angarium_internal.api_error(status integer, error text, more jsonb DEFAULT '{}', headers jsonb DEFAULT '{}')
RETURNS angarium.response STABLE LANGUAGE sql
RETURN angarium.respond((jsonb_build_object('error', error) || more)::text, 'application/json', status, headers);

-- The endpoint that a path leads to, by itself or through one of its deliveries, if the token may see it.
CREATE FUNCTION angarium_internal.api_find_endpoint(token angarium_internal.tokens, collection text, given text)
RETURNS angarium_internal.endpoints
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted uuid := substring(given FROM '^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$');
    endpoint angarium_internal.endpoints;
BEGIN
    IF collection = 'deliveries' THEN
        SELECT d.endpoint_id INTO wanted FROM angarium.deliveries d WHERE d.id = wanted;
    END IF;
    SELECT * INTO endpoint FROM angarium_internal.endpoints e
    WHERE e.id = wanted AND e.owner = ANY (token.owners) AND NOT e.one_off;
    RETURN endpoint;
END
$$;

CREATE FUNCTION angarium.api(token text, method text, path text, body bytea DEFAULT NULL) RETURNS angarium.response
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic SET TimeZone = 'UTC'
LANGUAGE plpgsql AS $$
DECLARE
    segments text[] := string_to_array(btrim(split_part(path, '?', 1), '/'), '/');
    template text := '/' || array_to_string(segments[:1] || CASE WHEN segments[2] IS NOT NULL THEN '{id}' END || segments[3:], '/');
    verb text := replace(upper(btrim(method)), 'HEAD', 'GET');
    route angarium_internal.api_routes;
    policy angarium_internal.tokens;
    endpoint angarium_internal.endpoints;
    answer text;
BEGIN
    SELECT * INTO route FROM angarium_internal.api_routes r WHERE r.path = template ORDER BY r.method = verb DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN angarium_internal.api_error(404, 'not found');
    ELSIF route.method IS DISTINCT FROM verb THEN
        RETURN angarium_internal.api_error(405, 'method not allowed', headers => jsonb_build_object('allow',
            (SELECT string_agg(r.method, ', ') FROM angarium_internal.api_routes r WHERE r.path = template)));
    END IF;
    SELECT * INTO policy FROM angarium_internal.tokens t
    WHERE t.hash = angarium_internal.hash_token(token) AND t.expires_at > clock_timestamp();
    IF NOT FOUND THEN
        RETURN angarium_internal.api_error(401, 'authentication required', headers => '{"www-authenticate": "Bearer"}');
    END IF;
    endpoint := angarium_internal.api_find_endpoint(policy, segments[1], segments[2]);
    IF segments[2] IS NOT NULL AND endpoint.id IS NULL THEN
        RETURN angarium_internal.api_error(404, 'not found');
    ELSIF route.action IS NOT NULL AND route.action <> ALL (policy.actions) THEN
        RETURN angarium_internal.api_error(403, 'forbidden');
    ELSIF octet_length(body) > 1 << 18 THEN
        RETURN angarium_internal.api_error(413, 'the body is larger than 256 kB');
    END IF;

    IF verb = 'GET' THEN
        answer := angarium_internal.api_read(
            route.operation, policy, endpoint, segments[2]::uuid, angarium_internal.api_parameters(path));
    ELSE
        answer := angarium_internal.api_write(route.operation, policy, endpoint, segments[2]::uuid,
            CASE WHEN route.takes IS NOT NULL THEN angarium_internal.api_body(body) END);
    END IF;
    RETURN angarium.respond(answer, 'application/json', route.status);
EXCEPTION
    WHEN no_data_found THEN
        RETURN angarium_internal.api_error(404, 'not found');
    -- Only the message is passed on. A detail can name an internal address, and a hint speaks of SQL.
    WHEN data_exception OR program_limit_exceeded OR insufficient_privilege OR syntax_error THEN
        RETURN angarium_internal.api_error(422, 'validation failed', jsonb_build_object('details', ARRAY[SQLERRM]));
    WHEN OTHERS THEN
        RAISE WARNING 'angarium could not answer % %: %', route.method, route.path, to_json(SQLERRM);
        RETURN angarium_internal.api_error(angarium_internal.status_after(SQLSTATE), 'the request could not be completed');
END
$$;
SELECT angarium_internal.describe('api',
    'Answers one request to the JSON API within a token''s scope. Commit, then send its status, headers and body.');
-- The JSON API's OpenAPI document.

-- A JSON Schema from its short form: `text`, `text?` if it may be null, `[text]` for an array,
-- `a|b` for a choice of words, and a capital for a named schema.
CREATE FUNCTION angarium_internal.api_type(short text) RETURNS jsonb
IMMUTABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE
        WHEN short = 'any' THEN '{}'
        WHEN short LIKE '%?' THEN
            jsonb_build_object('anyOf', ARRAY[angarium_internal.api_type(left(short, -1)), '{"type": "null"}'])
        WHEN short LIKE '[%]' THEN jsonb_build_object('type', 'array', 'items', angarium_internal.api_type(btrim(short, '[]')))
        WHEN short LIKE '%|%' THEN jsonb_build_object('type', 'string', 'enum', string_to_array(short, '|'))
        WHEN short ~ '^[A-Z]' THEN jsonb_build_object('$ref', '#/components/schemas/' || short)
        WHEN short IN ('uuid', 'date-time') THEN jsonb_build_object('type', 'string', 'format', short)
        WHEN short = 'headers' THEN '{"type": "object", "additionalProperties": {"type": "string"}}'
        ELSE jsonb_build_object('type', replace(short, 'text', 'string'))
    END;
END
$$;

-- Each member is `name type`, or `name? type` if it may be absent.
CREATE VIEW angarium_internal.api_schemas (name, members) AS
WITH shared AS (
    SELECT 'id uuid, owner text, name text?, url text, status unverified|enabled|paused|disabled|gone,
            subscribed_events [text], filter text?, rate_limit number?, public_key text?, allow_private_network boolean,
            allowed_networks [text], consecutive_failures integer, status_changed_at date-time?, created_at date-time,
            updated_at date-time, last_attempt_failed boolean' AS endpoint,
           'name? text?, subscribed_events? [text]?, custom_headers? headers?, allow_private_network? boolean?,
            allowed_networks? [text]?, filter? text?, rate_limit? number?' AS attributes
)
SELECT schemas.* FROM shared, LATERAL (VALUES
    ('Endpoint', endpoint),
    ('EndpointWithSecret', endpoint || ', signing_secret text'),
    ('NewAttributes', 'url text, ' || attributes),
    ('ChangedAttributes', 'url? text, ' || attributes),
    ('Delivery', 'id uuid, endpoint_id uuid, event_id uuid, event text,
        state pending|delivering|succeeded|exhausted|blocked|gone|canceled, held boolean, attempt_count integer,
        next_attempt_at date-time?, last_attempt_at date-time?, created_at date-time, updated_at date-time'),
    ('Attempt', 'id uuid, delivery_id uuid, attempt integer?,
        outcome delivered|failed|gone|blocked|unresolvable|canceled|interrupted, response_code integer?,
        response_body text?, error text?, duration number?, created_at date-time'),
    ('EventType', 'name text, description text?, wire_type text, schema any'),
    ('Token', 'name text?, owner text, actions [text], attributes [text], expires_at date-time'),
    ('Bucket', 'at date-time, delivered integer, failed integer'),
    ('Pagination', 'limit integer, offset integer, count integer, total integer?, next_cursor text?'),
    ('NewEndpoint', 'endpoint NewAttributes'),
    ('EndpointChange', 'endpoint ChangedAttributes'),
    ('Span', 'since date-time, until? date-time?'),
    ('OneEndpoint', 'endpoint Endpoint'),
    ('CreatedEndpoint', 'endpoint EndpointWithSecret'),
    ('RotatedSecret', 'endpoint Endpoint, signing_secret text'),
    ('OneDelivery', 'delivery Delivery'),
    ('OneToken', 'token Token'),
    ('Replayed', 'replayed integer'),
    ('Activity', 'buckets [Bucket], is_partial boolean'),
    ('EndpointList', 'endpoints [Endpoint], pagination Pagination'),
    ('DeliveryList', 'deliveries [Delivery], pagination Pagination'),
    ('AttemptList', 'attempts [Attempt], pagination Pagination'),
    ('EventTypeList', 'event_types [EventType], pagination Pagination'),
    ('Error', 'error text, details? [text]')
) AS schemas;

CREATE FUNCTION angarium_internal.api_schema(members text) RETURNS jsonb
STABLE LANGUAGE sql
RETURN (
    SELECT jsonb_build_object('type', 'object',
        'properties', jsonb_object_agg(member[1], angarium_internal.api_type(member[3])),
        'required', coalesce(array_agg(member[1]) FILTER (WHERE member[2] = ''), '{}'))
    FROM regexp_matches(members, '(\w+)(\??) ([^,]+)', 'g') member);

CREATE FUNCTION angarium_internal.api_content(schema text) RETURNS jsonb
STABLE STRICT LANGUAGE sql
RETURN jsonb_build_object('application/json', jsonb_build_object('schema', angarium_internal.api_type(schema)));

CREATE FUNCTION angarium_internal.api_operation(route angarium_internal.api_routes) RETURNS jsonb
STABLE LANGUAGE sql
RETURN jsonb_strip_nulls(jsonb_build_object(
    'operationId', route.operation,
    'summary', route.summary,
    'description', 'The token needs the action `' || route.action || '`.',
    'requestBody', CASE WHEN route.takes IS NOT NULL
        THEN jsonb_build_object('required', true, 'content', angarium_internal.api_content(route.takes)) END,
    'parameters', (
        SELECT jsonb_agg(jsonb_build_object('name', name, 'in', CASE name WHEN 'id' THEN 'path' ELSE 'query' END,
            'required', name = 'id', 'schema', angarium_internal.api_type(type), 'description', description))
        FROM (VALUES
            ('id', 'uuid', NULL, route.path LIKE '%{id}%'),
            ('limit', 'integer', '50 by default, and at most 200.', route.gives LIKE '%List'),
            ('offset', 'integer', NULL, route.gives LIKE '%List'),
            ('cursor', 'text', '`first`, or a page''s `next_cursor`. Leaves `total` uncounted.', route.gives LIKE '%List'),
            ('state', 'pending|delivering|succeeded|exhausted|blocked|gone|canceled', NULL, route.gives = 'DeliveryList'),
            ('event', 'text', 'An event''s exact name.', route.gives = 'DeliveryList'),
            ('period', 'day|week|month', NULL, route.gives = 'Activity')
        ) AS parameters (name, type, description, applies)
        WHERE applies),
    'responses', (
        SELECT jsonb_object_agg(status, jsonb_build_object(
            'description', description, 'content', angarium_internal.api_content(schema)))
        FROM (VALUES
            (route.status, 'Done.', route.gives),
            (401, 'The token is missing, expired or revoked.', 'Error'),
            (403, 'The token may not do this.', 'Error'),
            (404, 'Nothing of that id is in the token''s scope.', 'Error'),
            (413, 'The body is too large.', 'Error'),
            (422, 'The request is not valid; `details` says why.', 'Error'),
            (503, 'The database is away. Try again.', 'Error')
        ) AS responses (status, description, schema))));

CREATE FUNCTION angarium.openapi() RETURNS jsonb
STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE sql
RETURN jsonb_build_object(
    'openapi', '3.1.0',
    'info', jsonb_build_object('title', 'angarium', 'version', (SELECT extversion FROM pg_extension WHERE extname = 'angarium')),
    'servers', '[{"url": "."}]'::jsonb,
    'security', '[{"token": []}]'::jsonb,
    'paths', (
        SELECT jsonb_object_agg(path, operations) FROM (
            SELECT r.path, jsonb_object_agg(lower(r.method), angarium_internal.api_operation(r)) AS operations
            FROM angarium_internal.api_routes r GROUP BY r.path) paths),
    'components', jsonb_build_object(
        'securitySchemes', '{"token": {"type": "http", "scheme": "bearer"}}'::jsonb,
        'schemas', '{"Payload": {}}' ||
            (SELECT jsonb_object_agg(name, angarium_internal.api_schema(members)) FROM angarium_internal.api_schemas)));
SELECT angarium_internal.describe('openapi', 'The OpenAPI document of the JSON API.');
-- The statement that prunes a table's rows from after id $1 up to id $2 which are older than $3, and
-- counts them. Rows that someone has locked are left for the next pass.
CREATE FUNCTION angarium_internal.pruning(history text) RETURNS text
IMMUTABLE LANGUAGE sql RETURN CASE history
    WHEN 'attempts' THEN $$
        WITH pruned AS (
            DELETE FROM angarium_internal.attempts WHERE ctid = ANY (ARRAY(
                SELECT a.ctid FROM angarium_internal.attempts a
                WHERE a.delivery_id > $1 AND a.delivery_id <= $2 AND a.created_at < $3
                  AND NOT EXISTS (SELECT FROM angarium_internal.queue q WHERE (q.id, q.owner) = (a.delivery_id, a.owner) OFFSET 0)
                FOR UPDATE SKIP LOCKED))
            RETURNING 1
        )$$
    WHEN 'finished' THEN $$
        WITH pruned AS (
            DELETE FROM angarium_internal.finished WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM angarium_internal.finished WHERE id > $1 AND id <= $2 AND updated_at < $3
                FOR UPDATE SKIP LOCKED))
            RETURNING id, endpoint_id
        ), their_attempts AS (
            DELETE FROM angarium_internal.attempts WHERE delivery_id = ANY (ARRAY(SELECT id FROM pruned))
        ), their_one_offs AS (
            DELETE FROM angarium_internal.endpoints WHERE id = ANY (ARRAY(SELECT endpoint_id FROM pruned)) AND one_off
        )$$
    WHEN 'events' THEN $$
        WITH unused AS MATERIALIZED (
            SELECT e.ctid AS place, e.id FROM angarium_internal.events e
            WHERE e.id > $1 AND e.id <= $2 AND greatest(e.created_at, e.deliver_at) < $3
              AND NOT EXISTS (SELECT FROM angarium_internal.queue q WHERE (q.event_id, q.owner) = (e.id, e.owner) OFFSET 0)
              AND NOT EXISTS (SELECT FROM angarium_internal.finished f WHERE (f.event_id, f.owner) = (e.id, e.owner) OFFSET 0)
            FOR UPDATE SKIP LOCKED
        ), misses AS (
            DELETE FROM angarium_internal.missed WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM angarium_internal.missed WHERE event_id = ANY (ARRAY(SELECT id FROM unused))
                FOR UPDATE SKIP LOCKED))
            RETURNING event_id, endpoint_id
        ), replayed AS (
            SELECT event_id, endpoint_id FROM angarium_internal.missed WHERE event_id = ANY (ARRAY(SELECT id FROM unused))
            EXCEPT TABLE misses
        ), pruned AS (
            DELETE FROM angarium_internal.events
            WHERE ctid = ANY (ARRAY(SELECT place FROM unused WHERE id NOT IN (SELECT event_id FROM replayed)))
            RETURNING owner, idempotency_key
        ), their_keys AS (
            DELETE FROM angarium_internal.idempotency_keys k USING pruned p
            WHERE (k.owner, k.key) = (p.owner, p.idempotency_key) AND p.idempotency_key IS NOT NULL
        )$$
    WHEN 'inbox' THEN $$
        WITH pruned AS (
            DELETE FROM angarium_internal.inbox WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM angarium_internal.inbox
                WHERE id > $1 AND id <= $2 AND greatest(received_at, handled_at) < $3 AND state <> 'pending'
                FOR UPDATE SKIP LOCKED))
            RETURNING 1
        )$$
    WHEN 'callback_runs' THEN $$
        WITH pruned AS (
            DELETE FROM angarium_internal.callback_runs WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM angarium_internal.callback_runs WHERE id > $1 AND id <= $2 AND failed_at < $3
                FOR UPDATE SKIP LOCKED))
            RETURNING 1
        )$$
END || ' SELECT count(*) FROM pruned';

-- Prunes the next thousand rows of one table on this server. It gives where to go on, or NULL at the
-- end. Ids begin with their time, so the walk ends at the cutoff and needs no index of its own.
CREATE FUNCTION angarium_internal.prune_batch(
    history text, cutoff timestamptz, INOUT shard integer, INOUT last_id uuid, OUT removed bigint
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    after uuid := last_id;
    is_sharded boolean := angarium_internal.is_distributed() AND history IN ('attempts', 'finished', 'events');
BEGIN
    removed := 0;
    last_id := NULL;
    IF NOT is_sharded OR (SELECT angarium_internal.hold_shard(id, number) FROM angarium_internal.queue_shards WHERE number = shard) THEN
        EXECUTE angarium_internal.on_shard(format(
            'SELECT id FROM (SELECT %1$I AS id FROM angarium_internal.%2$I WHERE %1$I > $1 AND %1$I <= $2 ORDER BY 1 LIMIT 1000) batch
             ORDER BY id DESC LIMIT 1',
            CASE history WHEN 'attempts' THEN 'delivery_id' ELSE 'id' END, history), shard)
        INTO last_id USING after, angarium_internal.last_id_at(cutoff);
    END IF;
    IF last_id IS NOT NULL THEN
        EXECUTE angarium_internal.on_shard(angarium_internal.pruning(history), shard) INTO removed USING after, last_id, cutoff;
    ELSE
        SELECT min(number), '00000000-0000-0000-0000-000000000000'::uuid INTO shard, last_id
        FROM angarium_internal.queue_shards WHERE number > shard AND is_sharded;
    END IF;
END
$$;

CREATE FUNCTION angarium_internal.prune_table(history text, cutoff timestamptz) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    node record;
    total bigint;
BEGIN
    WITH RECURSIVE batch (shard, last_id, removed) AS (
        SELECT 0, '00000000-0000-0000-0000-000000000000'::uuid, 0::bigint
        UNION ALL
        SELECT next.* FROM batch, angarium_internal.prune_batch(history, cutoff, batch.shard, batch.last_id) AS next
        WHERE next.shard IS NOT NULL
    )
    SELECT sum(removed) INTO total FROM batch;
    FOR node IN
        SELECT * FROM angarium_internal.ask_nodes(format('SELECT angarium_internal.prune_table(%L, %L)', history, to_json(cutoff) #>> '{}'))
    LOOP
        IF node.error IS NOT NULL THEN
            RAISE WARNING 'angarium could not prune % on node %: %', history, node.node, node.error;
        END IF;
        total := total + coalesce(node.answer::bigint, 0);
    END LOOP;
    RETURN total;
END
$$;

CREATE FUNCTION angarium.prune(
    older_than interval, attempts_only boolean DEFAULT false,
    OUT attempts bigint, OUT deliveries bigint, OUT events bigint, OUT messages bigint
)
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz;
BEGIN
    IF older_than IS NULL OR older_than NOT BETWEEN '0' AND '1000 years' THEN
        RAISE EXCEPTION 'older_than must be an age between 0 and 1000 years'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give an interval, such as ''90 days''.';
    END IF;
    cutoff := clock_timestamp() - older_than;
    PERFORM angarium_internal.prune_table('callback_runs', cutoff);
    attempts := angarium_internal.prune_table('attempts', cutoff);
    deliveries := CASE WHEN attempts_only THEN 0 ELSE angarium_internal.prune_table('finished', cutoff) END;
    events := CASE WHEN attempts_only THEN 0 ELSE angarium_internal.prune_table('events', cutoff) END;
    messages := CASE WHEN attempts_only THEN 0 ELSE angarium_internal.prune_table('inbox', cutoff) END;
END
$$;
SELECT angarium_internal.describe('prune',
    'Deletes finished deliveries, their attempts and events, and received messages past an age. Returns how many of each.');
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
    UPDATE angarium_internal.tokens t SET owners = array_remove(t.owners, tenant) WHERE tenant = ANY (t.owners);
END
$$;
SELECT angarium_internal.describe('delete_owner',
    'Erases a tenant: its endpoints, sources, secrets, tokens, queue, history and inbox.');
-- A window of attempts, not of time, so that a row costs the same however busy the endpoint is.
CREATE VIEW angarium.endpoint_stats AS
SELECT e.id AS endpoint_id, e.owner, e.name, e.status,
       recent.attempts, recent.success_rate, recent.latency_p50, recent.latency_p95, recent.latency_p99,
       queued.backlog, queued.oldest_queued_at, recent.last_success_at, recent.last_error_at, recent.last_error
FROM angarium.endpoints e,
LATERAL (
    SELECT count(*) AS attempts,
           avg((outcome = 'delivered')::integer)::double precision AS success_rate,
           percentile_cont(0.5) WITHIN GROUP (ORDER BY duration) AS latency_p50,
           percentile_cont(0.95) WITHIN GROUP (ORDER BY duration) AS latency_p95,
           percentile_cont(0.99) WITHIN GROUP (ORDER BY duration) AS latency_p99,
           max(created_at) FILTER (WHERE outcome = 'delivered') AS last_success_at,
           max(created_at) FILTER (WHERE outcome <> 'delivered') AS last_error_at,
           (array_agg(coalesce(error, 'HTTP ' || response_code) ORDER BY created_at DESC)
               FILTER (WHERE outcome <> 'delivered'))[1] AS last_error
    FROM (
        SELECT outcome, duration, error, response_code, created_at FROM angarium_internal.attempts a
        WHERE (a.endpoint_id, a.owner) = (e.id, e.owner)
        ORDER BY created_at DESC LIMIT 1000
    ) AS latest
    WHERE outcome NOT IN ('canceled', 'interrupted')
) AS recent,
LATERAL (
    SELECT count(*) AS backlog, min(created_at) AS oldest_queued_at FROM angarium_internal.queue q
    WHERE (q.endpoint_id, q.owner) = (e.id, e.owner) AND NOT q.canceled
) AS queued;
COMMENT ON VIEW angarium.endpoint_stats IS
    'Each endpoint''s backlog, and its success rate, latency in seconds and last error over its last 1,000 attempts.';

CREATE FUNCTION angarium_internal.inbound_counts()
RETURNS TABLE (source_id uuid, is_rejection boolean, label text, count bigint, seconds float8, last_at timestamptz,
    last_detail text)
LANGUAGE c AS 'MODULE_PATHNAME', 'inbound_counts_wrapper';

CREATE VIEW angarium.rejections AS
SELECT s.name AS source, s.owner, c.label AS reason, c.count, c.last_at, nullif(c.last_detail, '') AS last_detail
FROM angarium_internal.inbound_counts() c
JOIN angarium_internal.sources s ON s.id = c.source_id
WHERE c.is_rejection;
COMMENT ON VIEW angarium.rejections IS 'Requests that did not verify since the server started, by source and reason.';
CREATE FUNCTION angarium_internal.render_metrics(queue_rows bigint) RETURNS text
STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'render_metrics_wrapper';

CREATE FUNCTION angarium_internal.server_metrics() RETURNS text
LANGUAGE sql
RETURN angarium_internal.render_metrics((
    SELECT sum(pg_stat_get_live_tuples(to_regclass('angarium_internal.queue' || suffix)))::bigint
    FROM (SELECT '' UNION ALL SELECT '_' || id FROM angarium_internal.queue_shards) AS queues (suffix)));

-- Every server has the same lines in the same order. Those of Citus's other nodes get a label.
CREATE FUNCTION angarium_internal.sending_metrics() RETURNS text
LANGUAGE sql
RETURN (
    SELECT string_agg(CASE WHEN node = '' THEN line
        ELSE replace(regexp_replace(line, '[{ ]', format('{node="%s"}\&', node)), '}{', ',') END || E'\n', '' ORDER BY place, node)
    FROM (SELECT '', angarium_internal.server_metrics()
          UNION ALL SELECT node, answer FROM angarium_internal.ask_nodes('SELECT angarium_internal.server_metrics()')
         ) AS servers (node, lines),
         string_to_table(rtrim(lines, E'\n'), E'\n') WITH ORDINALITY AS lines (line, place)
    WHERE node = '' OR NOT line ^@ '#');

-- A source's name and a reason hold no character that a label would have to escape.
CREATE FUNCTION angarium.metrics() RETURNS text
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE sql
RETURN angarium_internal.sending_metrics() || (
    SELECT string_agg(format(E'# HELP %1$s %2$s\n# TYPE %1$s counter\n', family.name, family.help) || coalesce((
        SELECT string_agg(format(E'%s{source="%s",%s="%s"} %s\n', family.name, s.name, family.label, c.label,
                                 CASE WHEN family.is_time THEN c.seconds ELSE c.count END), '' ORDER BY s.name, c.label)
        FROM angarium_internal.inbound_counts() c JOIN angarium_internal.sources s ON s.id = c.source_id
        WHERE c.is_rejection = (family.label = 'reason')), ''), '')
    FROM (VALUES
        ('angarium_rejections_total', 'Inbound requests that did not verify.', 'reason', false),
        ('angarium_handler_runs_total', 'Runs of inbound handlers.', 'outcome', false),
        ('angarium_handler_seconds_total', 'Time that those runs took.', 'outcome', true)
    ) AS family (name, help, label, is_time)
);
SELECT angarium_internal.describe('metrics', 'This database''s counters as Prometheus text. They start again with the server.');

CREATE FUNCTION angarium_internal.reset_metrics() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'reset_metrics_wrapper';
SELECT angarium_internal.reset_metrics();
CREATE FUNCTION angarium_internal.server_state()
RETURNS TABLE (library_version text, is_short_of_slots boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'server_state_wrapper';

CREATE TYPE angarium.finding AS (name text, ok boolean, detail text, hint text);
COMMENT ON TYPE angarium.finding IS 'A row of health().';

-- Passes, with `fine` as its detail, unless there is a `problem`.
CREATE FUNCTION angarium_internal.finding(name text, fine text, problem text, hint text) RETURNS angarium.finding
IMMUTABLE LANGUAGE sql
RETURN (name, problem IS NULL, coalesce(problem, fine), CASE WHEN problem IS NOT NULL THEN hint END)::angarium.finding;

-- What this server has to say of itself, given the keys that the database's secrets need.
CREATE FUNCTION angarium_internal.server_health(needed_keys text[]) RETURNS SETOF angarium.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state record;
    schema_version text := (SELECT extversion FROM pg_extension WHERE extname = 'angarium');
    is_standby boolean := pg_is_in_recovery();
    absent_keys text := array_to_string(
        ARRAY(SELECT unnest(needed_keys) EXCEPT SELECT key_id FROM angarium_internal.keys_in_file()), ', ');
BEGIN
    SELECT * INTO state FROM angarium_internal.server_state();
    PERFORM pg_stat_clear_snapshot();
    RETURN NEXT angarium_internal.finding('version', schema_version,
        CASE WHEN schema_version <> state.library_version THEN
            format('the schema is version %s and the loaded library %s, so workers wait', schema_version, state.library_version) END,
        'Restart the server if the package was upgraded, then run ALTER EXTENSION angarium UPDATE.');
    RETURN NEXT angarium_internal.finding('enabled', 'angarium.enabled is on',
        CASE WHEN NOT current_setting('angarium.enabled')::boolean THEN 'angarium.enabled is off, so nothing is sent' END,
        'Set angarium.enabled = on, and reload.');
    RETURN NEXT angarium_internal.finding('writable',
        CASE WHEN is_standby THEN 'this is a standby, which sends nothing until it is promoted' ELSE 'this is a primary' END,
        (SELECT 'the server is set to be read-only, so workers wait' FROM pg_settings
         WHERE name = 'default_transaction_read_only' AND setting = 'on' AND source IN ('configuration file', 'command line')
           AND NOT is_standby),
        'Set default_transaction_read_only = off, and reload.');
    RETURN NEXT angarium_internal.finding('key', 'keys in use: ' || coalesce(nullif(array_to_string(needed_keys, ', '), ''), 'none'),
        CASE WHEN absent_keys <> '' THEN coalesce((SELECT max(problem) FROM angarium_internal.keys_in_file()),
            format('secrets are sealed under key %s, which is not in the key file', absent_keys)) END,
        CASE WHEN is_standby THEN 'Copy the primary''s key file to this standby.'
             WHEN angarium_internal.is_citus_worker() THEN 'Copy the coordinator''s key file to this node.'
             ELSE 'Add the lines of the key file from your backup, or from the original server, to angarium.key_file.' END);
    RETURN NEXT angarium_internal.finding('slots', 'no worker is waiting for a slot',
        CASE WHEN state.is_short_of_slots THEN 'there is no free background worker slot, so workers take turns or cannot start' END,
        'Raise max_worker_processes, and restart.');
    RETURN NEXT angarium_internal.finding('worker', 'workers start when there is work',
        CASE WHEN is_standby THEN NULL
             WHEN NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'angarium launcher')
                 THEN 'the launcher is not running, so no worker can start'
             ELSE (SELECT format('the %s is %s', backend_type, query) FROM pg_stat_activity
                   WHERE datname = current_database() AND backend_type ^@ 'angarium' AND query ^@ 'waiting after an error' LIMIT 1)
        END,
        'See the server''s log. Look for a full disk, a lock on angarium''s tables, or too low a max_worker_processes.');
    RETURN QUERY SELECT f.* FROM angarium_internal.finding('outbox', 'nothing waits to be relayed',
        (SELECT 'events have waited since ' || date_trunc('second', min(created_at)) || ' to be relayed to their nodes'
         FROM angarium_internal.outbox WHERE created_at < now() - interval '1 minute'),
        'See whether a node is down.') f
    WHERE angarium_internal.is_distributed();
END
$$;

CREATE FUNCTION angarium_internal.backlog_health(cutoff timestamptz) RETURNS angarium.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    late record;
BEGIN
    -- One index probe for each endpoint, however long its queue.
    SELECT count(*) AS endpoints, min(head.due_at) AS since INTO late
    FROM angarium_internal.endpoints e, LATERAL (
        SELECT q.due_at FROM angarium_internal.queue q
        WHERE q.endpoint_id = e.id AND q.owner = e.owner AND q.due_at > '-infinity' AND q.due_at < cutoff
        ORDER BY q.due_at LIMIT 1
    ) AS head
    WHERE e.status = 'enabled';
    RETURN angarium_internal.finding('backlog', 'no delivery is overdue',
        CASE WHEN late.endpoints > 0 THEN format('%s of the enabled endpoints have overdue deliveries, the oldest since %s',
            late.endpoints, date_trunc('second', late.since)) END,
        'If all else is well, find them in angarium.endpoint_stats: they are slow, rate-limited or behind an open breaker.');
END
$$;

CREATE FUNCTION angarium.health(max_delay interval DEFAULT '5 minutes') RETURNS SETOF angarium.finding
SECURITY DEFINER SET search_path = pg_catalog, pg_temp LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz := clock_timestamp() - max_delay;
    keys text[] := '{}';
    unreachable text := (SELECT string_agg(node, ', ') FROM angarium_internal.ask_nodes('SELECT 1') WHERE error IS NOT NULL);
    late record;
BEGIN
    -- These two read every node's shards.
    IF unreachable IS NULL THEN
        keys := ARRAY(SELECT key_id FROM angarium_internal.keys_in_use ORDER BY 1);
        RETURN NEXT angarium_internal.backlog_health(cutoff);
    ELSE
        RETURN NEXT angarium_internal.finding('nodes', NULL, 'no answer from ' || unreachable,
            'Start that node. Its owners'' deliveries wait until then.');
    END IF;
    RETURN QUERY SELECT * FROM angarium_internal.server_health(keys);
    RETURN QUERY
    SELECT f.name, f.ok, format('node %s: %s', n.node, f.detail), f.hint
    FROM angarium_internal.ask_nodes(format('SELECT json_agg(f) FROM angarium_internal.server_health(%L) f', keys)) n,
         json_populate_recordset(NULL::angarium.finding, n.answer::json) f;
    RETURN NEXT angarium_internal.finding('resumed', 'this database is not a held copy',
        CASE WHEN angarium_internal.is_held() THEN 'this database was restored or cloned, so it sends and handles nothing' END,
        'If it has taken the original''s place, call angarium.resume().');

    SELECT count(*) AS messages, min(q.due_at) AS since INTO late FROM angarium_internal.inbox_queue q WHERE q.due_at < cutoff;
    RETURN NEXT angarium_internal.finding('inbox', 'no message is overdue',
        CASE WHEN late.messages > 0 THEN format('%s of the received messages are overdue, the oldest since %s',
            late.messages, date_trunc('second', late.since)) END,
        'If all else is well, their handlers are slow: see angarium_handler_seconds_total in angarium.metrics().');
END
$$;
SELECT angarium_internal.describe('health', 'One row for each way that work can be stuck, with the fix where it is.');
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

CREATE FUNCTION angarium_internal.stop_workers() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'stop_workers_wrapper';

-- Citus passes on no grant of an extension's function, and reads shards with the reader's own rights.
CREATE FUNCTION angarium_internal.share_grants() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    views oid[] := '{angarium.endpoints, angarium.events, angarium.deliveries, angarium.delivery_attempts}'::regclass[];
    reader regrole;
    grants text := '';
    failure text;
BEGIN
    FOR reader IN
        SELECT acl.grantee FROM pg_class c, aclexplode(c.relacl) acl
        WHERE c.oid = ANY (views) AND acl.privilege_type = 'SELECT' AND acl.grantee NOT IN (0, c.relowner)
        GROUP BY 1 HAVING count(DISTINCT c.oid) = cardinality(views)
    LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA angarium_internal TO %1$s;
            GRANT SELECT ON angarium_internal.endpoints, angarium_internal.events, angarium_internal.queue,
                angarium_internal.finished, angarium_internal.attempts, angarium_internal.event_types TO %1$s', reader);
        grants := grants || format('GRANT USAGE ON SCHEMA angarium_internal TO %s;', reader);
    END LOOP;
    SELECT concat(grants, string_agg(format('GRANT EXECUTE ON FUNCTION %s TO %s;', p.oid::regprocedure, acl.grantee::regrole), ''))
    INTO grants
    FROM pg_proc p, aclexplode(p.proacl) acl
    WHERE p.pronamespace = 'angarium'::regnamespace AND p.proname = 'dispatch' AND acl.grantee NOT IN (0, p.proowner);
    SELECT node || ': ' || error INTO failure
    FROM angarium_internal.ask_nodes(format('DO %L', concat('BEGIN SET LOCAL citus.enable_ddl_propagation = off;', grants, ' END')))
    WHERE error IS NOT NULL;
    IF FOUND THEN
        RAISE WARNING 'could not repeat angarium''s grants on node %', failure
            USING HINT = 'Call angarium.distribute() when every node is up and any new role is committed.';
    END IF;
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
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'On one server, set angarium.workers instead.';
    END IF;
    IF NOT citus_is_coordinator() OR NOT EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0) THEN
        RAISE EXCEPTION 'this server is not registered as the Citus coordinator'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'On the coordinator, call citus_set_coordinator_host and citus_add_node first.';
    ELSIF shard_count NOT BETWEEN 1 AND 192 THEN
        RAISE EXCEPTION 'shard_count must be between 1 and 192'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Each shard has a delivery worker of its own.';
    ELSIF angarium_internal.is_held() THEN
        RAISE EXCEPTION 'this database is a copy that has not been resumed'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'The nodes would send at once. Call angarium.resume() first.';
    END IF;

    IF NOT angarium_internal.is_distributed() THEN
        PERFORM angarium_internal.take_id_if_new(), angarium_internal.stop_workers();
        shard_count := coalesce(shard_count,
            (SELECT least(2 * count(*), 192) FROM pg_dist_node WHERE shouldhaveshards AND noderole = 'primary'));
        SET LOCAL citus.enable_unsafe_triggers = on;
        SET LOCAL citus.multi_shard_modify_mode = sequential;
        CREATE TRIGGER stamp BEFORE INSERT OR UPDATE OF queued_by ON angarium_internal.queue
            FOR EACH ROW EXECUTE FUNCTION angarium_internal.stamp_delivery();
        CREATE TRIGGER stamp BEFORE INSERT ON angarium_internal.endpoint_changes
            FOR EACH ROW EXECUTE FUNCTION angarium_internal.stamp_change();
        PERFORM create_distributed_table(by_owner[1], 'owner', shard_count => shard_count, colocate_with => 'none');
        PERFORM create_distributed_table(other, 'owner', colocate_with => by_owner[1]::text) FROM unnest(by_owner[2:]) other;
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
-- The right to execute this function is the right to allow_private_network.
CREATE FUNCTION angarium_internal.may_open_private_network() RETURNS boolean
STABLE LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN has_function_privilege(angarium_internal.caller(), 'angarium_internal.may_open_private_network()', 'EXECUTE');
END
$$;

CREATE FUNCTION angarium.allow(role text, level text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The name as it is stored, or else as it would be written in a GRANT.
    grantee regrole := coalesce((SELECT oid FROM pg_roles WHERE rolname = role),
                                (SELECT oid FROM pg_roles WHERE rolname = lower(btrim(role)) OR quote_ident(rolname) = role));
    levels text[] := CASE angarium_internal.parse_choice('level', level, 'dispatch', 'receive', 'read', 'serve', 'manage',
        'admin')
        WHEN 'dispatch' THEN '{dispatch}'
        WHEN 'receive' THEN '{receive}'
        WHEN 'read' THEN '{read, metrics}'
        WHEN 'serve' THEN '{receive, metrics, api}'
        WHEN 'manage' THEN '{dispatch, read, metrics, api, manage}'
        WHEN 'admin' THEN '{dispatch, receive, read, metrics, api, manage, admin}'
    END;
    privilege text;
BEGIN
    IF grantee IS NULL THEN
        RAISE EXCEPTION 'role % does not exist', quote_nullable(role)
            USING ERRCODE = 'undefined_object', HINT = 'Create it with CREATE ROLE first.';
    END IF;
    FOR privilege IN
        SELECT format('EXECUTE ON ROUTINE %s', p.oid::regprocedure)
        FROM (VALUES
            ('dispatch', '{dispatch}'::name[]),
            ('receive', '{receive, try_receive}'),
            ('metrics', '{metrics}'),
            ('api', '{api, openapi}'),
            ('read', '{wait_for, inbound_counts, health}'),
            ('manage', '{create_endpoint, update_endpoint, delete_endpoint, pause_endpoint, enable_endpoint,
                         verify_endpoint, rotate_secret, signing_secret, ping, send, redeliver, cancel, preview,
                         replay, watch, unwatch, define_event, undefine_event, on_event, off_event,
                         create_token, revoke_token,
                         create_source, update_source, delete_source, rotate_source_secret, route, route_schema, unroute,
                         signed_request, replay_message, retry_later, decline, respond}'),
            ('admin', '{may_open_private_network, set_url_predicate, prune, delete_owner, resume, rotate_key}')
        ) AS opened (needs, functions)
        JOIN pg_proc p ON p.proname = ANY (opened.functions)
        WHERE opened.needs = ANY (levels) AND p.oid IN (SELECT angarium_internal.members('pg_proc'))
        UNION ALL
        SELECT format('SELECT ON %s', c.oid::regclass)
        FROM pg_class c
        WHERE 'read' = ANY (levels) AND c.relnamespace = 'angarium'::regnamespace AND c.relkind = 'v'
          AND c.oid IN (SELECT angarium_internal.members('pg_class'))
        UNION ALL
        -- What pg_dump reads. The secrets in it are sealed.
        SELECT needed FROM pg_extension e, LATERAL (
            SELECT 'USAGE ON SCHEMA angarium_internal' UNION ALL SELECT format('SELECT ON %s', unnest(e.extconfig)::regclass)
        ) AS dump (needed)
        WHERE 'admin' = ANY (levels) AND e.extname = 'angarium'
    LOOP
        EXECUTE format('GRANT %s TO %s', privilege, grantee);
    END LOOP;
    IF angarium_internal.is_distributed() THEN
        PERFORM angarium_internal.share_grants();
    END IF;
END
$$;
SELECT angarium_internal.describe('allow',
    'Grants a role one level of access: dispatch, receive, read, serve, manage or admin.');

-- The extension's own objects in one catalog.
CREATE FUNCTION angarium_internal.members(catalog regclass) RETURNS SETOF oid
STABLE LANGUAGE sql
BEGIN ATOMIC
    SELECT d.objid FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
    WHERE d.refclassid = 'pg_extension'::regclass AND e.extname = 'angarium' AND d.deptype = 'e' AND d.classid = catalog;
END;

-- Close everything, including what ALTER DEFAULT PRIVILEGES has opened.
DO $$
DECLARE
    object text;
    grantee text;
BEGIN
    FOR object, grantee IN
        SELECT DISTINCT o.name, CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM (
            SELECT format('ROUTINE %s', oid::regprocedure), proowner, coalesce(proacl, acldefault('f', proowner))
            FROM pg_proc WHERE oid IN (SELECT angarium_internal.members('pg_proc'))
            UNION ALL
            SELECT format('TABLE %s', oid::regclass), relowner, relacl
            FROM pg_class WHERE oid IN (SELECT angarium_internal.members('pg_class'))
            UNION ALL
            SELECT format('SCHEMA %I', nspname), nspowner, nspacl
            FROM pg_namespace WHERE nspname IN ('angarium', 'angarium_internal')
        ) AS o (name, owner, acl), aclexplode(o.acl) AS acl
        WHERE acl.grantee <> o.owner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', object, grantee);
    END LOOP;

    FOR object IN
        SELECT oid::regprocedure FROM pg_proc
        WHERE oid IN (SELECT angarium_internal.members('pg_proc')) AND proname IN ('sign', 'verify', 'hmac_check')
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', object);
    END LOOP;
END
$$;
GRANT USAGE ON SCHEMA angarium TO PUBLIC;
