CREATE TEMP TABLE made AS
SELECT * FROM create_endpoint(E' HTTPS://u:p@A.Test:443/Hook?sp=%2Fa#top\n', ARRAY[' a.* ', 'b', 'b'],
    status => ' Paused', allowed_networks => ARRAY[' 8.8.8.0/24']);

CALL pg_temp.expect('the row is clean',
    pg_temp.q('(url, subscribed_events, owner, status, allowed_networks, allow_private_network) FROM endpoints'),
    '(https://a.test/Hook?sp=%2Fa,"{a.*,b}","(application)",paused,{8.8.8.0/24},f)');
CALL pg_temp.expect('a generated secret is 32 bytes',
    pg_temp.q($$length(decode(substr(signing_secret, 7), 'base64')) FROM made WHERE signing_secret LIKE 'whsec\_%'$$), '32');
CALL pg_temp.expect('a given secret is kept', (create_endpoint('https://a.test', secret => ' whsec_YQ ')).signing_secret, 'whsec_YQ');

CALL pg_temp.refused($$create_endpoint(NULL)$$, '22004', 'URL must not be null');
CALL pg_temp.refused($$create_endpoint('host/path')$$, '22023', 'no scheme');
CALL pg_temp.refused($$create_endpoint('http://a.test/')$$, '22023', 'must use https');
CALL pg_temp.refused($$create_endpoint('https://a.test/' || repeat('a', 2034))$$, '54000', '2048 characters');
CALL pg_temp.refused($$create_endpoint('https://localhost/')$$, '22023', 'private address');
CALL pg_temp.refused($$create_endpoint('https://0x7f000001/')$$, '22023', 'private address');
CALL pg_temp.refused($$create_endpoint('https://127.0.0.1/', allowed_networks => '{127.0.0.0/8}')$$, '22023', 'private address');
CALL pg_temp.refused($$create_endpoint('https://127.0.0.1/', allow_private_network => true, allowed_networks => '{127.0.1.0/24}')$$,
    '22023', 'outside allowed_networks');
CALL pg_temp.refused($$create_endpoint('https://a.test', allowed_networks => '{10.0.5.1/24}')$$, '22023', 'not a CIDR block');
CALL pg_temp.refused($$create_endpoint('https://a.test', allowed_networks => '{NULL}')$$, '22023', 'not a CIDR block');
CALL pg_temp.refused($$create_endpoint('https://a.test', NULL)$$, '22004', 'subscribed_events must not be null');
CALL pg_temp.refused($$create_endpoint('https://a.test', '{a,NULL}')$$, '22004', 'pattern must not be null');
CALL pg_temp.refused($$create_endpoint('https://a.test', '{*.paid}')$$, '22023', 'misplaced "*"');
CALL pg_temp.refused($$create_endpoint('https://a.test', array_fill('a'::text, '{101}'))$$, '54000', '100 patterns');
CALL pg_temp.refused($$create_endpoint('https://a.test', owner => NULL)$$, '22004', 'owner must not be null');
CALL pg_temp.refused($$create_endpoint('https://a.test', name => repeat('a', 256))$$, '54000', '255 characters');
CALL pg_temp.refused($$create_endpoint('https://a.test', status => 'on')$$, '22023', 'invalid status');
CALL pg_temp.refused($$create_endpoint('https://a.test', secret => ' ')$$, '22023', 'secret is blank');
CALL pg_temp.refused($$create_endpoint('https://a.test', secret => 'whsec_!')$$, '22023', 'not valid base64');
CALL pg_temp.refused($$create_endpoint('https://a.test', custom_headers => '{"HOST": "b"}')$$, '22023', 'reserved');
CALL pg_temp.refused($$create_endpoint('https://u:p@a.test', custom_headers => '{"authorization": "b"}')$$, '22023', 'two of');
CALL pg_temp.refused($$create_endpoint('https://a.test', envelope => 'xml')$$, '22023', 'invalid envelope');
CALL pg_temp.refused($$create_endpoint('https://a.test', retry_schedule => '5')$$, '22023', 'invalid wait');
CALL pg_temp.refused($$create_endpoint('https://a.test', retry_on => 'never')$$, '22023', 'invalid retry_on');
CALL pg_temp.refused($$create_endpoint('https://a.test', max_concurrency => 0)$$, '22023', 'at least 1');
CALL pg_temp.refused($$create_endpoint('https://a.test', owner => 7) FROM generate_series(1, 6)$$, '54000', 'at most 5 endpoints');
CALL pg_temp.expect('a refusal writes nothing', pg_temp.q('count(*) FROM endpoints'), '2');
