SELECT angarium_internal.next_outbox_line($1, $2)
