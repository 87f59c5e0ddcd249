"""Code that would read freed memory does not compile. `make lint` runs this."""

import json
import subprocess

from .harness.cluster import ROOT


def test_the_borrow_checker_refuses_each_misuse():
    lines = (ROOT / "src/pg/misuse.rs").read_text().splitlines()
    command = ["scripts/cargo", "rustc", "--lib", "--profile=check", "--message-format=json", "--", "--cfg=misuse"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    messages = [json.loads(line).get("message") for line in output.splitlines()]
    errors = [message for message in messages if message and message["level"] == "error" and message["spans"]]
    assert all(any(word in error["message"] for word in ("lifetime", "borrowed data")) for error in errors), errors

    def function_at(line):
        return next(text for text in reversed(lines[:line]) if text.startswith("fn "))

    refused = {function_at(error["spans"][0]["line_start"]) for error in errors}
    assert refused == {text for text in lines if text.startswith("fn ")}
