"""One ordering key under every mix of retry, replay, redeliver, cancel, pause and crash, against a simple model."""

import asyncio
import contextlib
import json
import random
from dataclasses import dataclass

import pytest

from .harness.receiver import Receiver, Reply
from .harness.waiting import wait_for

ATTEMPTS = 2


class Gate(Receiver):
    """Answers each request when it is told to, and how."""

    async def answer(self, request):
        self.status = asyncio.get_running_loop().create_future()
        self.requests.append(request)
        return Reply(await self.status)

    def reply(self, status):
        self._loop.call_soon_threadsafe(self.status.set_result, status)


@dataclass
class Event:
    id: object
    # One of missed, due, waiting (for a retry) and sending, or a final state.
    state: str
    tries: int = 0
    has_succeeded: bool = False
    # What was asked for while it was being sent: cancel or redeliver.
    wish: str | None = None

    def end(self, state):
        self.state = "succeeded" if self.has_succeeded else state

    def restart(self):
        self.state, self.tries = "due", 0


class Line:
    """The earliest delivery that has not ended is the only one that may go, once none is under way."""

    def __init__(self, db, gate):
        self.db, self.gate, self.events, self.sent, self.is_paused = db, gate, [], [], False
        self.endpoint = db.endpoint(gate.url(), retry_schedule="1h", http_timeout="1h").id

    def having(self, *states):
        return [event for event in self.events if event.state in states]

    def delivery(self, event):
        return self.db.delivery_of(event.id).id

    def dispatch(self, _):
        made = self.db.dispatch(payload=json.dumps(len(self.events)), ordering_key="k")
        self.events.append(Event(made, "missed" if self.is_paused else "due"))

    def answer(self, chance):
        for event in self.having("sending"):
            status = chance.choice([200, 500, 500])
            self.gate.reply(status)
            event.tries += 1
            event.has_succeeded |= status == 200
            if event.wish == "redeliver":
                event.restart()
            elif status == 200 or event.wish == "cancel":
                event.end("canceled")
            elif event.tries == ATTEMPTS:
                event.end("exhausted")
            else:
                event.state = "waiting"

    def let_an_hour_pass(self, _):
        self.db.run("""UPDATE angarium_internal.queue SET due_at = now(), queued_by = DEFAULT
                       WHERE due_at > now() AND due_at < 'infinity'; SELECT angarium_internal.wake_worker('deliver')""")
        for event in self.having("waiting"):
            event.state = "due"

    def replay(self, _):
        self.db.call("replay", self.endpoint, "-infinity")
        for event in self.having("waiting"):
            event.state = "due"
        for event in self.having("missed", "exhausted"):
            event.restart()

    def redeliver(self, chance):
        if known := [event for event in self.events if event.state != "missed"]:
            event = chance.choice(known[-6:])
            self.db.call("redeliver", self.delivery(event))
            event.wish = "redeliver"
            if event.state != "sending":
                event.restart()

    def cancel(self, chance):
        if queued := self.having("due", "waiting", "sending"):
            event = chance.choice(queued)
            self.db.call("cancel", self.delivery(event))
            event.wish = "cancel"
            if event.state != "sending":
                event.end("canceled")

    def pause_or_enable(self, _):
        self.db.call("enable_endpoint" if self.is_paused else "pause_endpoint", self.endpoint)
        self.is_paused = not self.is_paused

    def crash(self, _):
        self.db.run("SELECT pg_terminate_backend(%s, 5000)", self.db.worker_pid())
        for event in self.having("sending"):
            event.state = "due"
            if event.wish == "redeliver":
                event.restart()
            elif event.wish == "cancel":
                event.end("canceled")

    def settle(self):
        first = next(iter(self.having("due", "waiting")), None)
        if first and first.state == "due" and not self.having("sending") and not self.is_paused:
            first.state, first.wish = "sending", None
            self.sent.append(self.events.index(first))
        wait_for(lambda: len(self.gate.requests) >= len(self.sent))
        assert [request.json["data"] for request in self.gate.requests] == self.sent

        query = """SELECT event_id, CASE WHEN claimed_by IS NOT NULL THEN 'sending' WHEN canceled THEN 'ending'
                       WHEN due_at > now() AND due_at < 'infinity' THEN 'waiting' ELSE 'due' END
                   FROM angarium_internal.queue UNION ALL SELECT event_id, state FROM angarium_internal.finished"""
        expected = {event.id: event.state for event in self.events if event.state != "missed"}
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: dict(self.db.run(query)) == expected)
        assert dict(self.db.run(query)) == expected


@pytest.mark.parametrize("seed", range(6))
def test_requests_and_states_follow_the_model(db, seed):
    chance = random.Random(seed)
    with Gate() as gate:
        line = Line(db, gate)
        weights = {line.answer: 30, line.dispatch: 10, line.let_an_hour_pass: 8, line.replay: 6, line.redeliver: 6}
        weights |= {line.cancel: 4, line.pause_or_enable: 3, line.crash: 1}
        for step in chance.choices(list(weights), list(weights.values()), k=250):
            step(chance)
            print(
                step.__name__, [(i, e.state, e.tries, e.wish) for i, e in enumerate(line.events)][-14:], line.is_paused
            )  # DBG
            line.settle()
        assert len(line.sent) > 15


def test_a_replay_goes_ahead_of_a_retry_and_of_what_is_parked(db, receiver):
    receiver.script("/", 500, 500, 200)
    endpoint = db.endpoint(receiver.url(), retry_schedule="")
    db.dispatch(payload="1", ordering_key="k")
    db.wait_for_states(exhausted=1)
    db.call("update_endpoint", endpoint.id, retry_schedule="1h")
    for n in "23":
        db.dispatch(payload=n, ordering_key="k")
    db.attempts(at_least=2)
    db.call("replay", endpoint.id, "-infinity")
    db.wait_for_states(succeeded=3)
    assert [request.json["data"] for request in receiver.requests[2:]] == [1, 2, 3]


@pytest.mark.parametrize("fate", ["gone", "deleted"])
def test_a_success_outlasts_a_redelivery_that_does_not_succeed(db, receiver, fate):
    receiver.script("/", 200, 410)
    endpoint = db.endpoint(receiver.url())
    delivery = db.delivery_of(db.dispatch()).id
    db.wait_for_states(succeeded=1)
    for attempts in (2, 3) if fate == "gone" else (2,):
        with db.connection.transaction():
            db.call("redeliver", delivery)
            if fate == "deleted":
                db.call("delete_endpoint", endpoint.id)
                assert db.states() == {"succeeded": 1}
        db.attempts(at_least=attempts)
        assert db.states() == {"succeeded": 1}
    if fate == "gone":
        db.call("enable_endpoint", endpoint.id)
        assert (db.outcomes(), db.call("replay", endpoint.id, "-infinity")[0]) == (["delivered", "gone", "canceled"], 0)
