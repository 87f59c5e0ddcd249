"""angarium serve as a process: inbound URLs, limits, the database's absence. And angarium listen."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import quote, urlsplit

import httpx
import psycopg
import pytest
import trustme
from twilio.request_validator import RequestValidator

from .harness.cluster import SERVER_USER
from .harness.database import Database
from .harness.programs import angarium, free_port, process_memory
from .harness.serving import http, post_stripe, serving
from .harness.waiting import wait_for


def dial(origin):
    return socket.create_connection(("127.0.0.1", urlsplit(origin).port), timeout=20)


def test_an_inbound_request_is_verified_stored_and_answered(db, server):
    db.source(challenge_param="c")
    assert post_stripe(server).status_code == 200
    assert [(message.message_id, message.url) for message in db.inbox()] == [("evt_1", f"{server}/in/in")]
    assert http.post(f"{server}/in/in", content="{}", headers={"odd": b"\xff"}).status_code == 401
    assert [http.post(f"{server}/in/{name}").status_code for name in ("other", "%00")] == [404, 404]
    assert http.get(f"{server}/in/IN/?c=a%20b").text == "a b"
    assert len(db.inbox()) == 1


def test_a_request_whose_commit_fails_is_not_acknowledged(db, server):
    db.source()
    db.define("refuse", "RAISE 'no'", "", "trigger")
    db.run("""CREATE CONSTRAINT TRIGGER late AFTER INSERT ON angarium_internal.inbox INITIALLY DEFERRED
              FOR EACH ROW EXECUTE FUNCTION refuse()""")
    assert (post_stripe(server).status_code, db.inbox()) == (503, [])


def test_the_public_url_is_the_one_that_is_verified(db):
    db.source(verify="twilio", secret="token")
    signature = RequestValidator("token").compute_signature("https://hooks.test/w/in/in?a=%2F", {"Body": "é"})
    with serving(db, "--public-url", " HTTPS://hooks.test/w/") as (_, origin):
        sent = http.post(f"{origin}/in/in?a=%2F", data={"Body": "é"}, headers={"X-Twilio-Signature": signature})
    assert sent.status_code == 200


def test_metrics_need_their_token(db, server):
    assert http.get(f"{server}/metrics").status_code == 404
    with serving(db, ANGARIUM_METRICS_TOKEN="sesame") as (_, origin):
        assert http.get(f"{origin}/metrics").status_code == 401
        assert http.get(f"{origin}/metrics", headers={"authorization": "Bearer sesam"}).status_code == 401
        assert "angarium_events" in http.get(f"{origin}/metrics", headers={"authorization": "Bearer sesame"}).text


def test_bodies_heads_and_connections_are_limited(db):
    db.source()
    with serving(db, "--max-body-bytes", 1000, "--max-connections", 2) as (_, origin):
        with httpx.Client(trust_env=False) as client:
            assert client.post(f"{origin}/in/in", content=iter([b"x" * 600] * 2)).status_code == 413
        with dial(origin) as large:
            large.sendall(b"POST /in/in HTTP/1.1\r\nhost: a\r\ncontent-length: 1001\r\n\r\n")
            assert large.recv(12) == b"HTTP/1.1 413"
        with dial(origin) as slow, dial(origin) as silent, dial(origin) as waiting:
            slow.sendall(b"GET /healthz HTTP/1.1\r\n")
            waiting.sendall(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n")
            waiting.settimeout(1)
            with pytest.raises(TimeoutError):
                waiting.recv(12)
            assert (slow.recv(12), silent.recv(12), waiting.recv(12)) == (b"", b"", b"HTTP/1.1 200")


def test_a_shutdown_lets_a_request_finish(db):
    db.source()
    db.call("route", "in", "a", db.define("wait", "PERFORM pg_advisory_xact_lock(1)"), mode="sync")
    db.run("SELECT pg_advisory_lock(1)")
    with serving(db) as (process, origin), ThreadPoolExecutor() as pool:
        answer = pool.submit(post_stripe, origin)
        wait_for(lambda: db.run("SELECT FROM pg_locks WHERE NOT granted"))
        process.terminate()
        wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", urlsplit(origin).port)))
        db.run("SELECT pg_advisory_unlock(1)")
        assert (answer.result().status_code, process.wait(10)) == (200, 0)


def test_503_while_the_database_is_away_and_recovery_when_it_returns(own_cluster):
    db = Database.create(own_cluster(), "app")
    db.source()
    db.cluster.stop()
    with serving(db) as (process, origin):
        for _ in range(2):
            answers = [http.get(f"{origin}/healthz"), http.get(f"{origin}/endpoints"), post_stripe(origin)]
            assert {(answer.status_code, answer.headers["retry-after"]) for answer in answers} == {(503, "5")}
            assert http.get(f"{origin}/portal").status_code == 200
            db.cluster.start()
            assert (http.get(f"{origin}/healthz").text, post_stripe(origin).status_code) == ("ok\n", 200)
            db.cluster.stop("immediate")
        assert b"the database cannot be used" in process.stderr.readline()


def test_a_database_that_cannot_be_used_is_reported_with_the_fix(db):
    db.run("CREATE ROLE web LOGIN")
    for name, fix in [(db.name, b"angarium.allow("), ("postgres", b"CREATE EXTENSION")]:
        with angarium("serve", "--listen", "127.0.0.1:0", DATABASE_URL=db.cluster.url(name, "web")) as (process, _):
            assert fix in process.stderr.readline()


def test_tls_to_postgres_with_the_usual_variables(own_cluster, authority, tmp_path):
    port = free_port()
    cluster = own_cluster(port=port, listen_addresses="127.0.0.1")
    Database.create(cluster, "app").run("CREATE ROLE web LOGIN PASSWORD 'p w'; SELECT angarium.allow('web', 'serve')")
    pem = cluster.data / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    shutil.chown(pem, SERVER_USER.pw_uid)
    pem.chmod(0o600)
    (cluster.data / "pg_hba.conf").write_text("local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n")
    for setting in ["ssl_cert_file = 'server.pem'", "ssl_key_file = 'server.pem'", "ssl = on"]:
        cluster.execute(f"ALTER SYSTEM SET {setting}")
    cluster.reload()
    right, wrong = tmp_path / "the right%20.pem", tmp_path / "wrong.pem"
    authority.cert_pem.write_to_path(right)
    trustme.CA().cert_pem.write_to_path(wrong)

    def status(url="", **more):
        variables = {"PGHOST": "127.0.0.1", "PGPORT": port, "PGUSER": "web", "PGPASSWORD": "p w", "PGDATABASE": "app"}
        with angarium("serve", "--listen", "127.0.0.1:0", DATABASE_URL=url, **variables, **more) as (_, origin):
            return http.get(f"{origin}/healthz").status_code

    assert [status(), status(PGSSLMODE="require"), status(PGSSLMODE="disable")] == [200, 200, 503]
    assert status(f"postgresql://web@127.0.0.1:{port}/app?sslmode=verify-full&sslrootcert={quote(str(right))}") == 200
    assert status(f"sslrootcert='{right}' dbname=app") == 200
    assert status("postgresql://127.0.0.1/app") == status("hostaddr=127.0.0.1\nsslmode = require") == 200
    assert status("sslmode = disable") == 503
    assert status("sslmode=verify-full dbname=app", PGSSLROOTCERT=wrong) == status(PGSSLMODE="verify-full") == 503


def test_listen_verifies_prints_fails_and_stalls(db):
    secret = "whsec_c2VjcmV0"
    with angarium("listen", "--port", 0, "--secret", secret, "--fail", 1, "--stall", "200ms") as (process, origin):
        db.endpoint(origin, secret=secret, retry_schedule="1ms", envelope="raw")
        db.dispatch(payload='{"z":1.10,"a":["x\\",:",{ }]}')
        db.wait_for_states(succeeded=1)
        assert http.post(origin, content="\x1b[2J").status_code == 401
        process.terminate()
        printed = process.stdout.read().decode()
    assert [(attempt.response_code, attempt.duration > 0.2) for attempt in db.attempts()] == [(500, True), (200, True)]
    assert json.dumps({"z": 1.1, "a": ['x",:', {}]}, indent=2).replace("1.1", "1.10") in printed
    assert "200 signature verified" in printed and "\x1b" not in printed


def test_logged_statements_show_no_token_and_no_request(db, server):
    db.source()
    for setting in ("log_statement = 'all'", "log_min_duration_statement = 0"):
        db.run(f"ALTER SYSTEM SET {setting}")
    db.configure()
    token = db.call("create_token", 1)[0]
    body = {"endpoint": {"url": "https://app.test/", "custom_headers": {"x-key": "sesame"}}}
    assert http.post(f"{server}/endpoints", json=body, headers={"authorization": f"Bearer {token}"}).status_code == 201
    assert http.post(f"{server}/in/in", headers={"authorization": "Basic sesame"}).status_code == 401
    db.run(f"SELECT angarium.api('{token}', 'GET', '/token')")
    db.run("SELECT %s::text, 'another statement'", f"{token} and a parameter")
    with pytest.raises(psycopg.errors.SyntaxError):
        db.run(f"SELECT angarium.api('{token}', 'GET', '/token'))")
    log = db.cluster.log()
    assert all(logged in log for logged in ("angarium.api($1", "angarium.try_receive(", "and a parameter"))
    assert not any(secret in log for secret in (token[5:], "sesame", b"sesame".hex()))


def test_large_bodies_take_bounded_memory_which_is_given_back(db):
    db.source()
    body, megabyte = b"x" * 24_000_000, 1 << 20

    def post(_):
        with suppress(httpx.TransportError):
            return http.post(f"{origin}/in/in", content=body).status_code

    with serving(db) as (process, origin), ThreadPoolExecutor(16) as pool:
        statuses = set(pool.map(post, range(48)))
        assert 401 in statuses and statuses <= {401, 503, None}
        assert process_memory(process.pid, "VmHWM") < 220 * megabyte
        wait_for(lambda: process_memory(process.pid, "VmRSS") < 40 * megabyte)


def test_answers_that_clients_do_not_read_take_bounded_memory(db, receiver):
    db.configure(enabled="off")
    db.endpoint(receiver.url(), owner=1)
    db.dispatch(payload=f'"{"x" * 10_000_000}"', owner=1)
    head = f"GET /deliveries/{db.delivery().id}/payload HTTP/1.1\r\nhost: a\r\n"
    request = f"{head}authorization: Bearer {db.call('create_token', 1)[0]}\r\n\r\n".encode()
    with serving(db) as (process, origin), ExitStack() as stack:
        clients = [stack.enter_context(dial(origin)) for _ in range(40)]
        for client in clients:
            client.sendall(request)
        assert {client.recv(12) for client in clients} == {b"HTTP/1.1 200", b"HTTP/1.1 503"}
        assert process_memory(process.pid, "VmHWM") < 220 << 20


def test_stalled_uploads_do_not_keep_an_ordinary_webhook_out(db):
    db.source()
    with serving(db, "--max-body-bytes", 4_000_000) as (process, origin), ExitStack() as stack:
        before = process_memory(process.pid, "VmRSS")
        for _ in range(4):
            head = b"POST /in/in HTTP/1.1\r\nhost: a\r\ncontent-length: 4000000\r\n\r\n"
            stack.enter_context(dial(origin)).sendall(head + b"x" * 3_999_990)
        wait_for(lambda: process_memory(process.pid, "VmRSS") > before + 15_900_000)
        assert post_stripe(origin, json.dumps({"id": "1", "text": "x" * 500_000})).status_code == 200
