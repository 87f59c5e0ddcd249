"""The portal's flows, in headless Chromium. SCREENSHOTS=folder saves a picture of each screen."""

import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from standardwebhooks import Webhook

from .harness.receiver import Reply

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # No name resolves, so the browser cannot leave loopback.
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture
def portal(db, server, browser):
    """Opens the portal with a new token. No request may show the token in its URL, and no script may fail."""
    context, urls, errors = browser.new_context(viewport={"width": 1200, "height": 800}, locale="en-GB"), [], []

    def open_portal(**policy):
        page = context.new_page()
        page.on("request", lambda request: urls.append(request.url + request.headers.get("referer", "")))
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.goto(f"{server}/portal#token={db.call('create_token', 42, name='Acme Ltd', **policy)[0]}")
        return page

    expect.set_options(timeout=15_000)
    yield open_portal
    context.close()
    assert not errors and all(url.startswith(server) and "whtk_" not in url.split("#")[0] for url in urls)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).last.click()


def check_screen(page, name):
    """A screen fits a desktop and a phone, in both themes."""
    expect(page.locator("main")).not_to_have_attribute("aria-busy", "true")
    for width, theme in [(375, "dark"), (1200, "light")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=theme)
        assert page.locator("html").evaluate("html => html.scrollWidth") <= width
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{theme}.png", full_page=True)


def test_add_test_edit_rotate_pause_and_delete_an_endpoint(db, portal, receiver):
    for name, description in [("invoice.paid", "An invoice was paid."), ("user.created", MARKUP)]:
        db.call("define_event", name, description)
    page = portal(permit_allow_private_network=True, permit_filter=True)
    expect(page.get_by_text("No endpoints yet")).to_be_visible()
    assert "whtk_" not in page.url
    check_screen(page, "empty")

    press(page, "Add endpoint")
    page.get_by_label("URL").fill(f" {receiver.url()} ")
    page.get_by_label("Only the events I choose").check()
    page.get_by_label("invoice.paid").check()
    page.get_by_label("Other names or patterns").fill("order.*, ")
    press(page, "Add endpoint")
    expect(page.get_by_role("alert")).to_contain_text("tick “Allow a private address”")
    check_screen(page, "form")
    page.get_by_label("Allow a private address").check()
    page.get_by_label("Custom headers").fill("X-Key: a:b\n")
    press(page, "Add endpoint")
    secret = page.locator("#secret").inner_text()
    check_screen(page, "secret")
    press(page, "Done")
    expect(page.get_by_text("No deliveries yet")).to_be_visible()
    assert secret not in page.content()
    check_screen(page, "new-endpoint")

    press(page, "Send a test")
    expect(page.get_by_text("HTTP 200")).to_be_visible()
    request = receiver.requests[0]
    assert Webhook(secret).verify(request.body, request.headers) and request.headers["x-key"] == "a:b"
    page.go_back()

    press(page, "Edit")
    expect(page.get_by_label("invoice.paid")).to_be_checked()
    page.get_by_label("Name", exact=True).fill(MARKUP)
    press(page, "Save changes")
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    assert db.value("SELECT subscribed_events FROM angarium.endpoints") == ["invoice.paid", "order.*"]

    press(page, "Rotate secret")
    press(page, "Rotate")
    assert (
        secret
        != page.locator("#secret").inner_text()
        == db.value("SELECT angarium.signing_secret(id) FROM angarium.endpoints")
    )
    press(page, "Done")
    press(page, "Pause")
    expect(page.get_by_text("This endpoint is paused")).to_be_visible()
    page.reload()
    press(page, "Delete")
    check_screen(page, "delete")
    press(page, "Delete")
    expect(page.get_by_text("No endpoints yet")).to_be_visible()


def test_browse_redeliver_and_replay(db, portal, receiver):
    db.call("create_endpoint", "https://staging.acme.test/hooks", owner=42, name="Staging", status="paused")
    endpoint = db.endpoint(receiver.url("/hooks"), "{invoice.*, user.created, order.*}", owner=42, name="Production")
    db.call("update_endpoint", endpoint.id, retry_schedule="")
    receiver.script("/hooks", *([200] * 18 + [500]) * 20, Reply(500, MARKUP.encode()), 200)
    db.dispatch_many(380, "invoice.paid", 42)
    db.wait_for_states(succeeded=360, exhausted=20)
    # A day of history, for the chart.
    db.run("UPDATE angarium_internal.attempts SET created_at = now() - interval '24h' * random() ^ 1.3")
    db.dispatch("user.created", f'{{"z":12345678901234567890.10,"bio":{json.dumps(MARKUP)},"tags":[]}}', owner=42)
    db.wait_for_states(succeeded=360, exhausted=21)

    page = portal()
    expect(page.get_by_text("Failing")).to_be_visible()
    check_screen(page, "endpoints")
    page.get_by_text("Production").click()
    expect(page.get_by_role("img", name="failed attempts")).to_be_visible()
    check_screen(page, "endpoint")
    page.get_by_label("Period of the chart").select_option("month")
    expect(page.get_by_role("img", name="360 delivered and 21 failed attempts")).to_be_visible()

    page.get_by_label("State").select_option("Failed")
    expect(page.locator(".row .badge")).to_have_text(["Failed"] * 10)
    for _ in range(2):
        first = page.locator(".row").first.get_attribute("id")
        press(page, "Older")
        expect(page.locator(".row").first).not_to_have_id(first)
    expect(page.locator(".row")).to_have_count(1)
    page.get_by_label("Event name").fill("user.created")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="user.created").click()
    assert page.get_by_label("Payload").inner_text().splitlines() == [
        "{",
        '  "z": 12345678901234567890.10,',
        f'  "bio": "{MARKUP}",',
        '  "tags": []',
        "}",
    ]
    expect(page.get_by_label("Response body")).to_have_text(MARKUP)
    press(page, "Redeliver")
    expect(page.get_by_text("HTTP 200")).to_be_visible()
    check_screen(page, "delivery")

    press(page, "Production")
    press(page, "Replay…")
    check_screen(page, "replay")
    press(page, "Replay")
    expect(page.get_by_role("status")).to_have_text("20 events queued.")
    db.wait_for_states(succeeded=381)


