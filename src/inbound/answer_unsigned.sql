SELECT angarium_internal.answer_unsigned(angarium_internal.new_request($1, $2, $3, $4, $5::jsonb, $6))::text
