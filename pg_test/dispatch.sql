SELECT create_endpoint('https://a.test/', '{invoice.*}', 42, 'invoices');
SELECT create_endpoint('https://a.test/', '{*}', '42'::text, 'everything');
SELECT create_endpoint('https://a.test/', '{}', 42::bigint, 'nothing');
SELECT create_endpoint('https://a.test/', '{*}', 42, 'paused', 'paused');
SELECT create_endpoint('https://a.test/', '{user.created}', name => 'own');
SELECT create_endpoint('https://a.test/', '{*}', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, 'by uuid');
SELECT create_endpoint('https://a.test/', '{*}', 'idle', status => 'unverified');

CREATE FUNCTION pg_temp.reached(event uuid) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(e.name, ', ' ORDER BY e.name)
    FROM deliveries d JOIN endpoints e ON e.id = d.endpoint_id WHERE d.event_id = $1
$$;
CREATE FUNCTION pg_temp.stored(event uuid) RETURNS text LANGUAGE sql AS 'SELECT payload::text FROM events WHERE id = $1';

CALL pg_temp.expect('no subscriber', dispatch('user.deleted', '{}'), NULL);
CALL pg_temp.expect('another owner', dispatch('invoice.paid', '{}', 43), NULL);
CALL pg_temp.expect('nothing is written without a subscriber', pg_temp.q('count(*) FROM events'), '0');

CALL pg_temp.expect('fan-out', pg_temp.reached(dispatch('invoice.a.b', '{}', 42)), 'everything, invoices');
CALL pg_temp.expect('the bare prefix', pg_temp.reached(dispatch('invoice', '{}', '42')), 'everything, invoices');
CALL pg_temp.expect('whole words', pg_temp.reached(dispatch('invoices.x', '{}', 42::smallint)), 'everything');
CALL pg_temp.expect('letter case', pg_temp.reached(dispatch('Invoice.paid', '{}', 42::numeric)), 'everything');
CALL pg_temp.expect('padded owner', pg_temp.reached(dispatch('x', '{}', '42'::char(8))), 'everything');
CALL pg_temp.expect('default owner', pg_temp.reached(dispatch(E' user.created\n', '{}')), 'own');
CALL pg_temp.expect('uuid owner',
    pg_temp.reached(dispatch('x', '{}', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid)), 'by uuid');
CALL pg_temp.expect('an endpoint that is not enabled gets no delivery', pg_temp.reached(dispatch('x', '{}', 'idle')), NULL);
CALL pg_temp.expect('but its event is stored', pg_temp.q($$count(*) FROM events WHERE owner = 'idle'$$), '1');
CALL pg_temp.expect('ids are UUIDv7', pg_temp.q('DISTINCT substr(id::text, 15, 1) FROM deliveries'), '7');

CALL pg_temp.expect('json is kept', pg_temp.stored(dispatch('x', '{"z":1,"a":1e400}'::json, 42)), '{"z":1,"a":1e400}');
CALL pg_temp.expect('jsonb is printed', pg_temp.stored(dispatch('x', '{"z":1.50}'::jsonb, 42)), '{"z": 1.50}');
CALL pg_temp.expect('text is kept, but for a byte-order mark',
    pg_temp.stored(dispatch('x', E'\uFEFF ["\\u0000"]\r\n', 42)), E' ["\\u0000"]\r\n');
CALL pg_temp.expect('spaces that JSON does not have are dropped', pg_temp.stored(dispatch('x', E'\u00a01 ', 42)), '1');
CALL pg_temp.expect('varchar will do', pg_temp.stored(dispatch('x', 'null'::varchar, 42::varchar)), 'null');
CALL pg_temp.expect('a payload at the limit',
    length(pg_temp.stored(dispatch('x', to_json(repeat('a', 10485758)), 42))), 10485760);

CALL pg_temp.refused($$dispatch(NULL, '{}')$$, '22004', 'event must not be null');
CALL pg_temp.refused($$dispatch(' ', '{}')$$, '22023', 'is blank');
CALL pg_temp.refused($$dispatch('invoice.*', '{}')$$, '22023', 'misplaced "*"');
CALL pg_temp.refused($$dispatch(repeat('é', 256), '{}')$$, '54000', '255 characters');
CALL pg_temp.refused($$dispatch('x', NULL)$$, '22004', 'payload must not be null');
CALL pg_temp.refused($$dispatch('x', '')$$, '22P02', 'not valid JSON');
CALL pg_temp.refused($$dispatch('x', '{"a": 1} x')$$, '22P02', 'not valid JSON');
CALL pg_temp.refused($$dispatch('x', repeat('[', 1000000))$$, '22P02', 'not valid JSON');
CALL pg_temp.refused($$dispatch('x', to_json(repeat('a', 10485759)), 42)$$, '54000', '10485760 bytes');
CALL pg_temp.refused($$dispatch('x', to_jsonb(repeat('a', 10485759)), 42)$$, '54000', '10485760 bytes');
CALL pg_temp.refused($$dispatch('x', '{}', NULL)$$, '22004', 'owner must not be null');
CALL pg_temp.refused($$dispatch('x', '{}', ' ')$$, '22023', 'owner must not be blank');
CALL pg_temp.refused($$dispatch('x', '{}', repeat('a', 256))$$, '54000', '255 characters');
CALL pg_temp.refused($$dispatch('x', '{}', 4.2)$$, '42804', 'text, an integer or a uuid');
CALL pg_temp.refused($$dispatch('x', '{}', true)$$, '42804', 'text, an integer or a uuid');
