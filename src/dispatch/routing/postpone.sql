INSERT INTO angarium_internal.unrouted (event_id, owner, ordering_key, ordinal, decided, undecided, off, is_wanted)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
