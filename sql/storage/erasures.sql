-- What delete_owner erased, until every transaction that could still write for it has ended. It has no owner.
CREATE TABLE angarium_internal.erasures (
    id uuid PRIMARY KEY DEFAULT angarium_internal.new_id(),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- A time by which it had committed.
    noticed_at timestamptz,
    endpoints uuid[] NOT NULL,
    sources uuid[] NOT NULL
);
