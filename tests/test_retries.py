"""What follows each kind of answer."""

import socket
import time
from datetime import timedelta
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook

from .harness.receiver import Reply

OK = b"HTTP/1.1 200 OK\r\n"


def waits(db):
    return [
        wait.total_seconds() for (wait,) in db.run("SELECT next_attempt_at - last_attempt_at FROM angarium.deliveries")
    ]


def test_a_retry_sends_the_same_id_and_body_after_its_wait(db, receiver):
    db.configure(retry_schedule="100ms, 300ms, 1h")
    receiver.script("/", Reply(500, b"oops"), 404, 204)
    secret = db.endpoint(receiver.url()).signing_secret
    db.dispatch()
    db.wait_for_states(succeeded=1)

    first, second, third = receiver.requests
    assert len({(request.headers["webhook-id"], request.body) for request in receiver.requests}) == 1
    assert second.at - first.at >= 0.1 and third.at - second.at >= 0.3
    assert Webhook(secret).verify(third.body, third.headers)
    logged = [(a.attempt, a.outcome, a.response_code, a.response_body) for a in db.attempts()]
    assert logged == [(1, "failed", 500, "oops"), (2, "failed", 404, "ok"), (3, "delivered", 204, "")]
    assert db.delivery().attempt_count == 3


def test_the_default_schedule_has_thirteen_attempts_and_jitter(db, receiver):
    assert db.value("SHOW angarium.retry_schedule") == "5s,5min,30min,2h,5h,10h,14h,20h,24h,36h,48h,72h"
    receiver.script("/", 500)
    db.endpoint(receiver.url())
    db.dispatch_many(50)
    db.attempts(at_least=50)
    assert 5 <= min(waits(db)) < 5.25 and 5.5 < max(waits(db)) <= 5.75


def test_a_delivery_is_exhausted_when_its_schedule_runs_out(db, receiver):
    db.configure(retry_schedule="0ms,1ms")
    receiver.script("/", 503)
    endpoint = db.endpoint(receiver.url())
    db.dispatch()
    db.wait_for_states(exhausted=1)
    assert db.outcomes() == ["failed"] * 3
    assert (db.endpoint_row(endpoint).status, db.endpoint_row(endpoint).consecutive_failures) == (
        "enabled",
        1,
    )


@pytest.mark.parametrize(
    ("header", "settings", "expected"),
    [
        ("600", {}, 600),
        ("1", {}, 60),
        ("later", {}, 60),
        ("9" * 30, {}, 3600),
        ("7200", {"max_retry_after": -1}, 7200),
        ("9" * 30, {"max_retry_after": -1}, timedelta(days=366).total_seconds()),
        ("600", {"respect_retry_after": "off"}, 60),
        (lambda: formatdate(time.time() + 900, usegmt=True), {}, pytest.approx(900, abs=20)),
    ],
)
def test_retry_after_can_only_delay(db, receiver, header, settings, expected):
    db.configure(retry_schedule="1min", retry_jitter=0, **settings)
    receiver.script("/", Reply(429, headers={"Retry-After": header() if callable(header) else header}))
    db.endpoint(receiver.url())
    db.dispatch()
    db.attempts(at_least=1)
    assert waits(db) == [expected]


def test_410_ends_the_endpoint_and_cancels_what_waits(db, receiver):
    db.configure(retry_schedule="1h")
    receiver.script("/", 500, 410)
    endpoint = db.endpoint(receiver.url())
    db.dispatch()
    db.attempts(at_least=1)
    db.dispatch()
    db.wait_for_states(gone=1, canceled=1)
    assert db.endpoint_row(endpoint).status == "gone" and db.endpoint_row(endpoint).status_changed_at
    assert [(a.outcome, a.attempt, a.error) for a in db.attempts()[1:]] == [
        ("gone", 1, None),
        ("canceled", None, "canceled: the endpoint is gone"),
    ]
    db.dispatch()
    assert db.states() == {"gone": 1, "canceled": 1}


def test_a_redirect_is_not_followed(db, receiver):
    receiver.script("/", Reply(307, headers={"location": receiver.url("/elsewhere")}))
    db.endpoint(receiver.url(), retry_schedule="")
    db.dispatch()
    db.wait_for_states(exhausted=1)
    assert [request.path for request in receiver.requests] == ["/"]


