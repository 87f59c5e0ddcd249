"""Mutual TLS, HTTP/2, OAuth2 and the egress proxy."""

import base64
import json
from contextlib import ExitStack
from urllib.parse import parse_qs

import pytest
from standardwebhooks import Webhook

from .harness.database import refused
from .harness.programs import free_port, is_listening, nginx_serving, running
from .harness.receiver import Reply
from .harness.waiting import wait_for

SERVER = """
    log_format seen '$server_protocol $connection $ssl_client_s_dn';
    access_log seen.log seen;
    server {{
        listen 127.0.0.1:{port} ssl {protocol};
        ssl_certificate server.pem; ssl_certificate_key server.pem; ssl_protocols TLSv1.2 TLSv1.3;
        ssl_session_cache shared:sessions:1m; ssl_client_certificate ca.pem; ssl_verify_client optional;
        {options}
        location /private {{ if ($ssl_client_verify != SUCCESS) {{ return 403; }} return 200 $ssl_client_s_dn; }}
        location / {{ proxy_pass {behind}; proxy_set_header Host $http_host; }}
    }}
"""


@pytest.fixture
def nginx(db, tmp_path, authority, ca_file, receiver):
    """Starts nginx in front of the receiver, and returns its origin."""

    def start(protocol="http2", options=""):
        port = free_port()
        servers = SERVER.format(port=port, protocol=protocol, options=options, behind=receiver.url(""))
        stack.enter_context(nginx_serving(tmp_path, servers))
        return f"https://127.0.0.1:{port}"

    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    db.configure(ca_file=ca_file)
    with ExitStack() as stack:
        yield start


def seen(folder, count):
    lines = wait_for(lambda: (lines := (folder / "seen.log").read_text().splitlines())[count - 1 :] and lines)
    return [line.split(" ", 2) for line in lines]


def certificate(authority, name):
    return authority.issue_cert("client.test", common_name=name).private_key_and_cert_chain_pem.bytes().decode()


@pytest.mark.parametrize("protocol", ["", "http2"])
def test_each_endpoint_shows_its_own_certificate_and_no_other(db, nginx, authority, protocol):
    url = nginx(protocol, "keepalive_requests 7;") + "/private"
    pasted = "\ufeff " + certificate(authority, "two").replace("\n", "\r\n  ")
    for name, pem in [("one", certificate(authority, "one")), ("two", pasted), ("none", None)]:
        db.endpoint(url, name=name, client_certificate=pem, retry_schedule="", max_concurrency=1)
    db.dispatch_many(30)
    db.wait_for_states(succeeded=60, exhausted=30)
    answers = db.run("""SELECT DISTINCT e.name, has_client_certificate, response_code,
                               substring(response_body, 'CN=(\\w+)')
                        FROM angarium.delivery_attempts a JOIN angarium.endpoints e ON e.id = a.endpoint_id""")
    assert set(answers) == {("one", True, 200, "one"), ("two", True, 200, "two"), ("none", False, 403, None)}
    assert "PRIVATE KEY" not in db.cluster.run("pg_dump", db.name)


def test_a_certificate_that_cannot_work_is_refused(db, authority):
    one, other = authority.issue_cert("a.test"), authority.issue_cert("b.test")
    chain, key = one.cert_chain_pems[0].bytes().decode(), other.private_key_pem.bytes().decode()
    for pem, cause in [(chain, "no unencrypted private key"), (key, "no certificate"), (chain + key, "does not match")]:
        with refused("22023", cause):
            db.endpoint("https://127.0.0.1/", client_certificate=pem)
    with refused("22023", "needs an https URL"):
        db.endpoint("http://127.0.0.1/", client_certificate=certificate(authority, "one"))
    assert "PRIVATE KEY" not in db.cluster.log()


