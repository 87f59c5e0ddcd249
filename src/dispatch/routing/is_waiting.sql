SELECT EXISTS (SELECT FROM angarium_internal.unrouted)
