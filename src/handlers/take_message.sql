SELECT message, source, next_due FROM angarium_internal.take_message($1)
