-- Every key carries the owner, so that the tables can be distributed by it. There are no foreign
-- keys and no CHECKs: the first would lock an endpoint's row at each dispatch, and the functions
-- that write these tables have checked every value.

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
    -- True if it is off, and its URL has not been verified: it was paused while unverified, or moved since.
    left_unverified boolean,
    -- When its allowance for response bodies will be full again.
    responses_refilled_at timestamptz,
    -- The last filter that was replaced, for the events of its time that still wait for the routing worker.
    former_filter jsonpath,
    former_filter_selects boolean,
    former_filter_since timestamptz,
    former_filter_until timestamptz,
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
    -- Zero for a watched row that was too large. Its payload is then a JSON null.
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
    -- Its place among those with the same key. Negative while it is claimed.
    ordinal bigint,
    ordering_key text COLLATE "C",
    -- True if its last try timed out, or its worker stopped meanwhile.
    was_cut_off boolean,
    -- True if it succeeded before it was redelivered. It then ends as succeeded, whatever comes of that.
    has_succeeded boolean,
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
    -- A user canceled it, or it was never decided that the endpoint should get it. A replay leaves it out.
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
