SELECT angarium_internal.conclude_routing($1, $2, $3, $4, $5)
