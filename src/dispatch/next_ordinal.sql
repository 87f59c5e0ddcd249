SELECT nextval('angarium_internal.ordinals')
