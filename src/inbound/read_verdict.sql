SELECT reason, detail FROM angarium_internal.read_verdict($1, $2)
