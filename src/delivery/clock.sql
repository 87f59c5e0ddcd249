-- The time is read after the snapshot was taken, so all that the snapshot shows was queued before it.
SELECT pg_current_snapshot()::text,
       clock.now,
       (SELECT min(due_at) FROM angarium_internal.queue WHERE scheduled AND due_at > clock.now),
       EXISTS (SELECT FROM angarium_internal.url_predicate)
FROM clock_timestamp() AS clock (now)
