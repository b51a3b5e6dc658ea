"""Drives headless Chromium through its debugging pipe."""
import base64
import json
import os
import subprocess
import tempfile


class Browser:
    def __init__(self):
        self.home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", "chromium",
             "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
             "--disable-background-networking", "--disable-component-update", "--disable-sync",
             "--window-size=1280,800", "--remote-debugging-pipe",
             f"--user-data-dir={self.home.name}", *["--no-sandbox"] * (os.geteuid() == 0)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.unread = b""
        self.events = []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network":
            self.call(domain + ".enable")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self.home.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1()
            assert more, "Chromium has quit"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        method = message.get("method")
        assert method not in ("Runtime.exceptionThrown", "Page.javascriptDialogOpening"), message
        if method == "Network.requestWillBeSent":
            assert message["params"]["request"]["url"].startswith(("file:", "data:")), message
        self.events.append(method)
        return message

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (reply := self.receive()):
            pass
        assert "result" in reply, reply
        return reply["result"]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url="file://" + os.path.abspath(path))
        while "Page.loadEventFired" not in self.events:
            self.receive()

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def text(self, element):
        return self.value(f"document.getElementById('{element}').textContent")

    def mouse(self, kind, element, across, down):
        """At a share of the element's width, and so many pixels below its top."""
        box = self.value(f"document.getElementById('{element}').getBoundingClientRect().toJSON()")
        self.call("Input.dispatchMouseEvent", type="mouse" + kind, button="left", clickCount=1,
                  x=box["x"] + across * box["width"], y=box["y"] + down)

    def click(self, element, across=0.5, down=8):
        for kind in "Moved", "Pressed", "Released":
            self.mouse(kind, element, across, down)

    def press(self, *keys):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key,
                      text=key if len(key) == 1 else "")

    def screenshot(self, path):
        with open(path, "wb") as picture:
            picture.write(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
