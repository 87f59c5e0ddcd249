-- $1 endpoint ids, $2 their owners. A deleted endpoint gives a row of NULLs.
SELECT e.status, e.max_concurrency, e.envelope, e.retry_schedule, e.retry_on,
       e.sealed_secret, e.sealed_credentials, e.sealed_headers,
       e.url, e.allow_private_network, array_to_string(e.allowed_networks, ',')
FROM unnest($1, $2) WITH ORDINALITY AS wanted (id, owner, n)
LEFT JOIN angarium_internal.endpoints e USING (id, owner)
ORDER BY wanted.n