def test_a_retrying_endpoint_and_what_waits_behind_it_are_explained(db, portal, receiver):
    receiver.script("/", 500, 200)
    db.endpoint(receiver.url(), owner=42, name="Production", retry_schedule="1h")
    for name in ("first", "second"):
        db.dispatch(name, owner=42, ordering_key="k")
    db.attempts(1)
    page = portal()
    expect(page.get_by_text("Failing")).to_be_visible()
    page.get_by_text("Production").click()
    page.get_by_role("link", name="second").click()
    expect(page.get_by_text("After an earlier delivery")).to_be_visible()
    page.go_back()
    press(page, "Replay…")
    press(page, "Replay")
    expect(page.get_by_role("img", name="2 delivered and 1 failed attempts")).to_be_visible()


def test_an_endpoint_can_be_added_by_keyboard_alone(db, portal):
    page = portal()
    expect(page.get_by_text("No endpoints yet")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_label("URL")).to_be_visible()
    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("https://app.test/\n")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("heading", level=1)).to_contain_text("app.test")


def test_the_portal_shows_only_what_the_token_allows_and_says_what_went_wrong(db, portal, server):
    mine, theirs = (db.call("create_endpoint", "https://app.test/", owner=owner).id for owner in (42, 43))
    page = portal(actions='{"create": false, "update": false, "destroy": false}')
    page.get_by_role("link", name="app.test").click()
    expect(page.get_by_text("No deliveries yet")).to_be_visible()
    expect(page.locator(".button")).to_have_count(0)

    page.goto(f"{server}/portal#/endpoints/{theirs}")
    expect(page.get_by_role("alert")).to_contain_text("Not found")
    page.context.set_offline(True)
    press(page, "Back to endpoints")
    expect(page.get_by_role("alert")).to_contain_text("could not be reached")
    check_screen(page, "offline")
    page.context.set_offline(False)
    press(page, "Try again")
    expect(page.get_by_role("link", name="app.test")).to_be_visible()
    db.run("SELECT angarium.revoke_token(id) FROM angarium.tokens")
    page.goto(f"{server}/portal#/endpoints/{mine}")
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended")
    check_screen(page, "expired")


def test_the_portal_can_be_embedded(db, portal, server, receiver):
    frame = f'<iframe src="{server}/portal?theme=dark#token={db.call("create_token", 42)[0]}"></iframe>'
    receiver.script("/", Reply(body=frame.encode(), headers={"content-type": "text/html"}))
    page = portal().context.new_page()
    page.goto(receiver.url())
    expect(page.frame_locator("iframe").get_by_text("No endpoints yet")).to_be_visible()
    expect(page.frame_locator("iframe").locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")


def test_each_frame_and_history_entry_keeps_its_own_account(db, portal, server, receiver):
    links = {}
    for name in "AB":
        db.endpoint(receiver.url(), owner=name, name=f"Endpoint of {name}")
        links[name] = f"{server}/portal#token={db.call('create_token', name, name=f'Account {name}')[0]}"
    page = portal()
    for names in ("A", "B", "AB"):
        frames = "".join(
            f'<iframe id="{name}" src="{links[name]}" width="900" height="500"></iframe>' for name in names
        )
        page.route(
            f"{server}/host/{names}",
            lambda route, _, frames=frames: route.fulfill(body=frames, content_type="text/html"),
        )

    def shows(view, name):
        expect(view.locator("#account")).to_have_text(f"Account {name}")
        expect(view.get_by_text(f"Endpoint of {name}").first).to_be_visible()

    for name in "AB":
        page.goto(f"{server}/host/{name}")
        shows(page.frame_locator(f"#{name}"), name)
    page.go_back()
    shows(page.frame_locator("#A"), "A")

    page.goto(f"{server}/host/AB")
    for name in "AB":
        shows(page.frame_locator(f"#{name}"), name)
    for name in "AB":
        page.frame_locator(f"#{name}").get_by_text(f"Endpoint of {name}").click()
        expect(page.frame_locator(f"#{name}").get_by_role("button", name="Pause")).to_be_visible()
    for frame in page.main_frame.child_frames:
        with frame.expect_navigation():
            frame.evaluate("location.reload()")
    for name in "AB":
        shows(page.frame_locator(f"#{name}"), name)

    for name in "AB":
        page.goto(links[name])
        shows(page, name)
    page.go_back()
    shows(page, "A")
    page.reload()
    shows(page, "A")
    page.goto(f"{server}/host/A")
    page.goto(f"{server}/portal")
    expect(page.get_by_text("Your session has ended")).to_be_visible()
