SELECT angarium_internal.after_ddl(angarium_internal.mended_watches($1::jsonb))