def test_a_refused_connection_is_logged_and_retried(db):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        db.endpoint(f"http://127.0.0.1:{closed.getsockname()[1]}/", retry_schedule="1ms")
        db.dispatch()
        db.wait_for_states(exhausted=1)
    assert [(a.response_code, "refused" in a.error) for a in db.attempts()] == [(None, True)] * 2


def test_open_timeout_covers_the_tls_handshake(db):
    db.configure(open_timeout="200ms", retry_schedule="")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        db.endpoint(f"https://127.0.0.1:{silent.getsockname()[1]}/")
        db.dispatch()
        db.wait_for_states(exhausted=1, timeout=4)
    assert db.attempts()[0].error == "timed out: no connection within 200ms"


def test_nothing_that_a_receiver_sends_harms_the_worker_or_another_delivery(db, receiver):
    db.configure(http_timeout="1s", max_response_body_bytes=1000, retry_schedule="")
    chunked = OK + b"transfer-encoding: chunked\r\n\r\n"
    cases = {
        "binary": (Reply(body=b"\x1f\x8b\x00\xff"), 200, "\x1f\ufffd\ufffd"),
        "long": (Reply(body=b"x" + "é".encode() * 100_000), 200, "x" + "é" * 499),
        "endless": (Reply(raw=OK + b"\r\n", endless=b"x" * 600), 200, "x" * 1000),
        "stalled-body": (Reply(raw=OK + b"content-length: 99\r\n\r\nx"), 200, "x"),
        "cut-body": (Reply(raw=OK + b"content-length: 99\r\n\r\nx", close=True), 200, "x"),
        "bad-chunk": (Reply(raw=chunked + b"1\r\nx\r\nzz\r\n"), 200, "x"),
        "sloppy-headers": (Reply(raw=OK + b"a : b\r\n c\r\nno colon\r\ncontent-length: 0\r\n\r\n"), 200, ""),
        "many-headers": (Reply(headers={f"h{n}": n for n in range(300)}), 200, "ok"),
        "continue": (Reply(raw=b"HTTP/1.1 100 Continue\r\n\r\n" + Reply().encode()), 200, "ok"),
        "two-answers": (Reply(raw=Reply().encode() + Reply(410).encode()), 200, "ok"),
        "upgrade": (Reply(raw=b"HTTP/1.1 101 Switching\r\nupgrade: x\r\n\r\n"), 101, ""),
        "odd-status": (Reply(999, headers={"retry-after": "é"}), 999, "ok"),
        "silent": (Reply(held=True), None, None),
        "closed": (Reply(raw=b"", close=True), None, None),
        "garbage": (Reply(raw=b"\x00\xffnot http\r\n\r\n"), None, None),
        "dripping-head": (Reply(raw=OK + b"a: ", endless=b"b"), None, None),
        "huge-head": (Reply(raw=OK + b"a: ", endless=b"b" * 100_000), None, None),
        "endless-continue": (Reply(raw=b"", endless=b"HTTP/1.1 100 Continue\r\n\r\n"), None, None),
        "plain": (Reply(), 200, "ok"),
    }
    for name, (reply, *_) in cases.items():
        receiver.script(f"/{name}", reply)
        db.endpoint(receiver.url(f"/{name}"), name=name)
    worker = db.worker_pid()
    for count in [1, 2]:
        db.dispatch()
        db.wait_for_states(succeeded=11 * count, exhausted=8 * count)

    logged = db.run("""SELECT DISTINCT e.name, a.response_code, a.response_body, a.error IS NULL AS answered
                       FROM angarium.delivery_attempts a JOIN angarium.endpoints e ON e.id = a.endpoint_id""")
    assert sorted(logged) == sorted((name, code, body, bool(code)) for name, (_, code, body) in cases.items())
    assert db.worker_pid() == worker


def test_a_kept_alive_connection_that_breaks_late_costs_its_attempt(db, receiver):
    receiver.script("/", 200, Reply(delay=1.1, raw=b"", close=True), 200)
    db.endpoint(receiver.url(), retry_schedule="")
    db.dispatch()
    db.wait_for_states(succeeded=1)
    db.dispatch()
    db.wait_for_states(succeeded=1, exhausted=1)
    assert len(receiver.requests) == 2
