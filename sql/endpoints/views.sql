CREATE VIEW angarium.endpoints AS
SELECT id, owner, name, url, status, subscribed_events, filter, allow_private_network,
       allowed_networks,
       signing, public_key, (signer).function AS signer, (header_source).function AS header_source,
       envelope,
       retry_schedule, retry_on, max_concurrency, rate_limit, open_timeout, http_timeout,
       token_url, sealed_certificate IS NOT NULL AS has_client_certificate,
       consecutive_failures, status_changed_at, created_at, updated_at
FROM angarium_internal.endpoints
WHERE NOT one_off;
COMMENT ON VIEW angarium.endpoints IS 'Where webhooks go. '
                                      'Secrets and custom headers are not shown.';
