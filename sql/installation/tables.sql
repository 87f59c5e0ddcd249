-- Which database this is, and whose rows it has; see resuming.sql.
CREATE TABLE angarium_internal.installation (id uuid PRIMARY KEY, database oid NOT NULL,
                                             extension_id uuid);

CREATE TABLE angarium_internal.copied_from (id uuid NOT NULL);
-- It has no key, so that a restore cannot collide with its row.
ALTER TABLE angarium_internal.copied_from REPLICA IDENTITY FULL;
