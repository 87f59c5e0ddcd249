-- Not through the view `loaded`: with the tables named here, a shard's worker reads its node's own copies.
SELECT EXISTS (
    SELECT FROM angarium_internal.copied_from c WHERE NOT EXISTS (SELECT FROM angarium_internal.installation i WHERE i.id = c.id))
