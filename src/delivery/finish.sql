-- $1 queue rows; the rest as the columns say.
WITH removed AS (
    DELETE FROM angarium_internal.queue WHERE ctid = ANY ($1)
)
INSERT INTO angarium_internal.finished
    (id, endpoint_id, event_id, owner, event, state, attempt_count, last_attempt_at, created_at, withdrawn, updated_at)
SELECT unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9), unnest($10),
       unnest($11), statement_timestamp()
