INSERT INTO angarium_internal.unrouted (event_id, owner, ordering_key, ordinal, endpoints, are_chosen, is_wanted)
VALUES ($1, $2, $3, $4, $5, $6, $7)
