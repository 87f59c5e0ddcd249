INSERT INTO angarium_internal.attempts
    (id, delivery_id, endpoint_id, owner, event, attempt, forced,
     outcome, response_code, response_body, error, duration, created_at)
SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7),
       unnest($8), unnest($9), unnest($10), unnest($11), unnest($12), unnest($13)
