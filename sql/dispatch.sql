-- One overload for each type of payload. An untyped literal or parameter resolves to text.

CREATE FUNCTION angarium.dispatch(
    event text, payload jsonb, owner anycompatible DEFAULT '(application)'::text, endpoints uuid[] DEFAULT NULL
) RETURNS uuid SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'dispatch_wrapper';

CREATE FUNCTION angarium.dispatch(
    event text, payload json, owner anycompatible DEFAULT '(application)'::text, endpoints uuid[] DEFAULT NULL
) RETURNS uuid SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'dispatch_wrapper';

CREATE FUNCTION angarium.dispatch(
    event text, payload text, owner anycompatible DEFAULT '(application)'::text, endpoints uuid[] DEFAULT NULL
) RETURNS uuid SECURITY DEFINER SET search_path = pg_catalog, pg_temp
LANGUAGE c AS 'MODULE_PATHNAME', 'dispatch_wrapper';

SELECT angarium_internal.describe('dispatch',
    'Queues an event for the owner''s subscribed endpoints. Returns its id, or NULL if none subscribes.');
