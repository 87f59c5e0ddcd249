CREATE TABLE angarium_internal.callbacks (
    name text NOT NULL,
    function text NOT NULL,
    handler angarium_internal.handler NOT NULL,
    PRIMARY KEY (name, function)
);

-- Callbacks that are due. One that succeeds is deleted in its own transaction; one that fails
-- stays.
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
