SELECT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = 'angarium_internal.queue'::regclass)
