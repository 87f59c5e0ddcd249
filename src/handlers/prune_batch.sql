-- $1 the table, $2 the age in seconds, $3 the id to go on after
SELECT last_id FROM angarium_internal.prune_batch($1, clock_timestamp() - make_interval(secs => $2), $3)
