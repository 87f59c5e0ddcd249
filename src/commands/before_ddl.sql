-- $1 the table that is altered, if it is known; $2 its columns that are
SELECT angarium_internal.before_ddl($1, angarium_internal.endangered_watches($1, $2))::text
