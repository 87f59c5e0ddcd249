-- A token is looked up before its owner is known, so its hash is a key by itself.
CREATE TABLE angarium_internal.tokens (
    id uuid NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    create_unverified boolean NOT NULL,
    hash bytea PRIMARY KEY,
    owner text COLLATE "C" NOT NULL,
    name text,
    owners text[] COLLATE "C" NOT NULL,
    actions text[] NOT NULL,
    -- The attributes of an endpoint that it may write, beyond those that every token may.
    attributes text[] NOT NULL,
    -- True if it was given the action verify by name, despite create_unverified.
    may_vouch boolean
) WITH (vacuum_truncate = off);
CREATE INDEX tokens_by_expiry ON angarium_internal.tokens (expires_at);
