-- name: NOTE_LOAD
-- Deletes the database's id, so that workers take it for a copy once the load has committed.
DELETE FROM angarium_internal.installation;

-- name: NOTE_NAMES
SELECT angarium_internal.note_watched_names($1::oid);

-- name: BEFORE_DDL
-- $1 the table that is altered, if it is known; $2 its columns that are
SELECT angarium_internal.before_ddl(
    $1::oid, angarium_internal.endangered_watches($1::oid, $2))::text;

-- name: AFTER_DDL
SELECT angarium_internal.after_ddl(angarium_internal.mended_watches($1::jsonb));
