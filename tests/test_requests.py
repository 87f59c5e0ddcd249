"""What a request looks like: secrets, headers, schemes and envelopes."""

import base64
import hmac
import json
from contextlib import suppress
from datetime import datetime

import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from standardwebhooks import Webhook, WebhookVerificationError

from .harness.database import refused
from .harness.receiver import Reply
from .harness.waiting import wait_for


def deliver(db, receiver, *arguments):
    sent = len(receiver.requests)
    db.dispatch(*arguments)
    return receiver.wait(sent + 1)[sent]


def verifying(request, secrets):
    def verifies(secret):
        try:
            return Webhook(secret).verify(request.body, request.headers)
        except WebhookVerificationError:
            return None

    return [secret for secret in secrets if verifies(secret)]


def test_rotated_secrets_sign_until_their_own_windows_end(db, receiver):
    endpoint = db.endpoint(receiver.url())
    first = endpoint.signing_secret
    second, third = (db.call("rotate_secret", endpoint.id, grace=grace)[0] for grace in [None, "2s"])
    secrets = [first, second, third]
    assert db.call("signing_secret", endpoint.id)[0] == third
    assert verifying(deliver(db, receiver), secrets) == secrets
    wait_for(lambda: verifying(deliver(db, receiver), secrets) == [first, third], interval=0.2)

    secrets.append(db.call("rotate_secret", endpoint.id, grace="0")[0])
    request = deliver(db, receiver)
    assert verifying(request, secrets) == secrets[3:] and " " not in request.headers["webhook-signature"]


def test_the_grace_period_setting_is_the_default_window(db, receiver):
    db.configure(signing_secret_grace_period=0)
    endpoint = db.endpoint(receiver.url())
    new = db.call("rotate_secret", endpoint.id, secret="whsec_bmV3IHNlY3JldA==")[0]
    assert verifying(deliver(db, receiver), [endpoint.signing_secret, new]) == ["whsec_bmV3IHNlY3JldA=="]


def test_custom_headers_are_sent_once_and_can_replace_the_user_agent(db, receiver):
    db.configure(user_agent="Shop/2")
    endpoint = db.endpoint(receiver.url(), custom_headers='{"user-AGENT": "Own", "Authorization": " Bearer é "}')
    fields = deliver(db, receiver).fields
    assert [value for name, value in fields if name in ("user-agent", "authorization")] == ["Own", "Bearer é"]
    db.call("update_endpoint", endpoint.id, reset=["custom_headers"])
    headers = deliver(db, receiver).headers
    assert (headers["user-agent"], "authorization" in headers) == ("Shop/2", False)


@pytest.mark.parametrize(
    ("digest", "encoding", "encode"),
    [
        ("sha256", "hex", lambda mac: mac.hex().encode()),
        ("SHA1", "base64", base64.b64encode),
        ("md5", "base64_urlsafe", base64.urlsafe_b64encode),
        ("sha512", "base64_urlsafe", base64.urlsafe_b64encode),
    ],
)
def test_plain_hmac_signs_the_template(db, receiver, digest, encoding, encode):
    signing = {
        "header": "X-Sig",
        "timestamp_header": "X-Time",
        "template": "v0:{timestamp}:{body}",
        "prefix": "v°=",
    }
    signing = json.dumps({**signing, "digest": digest, "encoding": encoding})
    db.endpoint(receiver.url(), secret="any text!", signing=signing)
    request = deliver(db, receiver)
    mac = hmac.digest(b"any text!", f"v0:{request.headers['x-time']}:".encode() + request.body, digest.lower())
    assert request.headers["x-sig"] == "v°=" + encode(mac).decode()
    assert abs(int(request.headers["x-time"]) - request.at) < 5 and "webhook-signature" not in request.headers


def test_each_envelope(db, receiver):
    for envelope in ["standard", "axn", "raw"]:
        db.endpoint(receiver.url(f"/{envelope}"), envelope=envelope)
    db.dispatch("a.b", '{"z":1, "a":2}')
    requests = {request.path: request for request in receiver.wait(3)}
    created_at = db.value("SELECT created_at FROM angarium.events")
    for path, read, expected in [
        ("/standard", datetime.fromisoformat, created_at),
        ("/axn", lambda seconds: seconds, int(created_at.timestamp())),
    ]:
        body = requests[path].json
        assert read(body.pop("timestamp")) == expected
        assert body == {"id": requests[path].headers["webhook-id"], "type": "a.b", "data": {"z": 1, "a": 2}}
    assert requests["/raw"].body == b'{"z":1, "a":2}'


