"""Measurements through angarium serve."""

import hmac
import re
import statistics
import subprocess
import time
from contextlib import AbstractContextManager
from http.client import HTTPConnection

from tests.harness.programs import angarium, running
from tests.harness.waiting import wait_for

from .senders import DATABASE, Angarium
from .workloads import payload

SECONDS = 5

SCRIPT = """
count = 0
function request()
    count = count + 1
    local headers = {{["Content-Type"] = "application/json", ["X-GitHub-Event"] = "push",
                     ["X-GitHub-Delivery"] = tostring(count), ["X-Hub-Signature-256"] = "sha256={signature}"}}
    return wrk.format("POST", nil, headers, '{body}')
end
"""


def serving(sender: Angarium) -> AbstractContextManager[tuple[subprocess.Popen[bytes], str]]:
    return angarium("serve", "--listen", "127.0.0.1:0", DATABASE_URL=sender.cluster.url(DATABASE))


def receive_rate(sender: Angarium, handler_mode: str | None = None) -> float:
    """Messages a second that are verified, stored and acknowledged; and handled, if there is a handler."""
    sender.value("SELECT angarium.create_source('github', 'github', 'secret')")
    if handler_mode:
        sender.connection.execute(f"""
            CREATE TABLE pushes (event jsonb);
            CREATE FUNCTION keep(event jsonb) RETURNS void LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO pushes VALUES (event); END';
            SELECT angarium.route('github', 'push', 'keep', '{handler_mode}')""")
    body, script = payload().strip("'"), sender.cluster.home / "inbound.lua"
    script.write_text(SCRIPT.format(body=body, signature=hmac.new(b"secret", body.encode(), "sha256").hexdigest()))
    sender.connection.execute("CHECKPOINT")
    with serving(sender) as (_, origin):
        started = time.perf_counter()
        with running(
            "wrk", "-t1", "-c32", f"-d{SECONDS}", "-s", script, f"{origin}/in/github", stdout=subprocess.PIPE
        ) as wrk:
            report = wrk.communicate()[0].decode()
    answered = int(re.findall(r"(\d+) requests in", report)[0])
    if "Non-2xx" in report or sender.value("SELECT count(*) FROM angarium.inbox") < answered:
        raise RuntimeError(f"not every request was stored:\n{report}")
    wait_for(lambda: not sender.value("SELECT count(*) FROM angarium_internal.inbox_queue"), timeout=600, interval=0.1)
    return answered / (time.perf_counter() - started)


def page_time(sender: Angarium) -> float:
    """Milliseconds for the requests of the portal's main screens."""
    token = sender.value("SELECT angarium.create_token(1)")
    endpoint = sender.value("SELECT id FROM angarium.endpoints WHERE owner = '1'")
    delivery = sender.value(f"SELECT id FROM angarium.deliveries WHERE endpoint_id = '{endpoint}' LIMIT 1")
    paths = ["/endpoints", f"/deliveries/{delivery}", f"/deliveries/{delivery}/attempts"]
    paths += [f"/endpoints/{endpoint}/{page}" for page in ("deliveries", "deliveries?cursor=first", "activity")]
    with serving(sender) as (_, origin):
        connection, spans = HTTPConnection(origin.removeprefix("http://")), []
        for _ in range(30):
            started = time.perf_counter()
            for path in paths:
                connection.request("GET", path, headers={"Authorization": token})
                response = connection.getresponse()
                if not response.read() or response.status != 200:
                    raise RuntimeError(f"{path} answered {response.status}")
            spans.append(time.perf_counter() - started)
    return statistics.median(spans) * 1000
