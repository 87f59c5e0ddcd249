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
CREATE INDEX events_in_line ON angarium_internal.events (owner, ordering_key, ordinal)
WHERE ordering_key IS NOT NULL;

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

CREATE TABLE angarium_internal.event_types (
    name text COLLATE "C" PRIMARY KEY,
    description text,
    wire_type text,
    schema jsonb,
    revision uuid NOT NULL,
    updated_at timestamptz NOT NULL
);
