-- $1 endpoint ids
SELECT e.id, e.status, e.max_concurrency, e.rate_limit, e.envelope, e.retry_schedule, e.retry_on,
       e.signer IS NOT NULL OR e.header_source IS NOT NULL OR EXISTS (SELECT FROM angarium_internal.url_predicate),
       e.signer IS NULL, e.signing::text, e.sealed_secret, e.retired_secrets, e.retired_until,
       e.sealed_credentials, e.sealed_headers, e.sealed_certificate, e.sealed_oauth,
       e.url, e.allow_private_network, array_to_string(e.allowed_networks, ','),
       date_part('epoch', e.open_timeout), date_part('epoch', e.http_timeout)
FROM angarium_internal.endpoints e
WHERE e.id = ANY ($1)
