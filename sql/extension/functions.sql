-- Every function that the library implements. Each symbol is a function in src/entry/, unless it is
-- about watches, workers or Citus, and stands with those.
--
-- One that is handed secrets sets log_min_error_statement, so that an error in it does not put the
-- calling statement in the server's log.
\ir functions/internal.sql
\ir functions/sending.sql
\ir functions/endpoints.sql
\ir functions/receiving.sql
\ir functions/signatures.sql
\ir functions/operating.sql
