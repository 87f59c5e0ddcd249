-- The published vectors of Standard Webhooks (libraries/python/tests/test_webhooks.py) and of
-- Svix (its guide to verifying by hand).
CREATE TEMP TABLE vector (secret, id, signed_at, body, signature) AS VALUES
    ('whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw', 'msg_p5jXN8AQM9LWM0D4loKWxJek', 1614265330,
     '{"test": 2432232314}', 'v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE='),
    ('whsec_plJ3nmyCDGBKInavdOK15jsl', 'msg_loFOjxBNrRLzqYUf', 1731705121,
     '{"event_type":"ping","data":{"success":true}}', 'v1,rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0=');

CREATE FUNCTION pg_temp.all_vectors(expression text) RETURNS text LANGUAGE sql
RETURN pg_temp.q(format('DISTINCT %s FROM vector, to_timestamp(signed_at) AS t', expression));

CALL pg_temp.expect('sign text', pg_temp.all_vectors('sign(secret, id, signed_at, body) = signature'), 'true');
CALL pg_temp.expect('sign bytea', pg_temp.all_vectors('sign(secret, id, signed_at, body::bytea) = signature'), 'true');
CALL pg_temp.expect('verify at the edge of the window',
    pg_temp.all_vectors($$verify(secret, id, signed_at::text, signature, body, at => t + '300s')$$), 'true');
CALL pg_temp.expect('verify past it',
    pg_temp.all_vectors($$verify(secret, id, signed_at::text, signature, body, at => t - interval '301s')$$), 'false');
CALL pg_temp.expect('an old message', pg_temp.all_vectors('verify(secret, id, signed_at::text, signature, body)'), 'false');
CALL pg_temp.expect('a wide tolerance',
    pg_temp.all_vectors($$verify(secret, id, signed_at::text, signature, body::bytea, '1000 years')$$), 'true');
CALL pg_temp.expect('another body', pg_temp.all_vectors($$verify(secret, id, signed_at::text, signature, body || ' ', at => t)$$), 'false');
CALL pg_temp.expect('an empty signature', pg_temp.all_vectors($$verify(secret, id, signed_at::text, 'v1,', body, at => t)$$), 'false');
CALL pg_temp.expect('headers in any case and shape', pg_temp.all_vectors($$verify(secret,
    jsonb_build_object('Webhook-ID', id, 'WEBHOOK-TIMESTAMP', signed_at, 'webhook-signature', ARRAY['v1,x', signature]), body, at => t)$$), 'true');
CALL pg_temp.expect('svix headers', pg_temp.all_vectors($$verify(secret,
    jsonb_build_object('svix-id', id, 'svix-timestamp', signed_at::text, 'svix-signature', signature), body::bytea, at => t)$$), 'true');

CALL pg_temp.expect('an empty body', verify('whsec_YQ', 'a', '0', sign('whsec_YQ', 'a', 0, ''), '', at => 'epoch'), true);
CALL pg_temp.expect('no headers', verify('whsec_YQ', '[]', 'x'), false);
CALL pg_temp.expect('NULLs give false', verify(NULL, NULL, NULL, NULL, NULL::text, NULL, NULL), false);
CALL pg_temp.expect('NULL headers give false', verify('whsec_YQ', NULL, NULL::bytea), false);
CALL pg_temp.expect('an infinite time', verify('whsec_YQ', 'a', '0', 'v1,', '', at => 'infinity'), false);
CALL pg_temp.expect('a blank secret verifies nothing',
    verify('whsec_', 'a', '0', sign('whsec_AA', 'a', 0, ''), '', at => 'epoch'), false);
CALL pg_temp.refused($$sign('whsec_', 'a', 0, '')$$, '22023', 'secret is blank');
CALL pg_temp.refused($$sign('whsec_YQ', 'a', NULL, '')$$, '22004', 'signed_at must not be null');

-- The ed25519 vector of Svix (server/svix-server/src/worker.rs).
CALL pg_temp.expect('sign v1a',
    sign('whsk_6Xb/dCcHpPea21PS1N9VY/NZW723CEc77N4rJCubMbfVKIDij2HKpMKkioLlX0dRqSKJp4AJ6p9lMicMFs6Kvg==',
         'msg_p5jXN8AQM9LWM0D4loKWxJek', 1614265330, '{"test": 2432232314}'),
    'v1a,hnO3f9T8Ytu9HwrXslvumlUpqtNVqkhqw/enGzPCXe5BdqzCInXqYXFymVJaA7AZdpXwVLPo3mNl8EM+m7TBAg==');
CALL pg_temp.expect('verify v1a', pg_temp.q($$array_agg(verify('whpk_1SiA4o9hyqTCpIqC5V9HUakiiaeACeqfZTInDBbOir4=', id, signed_at::text,
    'v1a,hnO3f9T8Ytu9HwrXslvumlUpqtNVqkhqw/enGzPCXe5BdqzCInXqYXFymVJaA7AZdpXwVLPo3mNl8EM+m7TBAg==', body,
    at => to_timestamp(signed_at)) ORDER BY signed_at) FROM vector$$), '{t,f}');
CALL pg_temp.refused($$sign('whpk_1SiA4o9hyqTCpIqC5V9HUakiiaeACeqfZTInDBbOir4=', 'a', 0, '')$$, '22023', 'public key');

-- GitHub's vector (its guide to validating webhook deliveries), with more arguments.
CREATE FUNCTION pg_temp.github(arguments text DEFAULT '') RETURNS text LANGUAGE sql
RETURN pg_temp.q(format($$hmac_check('It''s a Secret to Everybody', 'Hello, World!',
    'sha256=00, sha256=757107EA0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17',
    prefix => 'sha256=', at => to_timestamp(1800000000) %s)$$, arguments));

CALL pg_temp.expect('any token, in either case', pg_temp.github(), '(t,,,)');
CALL pg_temp.expect('another digest', pg_temp.github(', digest => ''SHA1'''), '(f,signature_mismatch,,)');
CALL pg_temp.expect('milliseconds are inferred', pg_temp.github(', signed_at => 1800000300000'), '(t,,,)');
CALL pg_temp.expect('a timestamptz', pg_temp.github(', signed_at => to_timestamp(1800000301), unit => ''ms'''), '(f,replay_window,-301,)');
CALL pg_temp.expect('a wrong unit is named',
    pg_temp.github(', signed_at => ''1800000000000'', unit => ''seconds'''), '(f,replay_window,-1798200000000,ms)');
CALL pg_temp.expect('a tolerance needs a timestamp', pg_temp.github(', tolerance => ''1h'''), '(f,replay_timestamp_invalid,,)');
CALL pg_temp.expect('no signature', (hmac_check('s', '', NULL)).reason, 'signature_missing');
CALL pg_temp.expect('a blank secret', (hmac_check('', '', 'b613679a0814d9ec772f95d778c35fc5ff1697c493715653c6c712144292c5ad')).reason,
    'secret_missing');
CALL pg_temp.refused($$hmac_check('s', '', '', unit => 'days')$$, '22023', 'unit is not one of');
