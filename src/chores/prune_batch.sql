-- $1 the table, $2 the age in seconds, $3 and $4 the shard and the id to go on after
SELECT shard, last_id FROM angarium_internal.prune_batch($1, clock_timestamp() - make_interval(secs => $2), $3, $4)
