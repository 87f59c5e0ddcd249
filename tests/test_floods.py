"""A receiver that keeps sending is cut off, in whatever part of the protocol it does so."""

import socket
import ssl
import threading
from contextlib import contextmanager, suppress

import pytest

from .harness.receiver import Reply
from .harness.waiting import wait_for

# Far more than socket buffers hold.
ENDLESS_BYTES = 64 << 20
CHUNKED = b"HTTP/1.1 500 No\r\ntransfer-encoding: chunked\r\n\r\n"
H2_SETTINGS = bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])

FLOODS = {
    "100 Continue": (None, b"", b"HTTP/1.1 100 Continue\r\n\r\n", None),
    "103 Early Hints": (None, b"", b"HTTP/1.1 103 Hints\r\nlink: " + b"a" * 60_000 + b"\r\n\r\n", None),
    "empty lines": (None, b"", b"\r\n", None),
    "a chunk's size": (None, CHUNKED + b"1", b" ", 500),
    "trailers": (None, CHUNKED + b"0\r\n", b"a: b\r\n", 500),
    "100 Continue over TLS": ("http/1.1", b"", b"HTTP/1.1 100 Continue\r\n\r\n", None),
    "HTTP/2 frames of no known type": ("h2", H2_SETTINGS, bytes([0, 0, 0, 99, 0, 0, 0, 0, 0]), None),
    "HTTP/2 priorities": ("h2", H2_SETTINGS, bytes([0, 0, 5, 2, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0]), None),
}


@contextmanager
def flooding(context, start, again):
    """Floods each connection. Gives its port, and for each connection that has ended, the bytes that it took."""
    taken = []

    def flood(peer):
        sent, burst = 0, again * (1 + 65536 // len(again))
        with suppress(OSError), context.wrap_socket(peer, server_side=True) if context else peer as peer:
            peer.recv(65536)
            peer.sendall(start)
            while sent < ENDLESS_BYTES:
                peer.sendall(burst)
                sent += len(burst)
        taken.append(sent)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=flood, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], taken
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_is_cut_off_long_before_the_timeout(db, authority, ca_file, flood):
    protocol, start, again, status = FLOODS[flood]
    context = None
    if protocol:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols([protocol])
        authority.issue_cert("127.0.0.1").configure_cert(context)
    db.configure(ca_file=ca_file, http_timeout="10min")
    with flooding(context, start, again) as (port, taken):
        db.endpoint(f"{'https' if context else 'http'}://127.0.0.1:{port}/", retry_schedule="")
        db.dispatch()
        (attempt,) = db.attempts(at_least=1)
        assert (attempt.outcome, attempt.response_code) == ("failed", status)
        assert wait_for(lambda: taken)[0] < ENDLESS_BYTES / 4


def test_floods_open_the_breaker(db):
    with flooding(None, b"", b"HTTP/1.1 100 Continue\r\n\r\n") as (port, _):
        db.endpoint(f"http://127.0.0.1:{port}/", retry_schedule="", max_concurrency=1)
        db.dispatch_many(6)
        attempts = db.attempts(at_least=6)
    assert {attempt.error for attempt in attempts} == {"gave up: the receiver kept sending, with no final status"}
    assert (attempts[5].created_at - attempts[4].created_at).total_seconds() > 0.9


def test_a_few_interim_responses_and_many_requests_on_one_connection_are_fine(db, receiver):
    answer = b"HTTP/1.1 100 Continue\r\n\r\n" * 3 + b"HTTP/1.1 200 OK\r\ncontent-length: 60000\r\n\r\n" + b"x" * 60_000
    receiver.script("/", Reply(raw=answer))
    db.endpoint(receiver.url(), max_concurrency=1)
    db.dispatch_many(30)
    db.wait_for_states(succeeded=30)
    assert (receiver.connections, len(db.attempts())) == (1, 30)