def test_http2_carries_many_requests_on_few_connections(db, nginx, receiver, tmp_path):
    origin = nginx()
    endpoint = db.endpoint(origin + "/slow?a=%2F'")
    receiver.script("/slow?a=%2F'", Reply(held=True))
    db.dispatch_many(60)
    request = receiver.wait(60)[0]
    receiver.release()
    db.wait_for_states(succeeded=60)
    assert Webhook(endpoint.signing_secret).verify(request.body, request.headers)
    assert request.headers["host"] == origin.removeprefix("https://")
    lines = seen(tmp_path, 60)
    assert {protocol for protocol, *_ in lines} == {"HTTP/2.0"}
    assert len({connection for _, connection, _ in lines}) <= 30


@pytest.mark.parametrize("options", ["keepalive_requests 50;", "http2_max_concurrent_streams 2;"])
def test_an_http2_receivers_limits_cost_no_attempt(db, nginx, options):
    db.endpoint(nginx(options=options))
    db.dispatch_many(1000)
    db.dispatch(payload=json.dumps("x" * 900_000))
    db.wait_for_states(succeeded=1001)
    assert {(attempt.outcome, attempt.error) for attempt in db.attempts()} == {("delivered", None)}


def test_a_hanging_stream_times_out_alone(db, nginx, receiver):
    origin = nginx()
    receiver.script("/hangs", Reply(held=True))
    db.endpoint(origin + "/hangs", "{hang}", http_timeout="500ms", retry_schedule="")
    db.endpoint(origin + "/answers", "{test}")
    db.dispatch("hang")
    db.dispatch_many(20)
    db.wait_for_states(exhausted=1, succeeded=20)
    assert db.outcomes() == ["delivered"] * 20 + ["failed"]


def token(name, **fields):
    return Reply(body=json.dumps({"access_token": name, "token_type": "bearer", **fields}).encode())


def oauth(receiver, **options):
    return json.dumps({"token_url": receiver.url("/token"), "client_id": "a b", "client_secret": "s3cr:t&", **options})


def bearers(receiver):
    return [request.headers["authorization"] for request in receiver.requests if request.path == "/"]


def test_one_token_serves_until_it_expires_or_is_rejected(db, receiver):
    receiver.script("/token", token("first"), token("second", expires_in=1), token("third"))
    endpoint = db.endpoint(receiver.url(), oauth=oauth(receiver, scope="hooks write"))
    assert db.endpoint_row(endpoint).token_url == receiver.url("/token")
    db.dispatch_many(50)
    db.wait_for_states(succeeded=50)
    asked = receiver.requests[0]
    assert parse_qs(asked.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["hooks write"]}
    assert base64.b64decode(asked.headers["authorization"][6:]) == b"a+b:s3cr%3At%26"
    assert bearers(receiver) == ["Bearer first"] * 50

    receiver.script("/", 401, 200)
    db.dispatch()
    db.wait_for_states(succeeded=51)
    assert bearers(receiver)[50:] == ["Bearer first", "Bearer second"]
    assert set(db.outcomes()) == {"delivered"}
    wait_for(lambda: db.dispatch() and bearers(receiver)[-1] == "Bearer third", interval=0.2)


def test_a_refused_token_is_a_retryable_failure_that_shows_no_secret(db, receiver):
    refusal = Reply(401, b'{"error": "invalid_client", "error_description": "s3cr:t& is wrong"}')
    receiver.script("/token", refusal, token("good"))
    db.endpoint(receiver.url(), oauth=oauth(receiver, auth_method="client_secret_post"), retry_schedule="1200ms")
    db.dispatch()
    db.wait_for_states(succeeded=1)
    assert db.attempts()[0].error == "could not get an OAuth2 token: the token URL answered 401 (invalid_client)"
    assert parse_qs(receiver.requests[0].body.decode())["client_secret"] == ["s3cr:t&"]
    assert "s3cr" not in db.cluster.run("pg_dump", db.name) + db.cluster.log()


