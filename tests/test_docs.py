"""The manual's examples run, and it leaves out no function or setting."""

import re

import pytest

from .harness.cluster import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```sql\n(.*?)```", page.read_text(), re.DOTALL)


def run_in_psql(db, script, **variables):
    file = db.cluster.home / "example.sql"
    file.write_text(script)
    file.chmod(0o644)
    options = [f"--set={name}='{value}'" for name, value in variables.items()]
    db.cluster.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", *options, "--file", file, db.name)


def test_the_readme_delivers_a_webhook(db, receiver):
    db.run("DROP EXTENSION angarium")
    run_in_psql(db, examples(PAGES[0])[0].replace(":8080", f":{receiver.port}"))
    assert receiver.wait()[0].json["data"] == {"id": 1, "account_id": 42, "total": 99.5}


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if examples(page)], ids=lambda page: page.stem)
def test_each_example_runs(db, receiver, page):
    endpoint = db.endpoint(receiver.url(), owner=42).id
    run_in_psql(db, "".join(examples(page)), endpoint=endpoint, delivery=db.call("ping", endpoint)[0])
    assert "ERROR" not in db.cluster.log()


def test_every_public_name_is_in_the_manual(db):
    manual = "".join(page.read_text() for page in PAGES)
    names = db.run("""SELECT proname FROM pg_proc WHERE pronamespace = 'angarium'::regnamespace
                      UNION SELECT relname FROM pg_class WHERE relnamespace = 'angarium'::regnamespace""")
    assert [name for (name,) in names if not re.search(rf"(`|angarium\.){name}\b", manual)] == []

    settings = db.run("SELECT substr(name, 10) FROM pg_settings WHERE name LIKE 'angarium.%'")
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(name for (name,) in settings)


def test_each_vendors_recipe_handles_a_request(db):
    run_in_psql(db, "".join(examples(ROOT / "docs/vendors.md")))
    form = {"content-type": "application/x-www-form-urlencoded"}
    requests = {
        ("stripe", "invoice.paid"): ({"type": "invoice.paid"}, {}),
        ("github", "push"): ({}, {"X-GitHub-Event": "push"}),
        ("slack", "app_mention"): ({"event": {"type": "app_mention"}}, {}),
        ("shopify", "orders/create"): ({}, {"X-Shopify-Topic": "orders/create"}),
        ("twilio", "sent"): ("MessageStatus=sent", form),
        ("svix", "user.created"): ({"type": "user.created"}, {}),
    }
    assert {db.receive_signed(source, *request).status for (source, _), request in requests.items()} == {200}
    assert db.receive_signed("slack", "command=/ping", form).body == "pong"
    db.wait_for_inbox(*["handled"] * 7)
    assert set(db.run("SELECT source, key FROM vendor_events")) == set(requests)
