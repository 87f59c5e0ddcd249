"""The JSON API, through angarium serve."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from standardwebhooks import Webhook

from .harness.database import refused
from .harness.nameserver import SILENT
from .harness.receiver import Reply
from .harness.waiting import wait_for

BODY = {"endpoint": {"url": "https://app.test/", "name": "changed"}, "since": "2020-01-01T00:00:00Z"}


@pytest.fixture
def client(db, server):
    def connect(owner=1, **policy):
        headers = {"authorization": "Bearer " + db.call("create_token", owner, **policy)[0]}
        return httpx.Client(base_url=server, headers=headers, trust_env=False)

    return connect


@pytest.fixture
def api(client):
    return client()


def create(api, **attributes):
    return api.post("/endpoints", json={"endpoint": {"url": "https://app.test/", **attributes}})


def patch(api, endpoint, **attributes):
    return api.patch(f"/endpoints/{endpoint}", json={"endpoint": attributes})


def details(response):
    assert (response.status_code, response.json()["error"]) == (422, "validation failed")
    return " ".join(response.json()["details"])


def routes(api, endpoint, delivery):
    """Each route of the OpenAPI document: its method, its path with an id filled in, and its action."""
    return [
        (
            method.upper(),
            path.format(id=delivery if path.startswith("/deliveries") else endpoint),
            "".join(re.findall(r"`(\w+)`", operation.get("description", ""))),
        )
        for path, operations in api.get("/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
    ]


def test_an_endpoints_life(db, api):
    made = create(api, name="One", subscribed_events=["a.*"], custom_headers={"X-Key": "hidden"})
    endpoint = made.json()["endpoint"]
    path, secret = f"/endpoints/{endpoint['id']}", endpoint.pop("signing_secret")
    assert (made.status_code, secret) == (201, db.call("signing_secret", endpoint["id"])[0])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", endpoint["created_at"])
    expected = {"owner": "1", "status": "enabled", "allowed_networks": [], "status_changed_at": None}
    assert endpoint.items() >= expected.items() and "hidden" not in made.text
    assert api.get(path).json() == {"endpoint": endpoint}

    changed = patch(api, endpoint["id"], name=None, subscribed_events=[], filter=None).json()["endpoint"]
    assert [changed[key] for key in ("name", "subscribed_events", "url", "filter")] == [None, [], endpoint["url"], None]
    statuses = [api.post(f"{path}/{action}").json()["endpoint"]["status"] for action in ("pause", "verify", "enable")]
    assert statuses == ["paused", "paused", "enabled"]
    rotated = api.post(f"{path}/rotate_secret").json()
    assert secret != rotated["signing_secret"] == db.call("signing_secret", endpoint["id"])[0]
    assert "whsec_" not in api.get("/endpoints").text + json.dumps(rotated["endpoint"])

    deleted = api.delete(path)
    assert (deleted.status_code, deleted.content, api.get(path).status_code) == (204, b"", 404)


def test_a_ping_verifies_and_history_can_be_read_and_resent(db, client, receiver):
    api = client(create_unverified=True, permit_allow_private_network=True)
    receiver.script("/", Reply(body=b"<b>hi</b>"))
    endpoint = create(api, url=receiver.url(), allow_private_network=True).json()["endpoint"]
    path = f"/endpoints/{endpoint['id']}"
    assert endpoint["status"] == "unverified"
    db.dispatch(payload='{"n": 1e400, "t": "\\u0000"}', owner=1)

    ping = api.post(f"{path}/ping")
    assert (ping.status_code, ping.json()["delivery"]["event"]) == (202, "angarium.ping")
    request = receiver.wait()[0]
    assert Webhook(endpoint["signing_secret"]).verify(request.body, request.headers)
    wait_for(lambda: api.get(path).json()["endpoint"]["status"] == "enabled")
    replayed = api.post(f"{path}/replay", json={"since": "2020-01-01T00:00:00+02:00"})
    assert (replayed.status_code, replayed.json()) == (202, {"replayed": 1})
    db.wait_for_states(succeeded=2)

    (delivery,) = api.get(f"{path}/deliveries?event=test&state=Succeeded").json()["deliveries"]
    assert api.get(f"/deliveries/{delivery['id']}/payload").text == '{"n": 1e400, "t": "\\u0000"}'
    again = api.post(f"/deliveries/{delivery['id']}/redeliver")
    assert (again.status_code, again.json()["delivery"]["state"]) == (202, "pending")
    db.attempts(3)
    attempts = api.get(f"/deliveries/{delivery['id']}/attempts").json()["attempts"]
    assert [(attempt["response_code"], attempt["response_body"]) for attempt in attempts] == [(200, "<b>hi</b>")] * 2
    buckets = api.get(f"{path}/activity").json()["buckets"]
    assert (len(buckets), sum(bucket["delivered"] for bucket in buckets)) == (24, 3)


def test_pages_by_offset_and_by_cursor(db, api, receiver):
    endpoint = db.endpoint(receiver.url(), owner=1)
    db.dispatch_many(200, owner=1)
    db.wait_for_states(succeeded=200)
    db.configure(enabled="off")
    db.dispatch_many(30, owner=1)
    ids = [str(id) for (id,) in db.run("SELECT id FROM angarium.deliveries ORDER BY id DESC")]

    def page(query):
        answer = api.get(f"/endpoints/{endpoint.id}/deliveries?{query}").json()
        return [delivery["id"] for delivery in answer["deliveries"]], answer["pagination"]

    assert page("") == (ids[:50], {"limit": 50, "offset": 0, "count": 50, "total": 230, "next_cursor": ids[49]})
    assert page("limit=999&offset=200") == (ids[200:], page("limit=200&offset=200")[1])
    assert page("limit=0&offset=-1&state=") == page("")
    assert page("state=pending")[1]["total"] == 30
    walked, cursor = [], "first"
    while cursor:
        found, pagination = page(f"limit=23&cursor={cursor}")
        walked, cursor = walked + found, pagination["next_cursor"]
    assert (walked, pagination["total"]) == (ids, None)
    for query in ("limit=ten", "cursor=x';--", "state=lost"):
        assert query.split("=")[0] in details(api.get(f"/endpoints/{endpoint.id}/deliveries?{query}"))


def test_on_every_route_a_token_reaches_nothing_of_another_owners(db, client, receiver):
    theirs = db.endpoint(receiver.url("/private"), owner=2, name="private")
    delivery = db.call("ping", theirs.id, '{"private": 1}')[0]
    db.call("create_token", 2, name="private")
    db.wait_for_states(succeeded=1)
    tables = ["endpoints", "events", "queue", "finished", "attempts", "tokens"]

    def their_rows():
        return [db.run(f"SELECT t::text FROM angarium_internal.{table} t WHERE owner = '2'") for table in tables]

    api, before = client(owners=["3"]), their_rows()
    found = routes(api, theirs.id, delivery)
    for method, path, _ in found:
        response = api.request(method, f"{path}?owner=2", json={**BODY, "owner": 2})
        assert (response.status_code == 404) == (path.count("/") > 1), (method, path)
        assert 'private"' not in response.text and str(theirs.id) not in response.text
    assert (len(found), their_rows()) == (19, before)
    assert client(owners=["2"]).get(f"/deliveries/{delivery}").status_code == 200


def test_on_every_route_a_token_needs_to_be_valid_and_to_have_the_action(db, client, api, receiver):
    endpoint = db.endpoint(receiver.url(), owner=1)
    found = routes(api, endpoint.id, db.call("ping", endpoint.id)[0])
    revoked, by_id, expired, erased = client(), client(name="by id"), client(expires_in="1us"), client(9)
    assert db.call("revoke_token", revoked.headers["authorization"])[0]
    pasted = db.value("SELECT upper(id::text) || ' ' FROM angarium.tokens WHERE name = 'by id'")
    assert db.call("revoke_token", pasted)[0]
    db.call("delete_owner", 9)
    for method, path, action in found:
        for other in (revoked, by_id, expired, erased):
            assert other.request(method, path, json=BODY).status_code == 401
        assert httpx.request(method, api.base_url.join(path), trust_env=False).headers["www-authenticate"] == "Bearer"
        if action:
            denied = client(actions=json.dumps({action: False})).request(method, path, json=BODY)
            assert (denied.status_code, denied.json()) == (403, {"error": "forbidden"})


def test_member_actions_follow_update_unless_they_are_named(db, client):
    actions = client(actions='{"update": false, " Ping": true}').get("/token").json()["token"]["actions"]
    assert actions == ["index", "show", "create", "destroy", "ping"]
    with refused("22023", "invalid action"):
        client(actions='{"delete": false}')
    with refused("22023", "true and false"):
        client(actions='{"update": "no"}')


def test_a_token_is_stored_only_as_a_hash_and_cleared_once_expired(db):
    db.call("create_token", 1, "1us")
    token = db.call("create_token", 1)[0]
    assert token[5:] not in db.cluster.run("pg_dump", db.name)
    assert db.value("SELECT count(*) FROM angarium_internal.tokens") == 1
    assert db.call("api", f" {token}\n", "get", "/endpoints/").status == 200


def test_the_network_controls_need_their_own_permissions(db, client, api, receiver):
    assert "allow_private_network" in details(create(api, allow_private_network=True))
    assert "allowed_networks" in details(create(api, allowed_networks=["10.0.0.0/8"]))
    assert "127.0.0.1" not in details(create(api, url="https://localhost/"))
    assert create(api, allow_private_network=False, allowed_networks=[]).status_code == 201
    narrowing = client(permit_allowed_networks=True)
    assert create(narrowing, allowed_networks=["10.0.0.0/8"]).status_code == 201
    assert "allow_private_network" in details(create(narrowing, allow_private_network=True))

    internal = db.endpoint(receiver.url(), owner=1).id
    assert patch(api, internal, url=receiver.url(), allow_private_network=True, name="same").status_code == 200
    assert "private address" in details(patch(api, internal, url=receiver.url("/admin"), allow_private_network=True))
    # The token decides, also when a superuser passes it in.
    body = json.dumps({"endpoint": {"url": receiver.url("/admin")}}).encode()
    assert db.call("api", api.headers["authorization"], "PATCH", f"/endpoints/{internal}", body).status == 422

    db.run("CREATE ROLE manager LOGIN; SELECT angarium.allow('manager', 'manage')")
    with refused("42501", "private network"):
        db.another("manager").call("create_token", 1, permit_allow_private_network=True)


def test_bad_bodies_get_a_422_that_names_the_cause(db, client):
    api = client(permit_filter=True, permit_rate_limit=True)
    for attributes, cause in [
        ({"url": None}, "url is required"),
        ({"url": "app.test/x"}, "no scheme"),
        ({"url": 5}, "url must be a JSON string"),
        ({"subscribed_events": "a"}, "array of strings"),
        ({"subscribed_events": [["a"]]}, "array of strings"),
        ({"subscribed_events": ["inv*"]}, "misplaced"),
        ({"custom_headers": {"a b": "c"}}, "header"),
        ({"name": "n" * 256}, "longer than 255"),
        ({"filter": "$.a =="}, "syntax error"),
        ({"filter": "$.**"}, "filter uses"),
        ({"rate_limit": 0}, "rate_limit"),
    ]:
        assert cause in details(create(api, **attributes))
    for body, cause in [
        (b"{", "ended unexpectedly"),
        (b"\xff", "invalid byte sequence"),
        (b"[]", "endpoint is required"),
    ]:
        assert cause in details(api.post("/endpoints", content=body))
    assert api.post("/endpoints", content=b" " * 300_000).status_code == 413
    assert api.get("/endpoints").json()["pagination"]["total"] == 0
    assert api.post("/endpoints", content="\ufeff" + json.dumps(BODY) + "\r\n").status_code == 201


def test_an_ed25519_endpoints_private_key_stays_in_the_database(db, api):
    endpoint = db.call("create_endpoint", "https://app.test/", owner=1, signing='{"scheme": "ed25519"}')
    secret = api.post(f"/endpoints/{endpoint.id}/rotate_secret").json()["signing_secret"]
    assert secret == db.endpoint_row(endpoint).public_key


@pytest.mark.timeout(300)
@pytest.mark.one_server
def test_schemathesis_finds_nothing(db, client, receiver, nameserver, tmp_path):
    db.configure(allowed_hosts="localhost", enabled="off")
    db.call("define_event", "a.b", schema='{"type": "object"}')
    api = client(permit_filter=True, permit_rate_limit=True, permit_allowed_networks=True)
    endpoint = db.endpoint(receiver.url(host="localhost"), owner=1).id
    ids = {"endpoints": endpoint, "deliveries": db.call("ping", endpoint)[0]}
    # Unknown query parameters are ignored. A URL that is refused fits the schema, and still gets a 422.
    settings = "[generation]\nallow-extra-parameters = false\n"
    settings += '[checks.positive_data_acceptance]\nexpected-statuses = ["2xx", "404", "422"]\n' + "".join(
        f'[[operations]]\ninclude-path-regex = "^/{name}/"\nexclude-method = "DELETE"\nparameters = {{ id = "{id}" }}\n'
        for name, id in ids.items()
    )
    (tmp_path / "schemathesis.toml").write_text(settings)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.base_url}/openapi.json", "--checks=all"]
    options = ["--seed=1", "--max-examples=30", "--no-color", "-H", f"Authorization: {api.headers['authorization']}"]
    done = subprocess.run(command + options, cwd=tmp_path, env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    assert not nameserver.queries and "WARNING" not in db.cluster.log()


def test_stored_headers_do_not_follow_a_url_to_another_host(db, api):
    db.configure(allow_http="on")
    endpoint = db.call("create_endpoint", "https://app.test/", owner=1, custom_headers='{"X-Key": "hidden"}').id
    assert patch(api, endpoint, url="https://app.test/v2").status_code == 200
    for url in ["https://mine.test/", "https://app.test:8443/", "http://app.test/"]:
        assert "not for another host" in details(patch(api, endpoint, url=url))
    assert patch(api, endpoint, url="https://mine.test/", custom_headers=None).status_code == 200


@pytest.mark.parametrize("option", ["client_certificate", "signer", "header_source"])
def test_a_token_cannot_take_the_operators_credentials_to_another_host(db, api, authority, option):
    pem = authority.issue_cert("a.test").private_key_and_cert_chain_pem.bytes().decode()
    value = pem if option == "client_certificate" else db.define("hook", "RETURN '{}'", gives="jsonb")
    endpoint = db.call("create_endpoint", "https://app.test/", owner=1, **{option: value}).id
    assert patch(api, endpoint, url="https://app.test/v2").status_code == 200
    assert "not for another host" in details(patch(api, endpoint, url="https://mine.test/"))


def test_null_resets_each_attribute(client):
    api = client(
        permit_filter=True, permit_rate_limit=True, permit_allowed_networks=True, permit_allow_private_network=True
    )
    given = {"name": "n", "subscribed_events": ["a"], "filter": "$.a", "rate_limit": 1}
    given |= {"allow_private_network": True, "allowed_networks": ["10.0.0.0/8"]}
    endpoint, plain = create(api, **given).json()["endpoint"]["id"], create(api).json()["endpoint"]
    assert "not permitted" in details(patch(client(), endpoint, allowed_networks=None))
    reset = patch(api, endpoint, **dict.fromkeys(given)).json()["endpoint"]
    assert [reset[name] for name in given] == [plain[name] for name in given]


def test_one_tokens_slow_requests_leave_connections_for_others(db, client, api, nameserver):
    nameserver.zone["app.test"] = SILENT
    db.configure(open_timeout="2s")
    with ThreadPoolExecutor(10) as pool:
        slow = [pool.submit(create, api) for _ in range(10)]
        wait_for(lambda: nameserver.queries)
        assert client(2).get("/endpoints").status_code == 200 and not any(each.done() for each in slow)
        nameserver.zone.clear()


def test_neither_hanging_up_nor_respelling_a_token_gets_it_more_connections(db, client, api):
    endpoint, other = create(api).json()["endpoint"]["id"], client(2)
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'angarium serve' AND state = 'active'"
    with db.another() as holder, holder.connection.transaction():
        holder.call("pause_endpoint", endpoint)
        for count in range(10):
            token = (api.headers["authorization"] + "\ufeff" * count).encode()
            with pytest.raises(httpx.ReadTimeout):
                api.post(f"/endpoints/{endpoint}/enable", headers={"authorization": token}, timeout=0.1)
        wait_for(lambda: db.value(waiting) >= 4)
        assert (other.get("/endpoints").status_code, db.value(waiting)) == (200, 4)


def test_only_a_ping_enables_what_a_token_with_create_unverified_makes_or_moves(db, client, receiver):
    api = client(create_unverified=True, permit_allow_private_network=True)
    receiver.script("/gone", 410)
    endpoint = create(api, url=receiver.url("/gone"), allow_private_network=True).json()["endpoint"]["id"]

    def post(action):
        return api.post(f"/endpoints/{endpoint}/{action}")

    def status():
        return api.get(f"/endpoints/{endpoint}").json()["endpoint"]["status"]

    assert "verify" not in api.get("/token").json()["token"]["actions"] + db.value(
        "SELECT actions FROM angarium.tokens"
    )
    assert post("verify").status_code == 403
    assert "answers a ping" in details(post("enable"))
    assert [post(action).json()["endpoint"]["status"] for action in ("pause", "enable")] == ["paused", "unverified"]
    post("ping")
    wait_for(lambda: status() == "gone")
    assert post("enable").json()["endpoint"]["status"] == "unverified"

    patch(api, endpoint, url=receiver.url("/first"))
    post("ping")
    wait_for(lambda: status() == "enabled")
    assert [post(action).json()["endpoint"]["status"] for action in ("pause", "enable")] == ["paused", "enabled"]
    assert patch(api, endpoint, name="same", url=receiver.url("/first")).json()["endpoint"]["status"] == "enabled"
    assert patch(api, endpoint, url=receiver.url("/second")).json()["endpoint"]["status"] == "unverified"

    db.call("verify_endpoint", endpoint)
    db.call("pause_endpoint", endpoint)
    assert patch(api, endpoint, url=receiver.url("/third")).json()["endpoint"]["status"] == "paused"
    assert post("enable").json()["endpoint"]["status"] == "unverified"


def test_an_answer_from_the_old_url_does_not_verify_the_new_one(db, client, receiver):
    api = client(create_unverified=True, permit_allow_private_network=True)
    receiver.script("/mine", Reply(held=True))
    endpoint = create(api, url=receiver.url("/mine"), allow_private_network=True).json()["endpoint"]["id"]
    api.post(f"/endpoints/{endpoint}/ping")
    receiver.wait()
    patch(api, endpoint, url=receiver.url("/theirs"))
    receiver.release()
    db.wait_for_states(succeeded=1)
    assert db.value("SELECT status FROM angarium.endpoints") == "unverified"


def test_a_token_that_is_given_verify_by_name_keeps_it(client):
    api = client(create_unverified=True, actions='{" Verify": true}')
    endpoint = create(api).json()["endpoint"]["id"]
    assert api.post(f"/endpoints/{endpoint}/verify").json()["endpoint"]["status"] == "enabled"
