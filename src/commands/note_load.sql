-- With no id of its own, the database is held from the commit of these rows on.
DELETE FROM angarium_internal.installation
