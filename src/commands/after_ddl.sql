SELECT angarium_internal.after_ddl($1::jsonb)
