CREATE TEMP TABLE made AS
SELECT * FROM create_endpoint('https://u:p@a.test/one', '{a}', name => 'first', custom_headers => '{"A": "b"}',
    envelope => 'raw', retry_schedule => '1s', retry_on => 'transient', max_concurrency => 2, http_timeout => '3s');
CREATE FUNCTION pg_temp.id() RETURNS uuid LANGUAGE sql AS 'SELECT id FROM made';
CREATE FUNCTION pg_temp.options() RETURNS text LANGUAGE sql AS $$
    SELECT (name, subscribed_events, envelope, retry_schedule, retry_on, max_concurrency, http_timeout)::text FROM endpoints
$$;
CREATE FUNCTION pg_temp.header(name text) RETURNS text LANGUAGE sql AS 'SELECT (preview(ping(pg_temp.id()))).headers ->> name';

SELECT update_endpoint(pg_temp.id(), name => 'second', subscribed_events => '{b.*}');
CALL pg_temp.expect('what is not given stays', pg_temp.options(), '(second,{b.*},raw,1s,transient,2,00:00:03)');
SELECT update_endpoint(pg_temp.id(), max_concurrency => 5,
    reset => '{Name, envelope, retry_schedule, retry_on, max_concurrency, http_timeout}');
CALL pg_temp.expect('reset comes first', pg_temp.options(), '(,{b.*},angarium,,all,5,)');
SELECT update_endpoint(pg_temp.id(), reset => '{subscribed_events}');
CALL pg_temp.expect('every event again', pg_temp.options(), '(,{*},angarium,,all,5,)');
CALL pg_temp.expect('headers stay', pg_temp.header('a'), 'b');

CALL pg_temp.refused($$update_endpoint(pg_temp.id(), signing => '{"header": "a"}')$$, '22023', 'two of the endpoint''s options');
CALL pg_temp.refused($$update_endpoint(pg_temp.id(), custom_headers => '{"Authorization": "x"}')$$, '22023', 'two of');
SELECT update_endpoint(pg_temp.id(), 'https://a.test/two');
CALL pg_temp.expect('credentials stay on their host', pg_temp.header('authorization'), 'Basic dTpw');
SELECT update_endpoint(pg_temp.id(), 'https://b.test/two');
CALL pg_temp.expect('and never go to another', pg_temp.header('authorization'), NULL);

SELECT update_endpoint(pg_temp.id(), signing => '{"header": "X-Sig"}');
SELECT rotate_secret(pg_temp.id(), secret => 'not base64!');
CALL pg_temp.refused($$update_endpoint(pg_temp.id(), reset => '{signing}')$$, '22023', 'not valid base64');
CALL pg_temp.refused($$update_endpoint(pg_temp.id(), signing => '{"header": "X", "digest": "crc"}')$$, '22023', 'digest');
CALL pg_temp.refused($$update_endpoint(pg_temp.id(), signing => '{}', signer => 'jsonb_strip_nulls')$$, '22023', 'both');
CALL pg_temp.refused($$update_endpoint(pg_temp.id(), 'https://localhost/')$$, '22023', 'private address');
CALL pg_temp.refused($$update_endpoint(pg_temp.id(), reset => '{url}')$$, '22023', 'invalid option to reset');
CALL pg_temp.refused($$update_endpoint(pg_temp.id(), open_timeout => '0')$$, '22023', 'open_timeout');
CALL pg_temp.refused($$update_endpoint(pg_temp.id(), http_timeout => '-1 year +360 days +1s')$$, '22023', 'http_timeout');
CALL pg_temp.refused($$rotate_secret(pg_temp.id(), grace => '-1s')$$, '22023', 'grace');
CALL pg_temp.refused($$rotate_secret(pg_temp.id(), secret => ' ')$$, '22023', 'blank');
CALL pg_temp.refused($$rotate_secret(pg_temp.id()) FROM generate_series(1, 32)$$, '54000', '32 rotated secrets');
CALL pg_temp.refused($$ping(pg_temp.id(), '{')$$, '22P02', 'not valid JSON');

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{update_endpoint, delete_endpoint, pause_endpoint, enable_endpoint, verify_endpoint,
                            rotate_secret, signing_secret, ping, redeliver, cancel, preview}'::text[] LOOP
        CALL pg_temp.refused(name || '(gen_random_uuid())', 'P0002', 'does not exist');
        CALL pg_temp.refused(name || '(NULL)', 'P0002', 'does not exist');
    END LOOP;
END
$$;