def test_an_endpoint_has_its_own_timeout_under_delivering_timeout(db, receiver):
    db.configure(retry_schedule="", delivering_timeout="400ms")
    receiver.script("/", Reply(held=True))
    db.endpoint(receiver.url(), http_timeout="100ms")
    db.endpoint(receiver.url(), http_timeout="1h")
    db.dispatch()
    errors = {attempt.error for attempt in db.attempts(at_least=2)}
    assert errors == {f"timed out: no response within {limit}" for limit in ["100ms", "400ms"]}


def test_retry_on_transient_gives_up_on_a_404(db, receiver):
    receiver.script("/", 503, 404)
    db.endpoint(receiver.url(), retry_on="transient", retry_schedule="1ms,1ms,1ms")
    db.dispatch()
    db.wait_for_states(exhausted=1)
    assert [attempt.response_code for attempt in db.attempts()] == [503, 404]


def test_preview_is_the_request_that_is_sent(db, receiver):
    endpoint = db.endpoint(receiver.url("/a?b"), custom_headers='{"X-Token": "t"}')
    db.call("rotate_secret", endpoint.id)
    request = deliver(db, receiver, "é", '{"n": 1e400}')
    at = datetime.fromtimestamp(int(request.headers["webhook-timestamp"])).astimezone()
    preview = db.call("preview", db.delivery().id, at=at)
    assert preview == (receiver.url("/a?b"), request.headers, request.body.decode())


def test_preview_works_in_a_transaction_that_rolls_back(db, receiver):
    with db.connection.transaction(force_rollback=True):
        secret = db.endpoint(receiver.url()).signing_secret
        preview = db.call("preview", db.delivery_of(db.dispatch(payload="[1]")).id)
    assert Webhook(secret).verify(preview.body, preview.headers)["data"] == [1]
    db.let_worker_catch_up(receiver)
    assert [request.path for request in receiver.requests] == ["/probe"]


def test_allowed_hosts_holds_before_any_look_up_and_at_delivery(db, receiver, nameserver):
    db.endpoint(receiver.url())
    db.configure(allowed_hosts="*.LocalHost, app.test")
    db.endpoint(receiver.url(host="a.localhost"))
    nameserver.queries.clear()
    with refused("22023", "allowed_hosts"):
        db.call("create_endpoint", "https://other.test/")
    db.dispatch()
    db.wait_for_states(succeeded=1, blocked=1)
    assert "other.test" not in nameserver.queries


def signed_by(request, public_key):
    """Checks the v1a signatures with OpenSSL."""
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(public_key.removeprefix("whpk_")))
    message = "{webhook-id}.{webhook-timestamp}.".format_map(request.headers).encode() + request.body
    for token in request.headers["webhook-signature"].split():
        with suppress(InvalidSignature):
            key.verify(base64.b64decode(token.partition(",")[2]), message)
            return token.startswith("v1a,")
    return False


def test_an_ed25519_endpoint_shows_its_public_key_and_rotates_to_another(db, receiver):
    endpoint = db.endpoint(receiver.url(), signing='{"scheme": " Ed25519"}')
    first = db.endpoint_row(endpoint).public_key
    assert db.call("rotate_secret", endpoint.id)[0].startswith("whsk_")
    second = db.endpoint_row(endpoint).public_key
    request = deliver(db, receiver)
    assert first != second and signed_by(request, first) and signed_by(request, second)
    with refused("22023", "not an ed25519 private key"):
        db.call("rotate_secret", endpoint.id, secret="whsec_YQ==")


def test_a_change_of_key_kind_is_a_rotation(db, receiver):
    endpoint = db.endpoint(receiver.url())
    db.call("update_endpoint", endpoint.id, signing='{"scheme": "ed25519"}')
    request = deliver(db, receiver)
    assert signed_by(request, db.endpoint_row(endpoint).public_key) and verifying(request, [endpoint.signing_secret])
    db.call("update_endpoint", endpoint.id, reset=["signing"])
    assert db.endpoint_row(endpoint).public_key is None
    assert verifying(deliver(db, receiver), db.call("signing_secret", endpoint.id))
