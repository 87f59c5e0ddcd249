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
    -- True if it succeeded before it was redelivered. It then ends as succeeded, whatever comes of
    -- that.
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
CREATE INDEX queue_lines ON angarium_internal.queue (endpoint_id, ordering_key, ordinal, id)
WHERE ordering_key IS NOT NULL;

-- Deliveries that have ended.
CREATE TABLE angarium_internal.finished (
    id uuid NOT NULL,
    endpoint_id uuid NOT NULL,
    event_id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    last_attempt_at timestamptz,
    attempt_count integer NOT NULL,
    -- A user canceled it, or it was never decided that the endpoint should get it. A replay leaves
    -- it out.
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
) WITH (vacuum_truncate = off, autovacuum_vacuum_threshold = 10000,
        autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX hook_calls_waiting ON angarium_internal.hook_calls (endpoint_id, id)
WHERE answered_by IS NULL;
CREATE INDEX hook_calls_answered ON angarium_internal.hook_calls (answered_by)
WHERE answered_by IS NOT NULL;
