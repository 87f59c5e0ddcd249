-- When each owner's allowance for pings, redeliveries and replays will be full again.
CREATE TABLE angarium_internal.api_allowances (
    refilled_at timestamptz NOT NULL,
    owner text COLLATE "C" PRIMARY KEY
) WITH (vacuum_truncate = off);
