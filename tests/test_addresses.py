"""SSRF protection and TLS. Every address that is dialled here is on loopback."""

import threading

import psycopg
import pytest

from .harness.database import refused
from .harness.nameserver import SILENT
from .harness.receiver import Receiver
from .harness.waiting import wait_for


def test_a_private_answer_is_refused_at_registration(db, nameserver):
    nameserver.zone["app.test"] = ["127.0.0.1"]
    with refused("22023", "resolves to a private address") as caught:
        db.call("create_endpoint", "https://app.test/")
    assert caught.value.diag.message_detail == '"app.test" is 127.0.0.1.'


def test_a_host_that_turns_private_is_blocked_at_delivery(db, tls_receiver, nameserver):
    endpoint = db.call("create_endpoint", tls_receiver.url(host="app.test"))
    nameserver.zone["app.test"] = ["127.0.0.1"]
    db.dispatch()
    db.wait_for_states(blocked=1)
    (attempt,) = db.attempts()
    assert (attempt.outcome, attempt.attempt, attempt.duration) == ("blocked", 1, None)
    assert attempt.error == 'endpoint URL resolves to a private address: "app.test" is 127.0.0.1'
    assert (tls_receiver.connections, db.endpoint_row(endpoint).consecutive_failures) == (0, 1)


@pytest.mark.parametrize("stray", ["127.0.0.2", "::1"])
def test_one_disallowed_answer_blocks_even_with_a_connection_at_hand(db, receiver, nameserver, stray):
    nameserver.zone["app.test"] = ["127.0.0.1"]
    db.endpoint(receiver.url(host="app.test"), allowed_networks=["127.0.0.1/32"])
    db.dispatch()
    db.wait_for_states(succeeded=1)
    nameserver.zone["app.test"] = ["127.0.0.1", stray]
    db.configure(retry_jitter=0)  # A reload also empties the resolver's cache.
    db.dispatch()
    db.wait_for_states(succeeded=1, blocked=1)
    assert len(receiver.requests) == 1


def test_a_pooled_connection_serves_only_endpoints_that_may_reach_its_peer(db, receiver, nameserver):
    db.endpoint(receiver.url(host="app.test"), "{second}", allowed_networks=["127.0.0.2/32"])
    db.endpoint(receiver.url(host="app.test"), "{first}")
    with Receiver(address="127.0.0.2", port=receiver.port) as other:
        nameserver.zone["app.test"] = ["127.0.0.1"]
        db.dispatch("first")
        db.wait_for_states(succeeded=1)
        nameserver.zone["app.test"] = ["127.0.0.2"]
        db.dispatch("second")
        db.wait_for_states(succeeded=2)
        assert [[r.json["event"] for r in each.requests] for each in (receiver, other)] == [
            ["first"],
            ["second"],
        ]


def test_the_next_address_is_tried_when_one_refuses(db, receiver, nameserver):
    nameserver.zone["app.test"] = ["127.0.0.3", "127.0.0.1"]
    db.endpoint(receiver.url(host="app.test"))
    db.dispatch()
    db.wait_for_states(succeeded=1)
    assert db.outcomes() == ["delivered"]
    assert receiver.requests[0].headers["host"] == f"app.test:{receiver.port}"


def test_block_private_ips_applies_to_endpoints_that_exist(db, receiver):
    db.configure(block_private_ips="off")
    db.call("create_endpoint", receiver.url(host="localhost"))
    db.dispatch()
    db.wait_for_states(succeeded=1)
    db.configure(block_private_ips="on")
    db.dispatch()
    db.wait_for_states(succeeded=1, blocked=1)


def test_a_host_that_does_not_resolve_is_retried(db, receiver, nameserver):
    db.endpoint(receiver.url(host="later.test"), retry_schedule=",".join(["200ms"] * 50))
    db.dispatch()
    attempt = db.attempts(at_least=1)[0]
    assert (attempt.outcome, attempt.error) == (
        "unresolvable",
        'could not resolve "later.test": it has no address',
    )
    nameserver.zone["later.test"] = ["127.0.0.1"]
    db.wait_for_states(succeeded=1)


def test_a_resolver_that_never_answers_holds_up_no_one_else(db, receiver, nameserver):
    db.configure(retry_schedule="1h")
    for n in range(100):
        db.endpoint(receiver.url(host=f"{n}.silent.test"), "{slow}")
        nameserver.zone[f"{n}.silent.test"] = SILENT
    nameserver.zone["app.test"] = ["127.0.0.1"]
    db.endpoint(receiver.url(host="app.test"), "{fast}")
    db.dispatch("slow")
    db.wait_for_states(delivering=100)
    db.dispatch("fast")
    db.wait_for_states(delivering=100, succeeded=1)
    db.wait_for_states(pending=100, succeeded=1)
    assert db.outcomes() == ["delivered"] + ["unresolvable"] * 100


def test_the_look_up_at_registration_is_bounded_and_can_be_canceled(db, nameserver):
    nameserver.zone["silent.test"] = SILENT
    canceler = threading.Thread(target=lambda: wait_for(lambda: nameserver.queries) and db.connection.cancel())
    canceler.start()
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.call("create_endpoint", "https://silent.test/")
    canceler.join()
    db.configure(open_timeout="100ms")
    db.run("SET statement_timeout = '1500ms'")
    assert db.call("create_endpoint", "https://silent.test/").id


def test_a_private_ca_is_trusted_only_through_ca_file(db, tls_receiver, ca_file, nameserver):
    db.configure(retry_schedule="")
    nameserver.zone.update({"app.test": ["127.0.0.1"], "other.test": ["127.0.0.1"]})
    for host in ["app.test", "127.0.0.1", "other.test"]:
        db.endpoint(tls_receiver.url(host=host))
    db.dispatch()
    db.wait_for_states(exhausted=3)
    assert all("UnknownIssuer" in attempt.error for attempt in db.attempts())

    db.configure(ca_file=ca_file)
    db.dispatch()
    db.wait_for_states(exhausted=4, succeeded=2)
    assert ["not valid for name" in a.error for a in db.attempts()[3:] if a.error] == [True]

    db.configure(ca_file="")
    db.dispatch()
    db.wait_for_states(exhausted=7, succeeded=2)


def test_a_ca_file_that_goes_missing_breaks_no_parallel_query(db, ca_file):
    db.configure(ca_file=ca_file)
    ca_file.unlink()
    db.run("""CREATE TABLE t AS SELECT generate_series(1, 1000) n;
              SET min_parallel_table_scan_size = 0; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0""")
    assert db.value("EXPLAIN (ANALYZE, FORMAT JSON) TABLE t")[0]["Plan"]["Workers Launched"] > 0