def test_the_token_url_passes_the_address_checks(db, receiver, nameserver):
    with refused("22023", "token_url"):
        db.call("create_endpoint", "https://app.test/", oauth=oauth(receiver))
    endpoint = db.endpoint(
        receiver.url(), allowed_networks=["127.0.0.1/32"], oauth=oauth(receiver, token_url="http://login.test/")
    )
    nameserver.zone["login.test"] = ["127.0.0.2"]
    db.dispatch()
    db.wait_for_states(blocked=1)
    assert db.attempts()[0].error.startswith("could not get an OAuth2 token") and not receiver.requests

    with refused("22023", "not for another host"):
        db.call("update_endpoint", endpoint.id, url="http://127.0.0.1:1/")
    db.run("CREATE ROLE manager LOGIN; SELECT angarium.allow('manager', 'manage')")
    with refused("42501", "private address"):
        db.another("manager").call("update_endpoint", endpoint.id, oauth=oauth(receiver))


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"client_id": " "}, "client_id is missing"), ({"scopes": "a"}, "not known"), ({"token_url": "a"}, "no scheme")],
)
def test_bad_oauth_options_are_refused(db, receiver, options, cause):
    with refused("22023", cause):
        db.endpoint(receiver.url(), oauth=oauth(receiver, **options))
    with refused("22023", "set by two"):
        db.endpoint(receiver.url(), oauth=oauth(receiver), custom_headers='{"Authorization": "x"}')


@pytest.fixture
def proxy(tmp_path):
    port, log = free_port(), tmp_path / "proxy.log"
    settings = f'Port {port}\nListen 127.0.0.1\nBasicAuth angarium hunter2\nLogLevel Connect\nLogFile "{log}"\n'
    (tmp_path / "proxy.conf").write_text(settings)
    with running("tinyproxy", "-d", "-c", tmp_path / "proxy.conf"):
        wait_for(lambda: is_listening(port))
        yield port, log


def test_the_proxy_is_asked_for_the_checked_address(db, proxy, receiver, tls_receiver, ca_file, nameserver):
    port, log = proxy
    nameserver.zone |= {"app.test": ["127.0.0.1"], "proxy.test": ["127.0.0.1"]}
    auth_file = db.cluster.home / "proxy_auth"
    auth_file.write_text("\ufeffangarium:hunter2\r\n")
    db.configure(proxy=f"http://proxy.test:{port}", proxy_auth_file=auth_file, ca_file=ca_file)
    db.endpoint(receiver.url(host="app.test"))
    db.endpoint(tls_receiver.url(host="app.test"))
    db.call("create_endpoint", "https://rebound.test/")
    nameserver.zone["rebound.test"] = ["127.0.0.1"]
    db.dispatch()
    db.wait_for_states(succeeded=2, blocked=1)
    asked = {line.split("CONNECT ")[-1] for line in log.read_text().splitlines() if line.endswith("HTTP/1.1")}
    assert asked == {f"127.0.0.1:{each.port} HTTP/1.1" for each in (receiver, tls_receiver)}
    assert "proxy-authorization" not in receiver.requests[0].headers and "hunter2" not in db.cluster.log()


def test_nothing_goes_around_a_proxy_that_refuses_or_is_away(db, proxy, receiver):
    db.endpoint(receiver.url(), retry_schedule="")
    for count, port in enumerate([proxy[0], free_port()], 1):
        db.configure(proxy=f"http://127.0.0.1:{port}")
        db.dispatch()
        db.wait_for_states(exhausted=count)
    assert [attempt.error.split(" (")[0] for attempt in db.attempts()] == [
        "could not connect: the proxy answered 407 Proxy Authentication Required",
        "could not connect: the proxy is away",
    ]
    assert not receiver.requests
    for url in ["socks5://127.0.0.1", "http://u:p@127.0.0.1"]:
        with refused("22023", "angarium.proxy"):
            db.run(f"ALTER SYSTEM SET angarium.proxy = '{url}'")
