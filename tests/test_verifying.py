"""Who gets in. The vendors' own libraries sign or judge each request."""

import base64
import hashlib
import hmac
import json
import time
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
import stripe
import svix.webhooks
from prometheus_client.parser import text_string_to_metric_families
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook
from twilio.request_validator import RequestValidator

from .harness.database import Database, refused

SECRET = "whsec_c2VjcmV0"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
URL = "https://app.test/in/twilio?x=1"


def standard(library, family, secret=SECRET):
    body, now = '{"type": "a.b", "n": 1}', datetime.now(UTC)
    values = {"id": "msg_1", "timestamp": int(now.timestamp()), "signature": library(secret).sign("msg_1", now, body)}
    return body, {f"{family}-{name}": str(value) for name, value in values.items()}, None


def from_stripe():
    body, now = '{"id": "evt_1", "type": "invoice.paid", "n": 1}', int(time.time())
    header = f"t={now},v1={'0' * 64},v1={stripe.WebhookSignature._compute_signature(f'{now}.{body}', SECRET)},v0=x"
    assert stripe.WebhookSignature.verify_header(body, header, SECRET, 300)
    return body, {"Stripe-Signature": header}, None


def from_slack(body, headers=None, age=0):
    now = str(int(time.time()) - age)
    signature = SignatureVerifier(SECRET).generate_signature(timestamp=now, body=body)
    return body, {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": now, **(headers or {})}, None


def from_twilio_form():
    fields = {"MessageSid": "SM1", "MessageStatus": "sent", "Body": "é & 1"}
    signature = RequestValidator(SECRET).compute_signature("https://app.test:443/in/twilio?x=1", fields)
    return urlencode(fields), {"X-Twilio-Signature": signature, **FORM}, URL


def from_twilio_json():
    body, validator = '{"CallStatus": "ringing", "n": 1}', RequestValidator(SECRET)
    url = f"{URL}&bodySHA256={validator.compute_hash(body)}"
    return body, {"X-Twilio-Signature": validator.compute_signature(url, {})}, url


def by_hmac(body, header, encode, others):
    return body, {header: encode(hmac.digest(SECRET.encode(), body.encode(), hashlib.sha256)), **others}, None


def from_github(body, headers):
    others = {"X-GitHub-Event": "push", "X-GitHub-Delivery": "d1", **headers}
    return by_hmac(body, "X-Hub-Signature-256", lambda mac: "sha256=" + mac.hex().upper(), others)


def from_shopify():
    others = {"X-Shopify-Topic": "orders/create", "X-Shopify-Webhook-Id": "w1"}
    return by_hmac('{"n": 1}', "X-Shopify-Hmac-Sha256", lambda mac: base64.b64encode(mac).decode(), others)


VENDORS = [
    ("standard_webhooks", lambda: standard(Webhook, "webhook"), "a.b", "msg_1"),
    ("standard_webhooks", lambda: standard(svix.webhooks.Webhook, "Svix"), "a.b", "msg_1"),
    ("stripe", from_stripe, "invoice.paid", "evt_1"),
    ("slack", lambda: from_slack('{"type": "event_callback", "event_id": "E1", "event": {"type": "x"}}'), "x", "E1"),
    ("slack", lambda: from_slack(urlencode({"payload": '{"type": "shortcut", "n": 1}'}), FORM), "shortcut", None),
    ("slack", lambda: from_slack("command=%2Fdeploy&text=1", FORM), "/deploy", None),
    ("twilio", from_twilio_form, "sent", None),
    ("twilio", from_twilio_json, "ringing", None),
    ("github", lambda: from_github('{"n": 1}', {}), "push", "d1"),
    ("github", lambda: from_github(urlencode({"payload": '{"n": 1}'}), FORM), "push", "d1"),
    ("shopify", from_shopify, "orders/create", "w1"),
]


def rejections(db):
    return {row.reason: row.count for row in db.run("SELECT * FROM angarium.rejections")}


@pytest.mark.parametrize(("preset", "request_from", "key", "message_id"), VENDORS)
def test_a_preset_takes_the_vendors_request_and_no_tampered_one(db, preset, request_from, key, message_id):
    db.call("create_source", "Vendor", preset, SECRET)
    body, headers, url = request_from()
    assert db.receive("vendor", body.replace("1", "2"), headers, url=url) == (401, {}, "")
    assert db.receive("vendor", body, {}, url=url) == (401, {}, "")
    assert db.inbox() == [] and rejections(db)["signature_mismatch"] == 1

    assert db.receive("vendor", body, {**headers, "Cookie": "a=b"}, url=url) == (200, {}, "")
    (message,) = db.inbox()
    assert (message.state, message.key, message.message_id, message.body) == (
        "received",
        key,
        message_id,
        body.encode(),
    )
    assert "payload" not in message.payload and "cookie" not in message.headers
    assert db.receive("vendor", body, headers, url=url).status == 200
    assert len(db.inbox()) == (1 if message_id else 2)


def test_the_vendors_libraries_accept_what_signed_request_makes(db):
    def signed(preset, body):
        db.source(preset, preset)
        return db.call("signed_request", preset, body, url=URL)

    assert Webhook(SECRET).verify(*signed("standard_webhooks", b"[1]")[:2]) == [1]
    assert stripe.WebhookSignature.verify_header("{}", signed("stripe", b"{}").headers["stripe-signature"], SECRET, 300)
    assert SignatureVerifier(SECRET).is_valid_request(*signed("slack", b"{}")[:2])
    _, headers, url = signed("twilio", b"a=1")
    assert RequestValidator(SECRET).validate(url, {"a": "1"}, headers["x-twilio-signature"])


def test_slack_gets_its_challenge_back_only_when_it_signs(db):
    db.source("slack", "slack")
    body, headers, _ = from_slack('{"type": "url_verification", "challenge": "abc"}')
    assert (db.receive("slack", body, headers).body, db.receive("slack", body).status) == ("abc", 401)


def test_rejections_are_counted_with_their_cause_even_if_the_caller_rolls_back(db):
    signing = {"header": "X-Slack-Signature", "timestamp_header": "X-Slack-Request-Timestamp"}
    db.source("in", "hmac", **signing, template="v0:{timestamp}:{body}", prefix="v0=", unit="ms", tolerance=60)
    with db.connection.transaction(force_rollback=True):
        for _ in range(3):
            assert db.receive("in", *from_slack("{}")[:2]).status == 401
        assert db.value("SELECT pg_current_xact_id_if_assigned()") is None
    row = db.row("SELECT * FROM angarium.rejections")
    assert (row.source, row.reason, row.count) == ("in", "replay_window", 3) and "try unit seconds" in row.last_detail
    families = {family.name: family.samples for family in text_string_to_metric_families(db.call("metrics")[0])}
    (sample,) = families["angarium_rejections"]
    assert (sample.labels, sample.value) == ({"source": "in", "reason": "replay_window"}, 3)

    db.call("update_source", "in", '{"unit": null}')
    assert [db.receive("in", *from_slack("{}", age=age)[:2]).status for age in (0, 100, -100)] == [200, 401, 401]


def test_basic_auth_challenges_first_and_stores_no_credentials(db):
    def attempt(authorization):
        return db.receive("in", "{}", {"AUTHORIZATION": authorization}, url="https://u:pa:ss@app.test/in").status

    db.source("in", "basic_auth", "u:pa:ss", realm="Hooks")
    assert db.receive("in", "{}") == (401, {"www-authenticate": 'Basic realm="Hooks"'}, "")
    assert [attempt(each) for each in ["Bearer x", "Basic dTpwYQ==", "bASIC  dTpwYTpzcw"]] == [401, 401, 200]
    assert rejections(db) == {"credentials_missing": 1, "credentials_mismatch": 1}
    assert (db.inbox()[0].headers, db.inbox()[0].url) == ({}, "https://app.test/in")


def test_a_users_verifier_gets_the_secret_and_only_true_lets_a_request_in(db):
    verifier = """RETURN CASE r.headers ->> 'token'
        WHEN r.secret THEN (true, NULL, NULL, NULL)::angarium.verdict
        WHEN 'old' THEN (false, 'Token Expired', NULL, NULL)::angarium.verdict
        WHEN 'crash' THEN (r.secret::boolean, NULL, NULL, NULL)::angarium.verdict
        WHEN 'unsure' THEN (NULL, NULL, NULL, NULL)::angarium.verdict END"""
    db.define("verifier", verifier, "r angarium.request", "angarium.verdict")
    db.define("is_bare", "RETURN NOT r.headers ? 'token'", "r angarium.request", "boolean")
    options = {"challenge_required": "is_bare", "unauthorized_headers": {"WWW-Authenticate": "Token"}}
    db.source("in", "function", "open sesame", verifier="verifier", **options)
    assert db.receive("in", "{}") == (401, {"www-authenticate": "Token"}, "")
    tokens = ["old", "crash", "unsure", "other", "open sesame"]
    assert [db.receive("in", "{}", {"token": token}).status for token in tokens] == [401] * 4 + [200]
    assert rejections(db) == {"token_expired": 1, "verifier_error": 1, "signature_mismatch": 2}
    assert "sesame" not in str(db.run("SELECT * FROM angarium.rejections") + db.inbox()) + db.cluster.log()


def test_children_share_their_parents_verification_through_a_rotation(db):
    old, new = SECRET, "whsec_bmV3"
    db.source("parent", "standard_webhooks", old, owner=7, response={"body": "parent"})
    db.source("child", None, None, parent="parent", response={"body": "child"})

    def answers():
        return [db.receive("child", *standard(Webhook, "webhook", secret)[:2]).body for secret in (old, new)]

    assert answers() == ["child", ""]
    db.call("rotate_source_secret", "parent", new)
    assert answers() == ["child", "child"]
    db.call("rotate_source_secret", "parent", new, grace="0")
    assert answers() == ["", "child"]
    assert (db.inbox()[0].source, db.inbox()[0].owner) == ("child", "7")
    with refused("22023", "cannot be this source's parent"):
        db.source("grandchild", None, None, parent="child")
    with refused("2BP01", "has children"):
        db.call("delete_source", "parent")


def test_a_missing_key_file_has_the_vendor_retry(own_cluster):
    db = Database.create(own_cluster(), "app")
    db.source()
    (db.cluster.data / "angarium.key").unlink()
    assert db.receive("in", *from_stripe()[:2]).status == 503
    assert "evt_1" not in db.cluster.log() and db.inbox() == []


def test_get_challenges_and_other_methods(db):
    meta = {"challenge_param": "hub.challenge", "challenge_token_param": "hub.verify_token", "challenge_token": "t0k"}
    db.source("meta", None, None, **meta)
    db.define("echo", "RETURN 10 / (r.params ->> 'n')::int", "r angarium.request", "text")
    db.define("is_small", "RETURN (r.params ->> 'n')::int < 9", "r angarium.request", "boolean")
    db.source("own", challenge="echo", challenge_if="is_small")
    db.source("plain")

    def get(source, query):
        response = db.receive(source, b"", url=f"/in?{query}", method="get")
        return response.body or response.status

    queries = ["hub.verify_token=t0k&hub.challenge=a%20b", "hub.verify_token=t0k", "hub.challenge=a"]
    assert [get("meta", query) for query in queries] == ["a b", 400, 403]
    assert [get("own", f"n={n}") for n in (5, 9, 0)] == ["2", 403, 500]
    assert db.receive("meta", "{}") == (405, {"allow": "GET"}, "")
    assert [db.receive("plain", "{}", method=m)[:2] for m in ("GET", "HEAD", "PUT")] == [(405, {"allow": "POST"})] * 3
    assert "t0k" not in json.dumps(db.value("SELECT options FROM angarium.sources WHERE name = 'meta'"))


def test_what_twilio_did_not_sign_cannot_ride_along(db):
    db.source("in", "twilio")
    body, headers, url = from_twilio_form()
    padded = body + "&MessageSid=SM1" * 10_001 + "&Forged=1"
    multipart = {**headers, "Content-Type": "multipart/form-data; boundary=b"}
    assert [db.receive("in", *request, url=url).status for request in [(padded, headers), (body, multipart)]] == [
        401
    ] * 2


def test_spaces_around_a_signed_id_do_not_make_it_a_new_message(db):
    db.source("in", "standard_webhooks")
    body, headers, _ = standard(Webhook, "webhook")
    for space in ["", " ", "\t", "\xa0", "\x85"]:
        assert db.receive("in", body, {**headers, "webhook-id": "msg_1" + space}).status == 200
    assert len(db.inbox()) == 1


def test_a_signature_header_that_was_sent_twice_verifies(db):
    db.source("in", "standard_webhooks", SECRET)
    body, headers = standard(Webhook, "webhook", SECRET)[:2]
    assert (
        db.receive("in", body, headers | {"webhook-signature": headers["webhook-signature"] + ", v1,AAAA"}).status
        == 200
    )
