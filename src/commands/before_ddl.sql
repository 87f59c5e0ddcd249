SELECT angarium_internal.before_ddl($1, $2)::text
