"""Headless Chromium, driven through its debugging pipe, which needs no socket and no further package."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

_PATIENCE = 300  # seconds, after which a browser that hangs is ended
_ON_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null'  # Chromium reads descriptor 3 and writes 4
_STATE = """({
    text: document.body.innerText,
    scripts: document.scripts.length,
    images: [...document.images].map(image => image.naturalWidth),
})"""


@dataclass
class Visit:
    text: str
    scripts: int
    images: list[int]  # their widths; 0 for one that did not load
    requests: list[str]  # for anything but the page itself and what it holds inline
    errors: list[str]


@contextmanager
def chromium(program, profile):
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe", f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium refuses to run as root with its sandbox
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["sh", "-c", _ON_PIPES, "sh", program, *flags], **pipes) as process:
        timer = threading.Timer(_PATIENCE, process.kill)
        timer.start()
        try:
            yield Browser(process)
        finally:
            timer.cancel()
            process.terminate()


class Browser:
    def __init__(self, process):
        self.process, self.numbers, self.unread, self.events = process, count(1), b"", []

    def visit(self, path):
        target = self._ask("Target.createTarget", url="about:blank")["targetId"]
        session = self._ask("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Network", "Log", "Runtime", "Page"):
            self._ask(f"{domain}.enable", session)
        self._ask("Page.setLifecycleEventsEnabled", session, enabled=True)
        self.events = []
        loader = self._ask("Page.navigate", session, url=path.as_uri())["loaderId"]
        while not any(
            event["name"] == "load" and event["loaderId"] == loader for event in self._seen("Page.lifecycleEvent")
        ):
            self._receive()
        state = self._ask("Runtime.evaluate", session, expression=_STATE, returnByValue=True)["result"]["value"]
        self._ask("Target.closeTarget", targetId=target)
        urls = [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]
        errors = [
            event["entry"]["text"] for event in self._seen("Log.entryAdded") if event["entry"]["level"] == "error"
        ]
        errors += map(str, self._seen("Runtime.exceptionThrown") + self._seen("Runtime.consoleAPICalled"))
        requests = [url for url in urls if url != path.as_uri() and not url.startswith("data:")]
        return Visit(**state, requests=requests, errors=errors)

    def _seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _ask(self, method, session=None, **params):
        question = {"id": next(self.numbers), "method": method, "params": params}
        self.process.stdin.write(json.dumps(question | ({"sessionId": session} if session else {})).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self._receive()).get("id") != question["id"]:
            pass
        return message["result"]

    def _receive(self):
        while b"\0" not in self.unread:
            data = self.process.stdout.read1(1 << 20)
            assert data, "Chromium has stopped"
            self.unread += data
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]
