SELECT number, id FROM angarium_internal.queue_shards
