-- name: READ_STANDING
SELECT angarium_internal.standing();

-- name: HAS_FOREIGN_ROWS
-- It names the tables, and not the view `loaded`, so that a host can point it at its own copies.
SELECT EXISTS (
    SELECT FROM angarium_internal.copied_from c
    WHERE NOT EXISTS (SELECT FROM angarium_internal.installation i WHERE i.id = c.id));

-- name: TAKE_ID_IF_NEW
SELECT angarium_internal.take_id_if_new();
