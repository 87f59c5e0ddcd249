SELECT EXISTS (SELECT FROM angarium_internal.inbox_queue)
