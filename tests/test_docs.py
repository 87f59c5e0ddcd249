"""The manual's examples run, and it leaves out no function or setting."""

import re
import subprocess
import sys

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
    sent = {request.json["event"]: request.json["data"] for request in receiver.wait(2)}
    assert sent == {"invoice.created": {"new": {"id": 1, "total": 99.5}}, "invoice.paid": {"id": 1}}


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if examples(page)], ids=lambda page: page.stem)
def test_each_example_runs(db, receiver, page):
    endpoint = db.endpoint(receiver.url(), owner=42).id
    run_in_psql(db, "".join(examples(page)), endpoint=endpoint, delivery=db.call("ping", endpoint)[0])
    assert "ERROR" not in db.cluster.log()


def test_every_public_name_is_in_the_reference(db):
    reference = (ROOT / "docs/reference.md").read_text()
    names = db.run("""SELECT proname FROM pg_proc WHERE pronamespace = 'angarium'::regnamespace
                      UNION SELECT relname FROM pg_class WHERE relnamespace = 'angarium'::regnamespace""")
    assert [name for (name,) in names if f"[`{name}`]" not in reference] == []
    rows = dict(re.findall(r"^\| \[`(\w+)`\].*? \|(.*)\|$", reference, re.MULTILINE))
    arguments = db.run("""SELECT proname, name FROM pg_proc, unnest(proargnames, proargmodes) AS argument (name, mode)
                          WHERE pronamespace = 'angarium'::regnamespace AND coalesce(mode, 'i') = 'i'""")
    assert [(function, name) for function, name in arguments if name not in rows[function]] == []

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


def test_each_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / (path or page.name)).read_text(errors="replace")
            headings = {
                re.sub(r"[^\w-]", "", line.lower().replace(" ", "-")) for line in re.findall(r"\n#+ (.*)", target)
            }
            assert not anchor or anchor in headings, (page.name, path, anchor)


@pytest.mark.parametrize("command", [(sys.executable, "pay_invoice.py"), ("node", "pay_invoice.mjs")], ids=["py", "js"])
def test_an_application_dispatches_within_its_transaction(db, receiver, command):
    run_in_psql(db, examples(ROOT / "docs/getting-started.md")[0])
    db.endpoint(receiver.url(), "{invoice.paid}", owner=42)
    db.run("INSERT INTO invoices VALUES (1, 42), (2, 42)")
    db.define("refuse", "RAISE 'no'", "", "trigger")
    db.run("""CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON invoices INITIALLY DEFERRED
              FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION refuse()""")
    url = f"postgresql://app@localhost/{db.name}?host={db.cluster.home}"
    runs = [subprocess.run([*command, url, invoice], cwd=ROOT / "examples", capture_output=True) for invoice in "112"]
    assert [run.returncode for run in runs] == [0, 0, 1], runs
    db.wait_for_states(succeeded=1)
    assert receiver.requests[0].json["data"] == {"id": 1}
