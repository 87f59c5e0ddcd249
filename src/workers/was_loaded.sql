SELECT EXISTS (SELECT FROM angarium_internal.loaded)
