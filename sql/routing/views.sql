CREATE VIEW angarium.events AS
SELECT id, owner, name, payload, delivery_count, idempotency_key, deliver_at, ordering_key,
       created_at
FROM angarium_internal.events;
COMMENT ON VIEW angarium.events IS 'Dispatched events that some endpoint subscribed to.';

CREATE VIEW angarium.event_types AS
SELECT name, description, coalesce(wire_type, name) AS wire_type, schema, updated_at
FROM angarium_internal.event_types;
COMMENT ON VIEW angarium.event_types IS 'The event catalogue.';
