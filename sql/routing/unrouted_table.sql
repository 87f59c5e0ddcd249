-- Events that wait for the routing worker to choose some of their endpoints.
CREATE TABLE angarium_internal.unrouted (
    event_id uuid NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    ordinal bigint,
    -- Whether some endpoint has got it already.
    is_wanted boolean NOT NULL,
    owner text COLLATE "C" NOT NULL,
    ordering_key text COLLATE "C",
    -- The endpoints that want it and only await their turn, and those whose filters are still to be
    -- asked.
    decided uuid[] NOT NULL,
    undecided uuid[] NOT NULL,
    -- Those of them that were not enabled when it was dispatched.
    off uuid[] NOT NULL,
    PRIMARY KEY (owner, event_id)
) WITH (vacuum_truncate = off, autovacuum_vacuum_threshold = 10000,
        autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX unrouted_by_ordering_key ON angarium_internal.unrouted (owner, ordering_key, ordinal)
WHERE ordering_key IS NOT NULL;
