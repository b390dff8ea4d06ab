"""Drive an ordinary Firefox over WebDriver BiDi, with the part of Playwright's `Page` that the tests use.

Playwright itself needs its own build of Firefox, or commands that Firefox ESR lacks. Selectors here are plain CSS.
"""

import base64
import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.client import connect

PATIENCE = 60
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
KEYS = {
    "Backspace": "\ue003",
    "Tab": "\ue004",
    "Enter": "\ue006",
    "Escape": "\ue00c",
    "Space": " ",
    "End": "\ue010",
    "Home": "\ue011",
    "ArrowLeft": "\ue012",
    "ArrowUp": "\ue013",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
}


def eventually(attempt):
    """The first true value that `attempt` gives. It may fail while a page is loading."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            if found := attempt():
                return found
        except (RuntimeError, OSError, ValueError):
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "Firefox did not get there in time"
        time.sleep(0.05)


@contextmanager
def launch(path, profile):
    (profile / "user.js").write_text("".join(f"user_pref({k!r}, {json.dumps(v)});\n" for k, v in OFFLINE.items()))
    command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = eventually(lambda: json.loads((profile / "WebDriverBiDiServer.json").read_text())["ws_port"])
            with connect(f"ws://127.0.0.1:{port}/session", max_size=None, proxy=None, ping_interval=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


class Firefox:
    def __init__(self, socket):
        self._socket, self._sent, self.errors = socket, 0, []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])

    def send(self, method, **params):
        self._sent += 1
        self._socket.send(json.dumps({"id": self._sent, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE))).get("id") != self._sent:
            if message.get("method") == "log.entryAdded" and message["params"]["type"] == "javascript":
                self.errors += [message["params"]["text"]] * (message["params"]["level"] == "error")
        if message["type"] == "error":
            raise RuntimeError(f"{method}: {message['message']}")
        return message["result"]

    def new_page(self):
        return Page(self, self.send("browsingContext.create", type="tab")["context"])


class Keyboard:
    def __init__(self, page):
        self._page = page

    def down(self, key):
        self._act([("keyDown", key)])

    def up(self, key):
        self._act([("keyUp", key)])

    def press(self, key):
        self.type([key])

    def type(self, keys):
        self._act([(kind, key) for key in keys for kind in ("keyDown", "keyUp")])

    def _act(self, steps):
        actions = [{"type": kind, "value": KEYS.get(key, key)} for kind, key in steps]
        self._page.send("input.performActions", actions=[{"type": "key", "id": "keys", "actions": actions}])


class Page:
    def __init__(self, browser, context):
        self._browser, self._context, self.keyboard = browser, context, Keyboard(self)
        self.set_viewport_size({"width": 1280, "height": 720})

    def send(self, method, **params):
        return self._browser.send(method, context=self._context, **params)

    def evaluate(self, expression):
        wrapped = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        target = {"context": self._context}
        found = self._browser.send("script.evaluate", expression=wrapped, target=target, awaitPromise=True)
        if found["type"] == "exception":
            raise RuntimeError(found["exceptionDetails"]["text"])
        return json.loads(found["result"]["value"])

    def wait_for_function(self, expression):
        eventually(lambda: self.evaluate(f"Boolean({expression})"))

    def wait_for_selector(self, selector):
        self.wait_for_function(f"document.querySelector({json.dumps(selector)})?.checkVisibility()")

    def _with(self, selector, body):
        self.wait_for_function(f"document.querySelector({json.dumps(selector)})")
        return self.evaluate(f"((node) => {body})(document.querySelector({json.dumps(selector)}))")

    def goto(self, url):
        self.send("browsingContext.navigate", url=url, wait="complete")

    def reload(self):
        self.send("browsingContext.reload", wait="complete")

    def go_back(self):
        left = self.url
        self.send("browsingContext.traverseHistory", delta=-1)
        self.wait_for_function(f"location.href !== {json.dumps(left)} && document.readyState === 'complete'")

    @property
    def url(self):
        return self.evaluate("location.href")

    def set_viewport_size(self, size):
        self.send("browsingContext.setViewport", viewport=size)

    def bring_to_front(self):
        self.send("browsingContext.activate")

    def inner_text(self, selector):
        return self._with(selector, "node.innerText")

    def input_value(self, selector):
        return self._with(selector, "node.value")

    def focus(self, selector):
        self._with(selector, "node.focus()")

    def select_option(self, selector, value):
        events = "for (const name of ['input', 'change']) node.dispatchEvent(new Event(name, {bubbles: true}))"
        self._with(selector, f"{{ node.value = {json.dumps(value)}; {events} }}")

    def click(self, selector):
        self.wait_for_selector(selector)
        box = self._with(selector, "(node.scrollIntoView({block: 'nearest'}), node.getBoundingClientRect())")
        move = {"type": "pointerMove", "x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 2)}
        actions = [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        self.send("input.performActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])

    def screenshot(self, path, full_page=False):
        shot = self.send("browsingContext.captureScreenshot", origin="document" if full_page else "viewport")
        Path(path).write_bytes(base64.b64decode(shot["data"]))

    def close(self):
        self.send("browsingContext.close")
