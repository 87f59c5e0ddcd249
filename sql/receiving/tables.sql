-- A request names its source before its owner is known, so a source's name is unique by itself.
CREATE TABLE angarium_internal.sources (
    id uuid PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    owner text COLLATE "C" NOT NULL,
    parent_id uuid,
    -- Changes with the source, its parent and its routes, so that a session can keep what it has
    -- read.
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
CREATE UNIQUE INDEX inbox_once ON angarium_internal.inbox (source_id, message_id, owner)
WHERE message_id IS NOT NULL;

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
) WITH (fillfactor = 70, vacuum_truncate = off, autovacuum_vacuum_threshold = 10000,
        autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX inbox_queue_by_source ON angarium_internal.inbox_queue (source_id, due_at);
