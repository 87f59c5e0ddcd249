-- $1 the owner whose turn it was, $2 those that rest
SELECT coalesce(
    (SELECT min(owner) FROM angarium_internal.unrouted WHERE owner > $1 AND owner <> ALL ($2)),
    (SELECT min(owner) FROM angarium_internal.unrouted WHERE owner <> ALL ($2)))
