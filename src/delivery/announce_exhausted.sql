-- $1 delivery ids
SELECT angarium_internal.announce('delivery_exhausted', d.owner,
    to_jsonb(d) - 'withdrawn' || jsonb_build_object('delivery_id', d.id))
FROM angarium_internal.finished d
WHERE d.id = ANY ($1)
