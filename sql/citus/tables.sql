-- What a Citus node has to hand to another; see outbox.sql.
CREATE TABLE angarium_internal.outbox (
    place bigint GENERATED ALWAYS AS IDENTITY,
    -- The shard that it is for. Each takes its own turns, so that a node which is down holds up no
    -- other.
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
) WITH (vacuum_truncate = off, autovacuum_vacuum_threshold = 10000,
        autovacuum_vacuum_scale_factor = 0.01);

-- Callbacks run on the coordinator, which a node can call only outside its own transaction. So the
-- coordinator remembers for a week what it was told, in case a node says it twice.
CREATE TABLE angarium_internal.announcements (id uuid PRIMARY KEY) WITH (vacuum_truncate = off);
