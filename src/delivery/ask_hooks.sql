INSERT INTO angarium_internal.hook_calls (id, endpoint_id, delivery_id, owner, claimed_by)
SELECT unnest($1), unnest($2), unnest($3), unnest($4), $5
