-- name: READ_SCHEMA_VERSION
SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'angarium';
