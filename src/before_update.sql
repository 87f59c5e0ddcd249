-- name: HAS_OTHER_OWNER
-- The schema of 0.1.0 has no function for this. $1 the function, $2 its owner, $3 its role
SELECT EXISTS (
    SELECT FROM parse_ident($1) AS parts, pg_proc p, pg_roles r
    WHERE (p.pronamespace, p.proname) = (to_regnamespace(quote_ident(parts[1])), parts[2])
      AND r.rolname = $3
      AND pg_get_userbyid(p.proowner) <> $2 AND NOT pg_has_role(p.proowner, r.oid, 'USAGE'));
