-- The names that watched tables and columns have had. One with such a name and no watch has lost
-- it, as when a copy is swapped in. There is no key, so that no two commands wait for each other
-- here.
CREATE TABLE angarium_internal.watched (
    schema_name text NOT NULL,
    table_name text NOT NULL,
    events text NOT NULL,
    columns text[] NOT NULL
);
ALTER TABLE angarium_internal.watched REPLICA IDENTITY FULL;
