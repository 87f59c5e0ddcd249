SELECT angarium_internal.note_watched_names($1)
