-- What delete_owner erased, until every transaction that could still write for it has ended.
CREATE TABLE angarium_internal.erasures (
    id uuid PRIMARY KEY DEFAULT angarium_internal.new_id(),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- A time by which it had committed.
    noticed_at timestamptz,
    -- When the oldest of those transactions began.
    open_since timestamptz NOT NULL,
    owner_digest bytea NOT NULL,
    endpoints uuid[] NOT NULL,
    sources uuid[] NOT NULL
);
