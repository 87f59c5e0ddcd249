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
    -- True if it is off, and its URL has not been verified: it was paused while unverified, or
    -- moved since.
    left_unverified boolean,
    -- When its allowance for response bodies will be full again.
    responses_refilled_at timestamptz,
    -- The last filter that was replaced, for the events of its time that still wait for the routing
    -- worker.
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

CREATE TABLE angarium_internal.url_predicate (
    only_row boolean PRIMARY KEY DEFAULT true,
    handler angarium_internal.handler NOT NULL
);
