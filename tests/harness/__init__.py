"""Real parts for the tests and the benchmark: a cluster, a receiver and a DNS server, all on loopback."""
