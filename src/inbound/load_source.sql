SELECT revision, verify, options::text,
       array_remove(sealed_secret || retired_secrets, NULL),
       CASE WHEN sealed_secret IS NULL THEN retired_until ELSE 'infinity'::timestamptz || retired_until END,
       parent_id, id, name, owner,
       functions ? 'challenge_required', functions ? 'parser', options ? 'response',
       EXISTS (SELECT FROM angarium_internal.routes r WHERE r.source_id = source.id),
       functions <> '{}' OR EXISTS (
           SELECT FROM angarium_internal.routes r
           WHERE r.source_id = source.id AND (r.via IS NOT NULL OR angarium_internal.is_sync(r.mode, options,
               -- By convention, the key decides which function it is.
               r.by_convention OR (angarium_internal.resolve_route(r, NULL)).responds))),
       options ->> 'body', options ->> 'json_field',
       ARRAY(SELECT jsonb_array_elements_text('[]' || (options -> 'key'))),
       ARRAY(SELECT jsonb_array_elements_text('[]' || (options -> 'id')))
-- All under one snapshot, or a new revision could be kept with an old parent or old routes.
FROM angarium_internal.in_effect((SELECT s FROM angarium_internal.sources s WHERE s.name = $1)) AS source
WHERE id IS NOT NULL
