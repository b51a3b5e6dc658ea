"""Drives headless Chromium through its debugging pipe, and Firefox through Marionette."""
import base64
import json
import os
import pathlib
import socket
import subprocess
import tempfile
import time

NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


class Browser:
    """What the two have in common."""

    def __init__(self):
        self.home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.quit()
        self.process.wait()
        self.home.cleanup()

    def quit(self):
        self.process.terminate()

    def open(self, address):
        """A file's path may be followed by a fragment."""
        self.navigate("about:blank")
        self.navigate(address if "://" in address else "file://" + os.path.abspath(address))

    def settle(self):
        self.value(NEXT_FRAME)

    def back(self):
        self.value("new Promise(done => { addEventListener('hashchange', () => done(), {once: true});"
                   " history.back(); })")

    def text(self, element):
        return self.value(f"document.getElementById('{element}').textContent")

    def box(self, element):
        return self.value(f"document.getElementById('{element}').getBoundingClientRect().toJSON()")

    def mouse(self, kind, element, across, down):
        """At a share of the element's width, and so many pixels below its top."""
        box = self.box(element)
        self.point(kind, round(box["x"] + across * box["width"]), round(box["y"] + down))

    def click(self, element, across=0.5, down=8):
        self.value(f"document.getElementById('{element}').scrollIntoView({{block: 'nearest'}})")
        for kind in "Moved", "Pressed", "Released":
            self.mouse(kind, element, across, down)

    def drag(self, element, start, end, down=8):
        for kind, across in ("Moved", start), ("Pressed", start), ("Moved", end), ("Released", end):
            self.mouse(kind, element, across, down)

    def choose(self, element, text):
        """Picks the first option whose text begins so."""
        self.value(f"""(list => {{
            list.selectedIndex = [...list.options].findIndex(each => each.text.startsWith({json.dumps(text)}));
            list.dispatchEvent(new Event('change'));
        }})(document.getElementById('{element}'))""")


class Chromium(Browser):
    CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "Backspace": 8}

    def __init__(self):
        super().__init__()
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", "chromium",
             "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server",
             "--disable-background-networking", "--disable-component-update", "--disable-sync",
             "--host-resolver-rules=MAP plain.test 127.0.0.1, MAP * ~NOTFOUND",
             "--window-size=1280,800", "--remote-debugging-pipe",
             f"--user-data-dir={self.home.name}", *["--no-sandbox"] * (os.geteuid() == 0)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.unread = b""
        self.events = []
        self.session = {}
        self.address = "file:"
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network":
            self.call(domain + ".enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def quit(self):
        """The end of its pipe makes it clean up. A signal would leave its temporary files behind."""
        try:
            self.process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            self.process.kill()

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
            assert message["params"]["request"]["url"].startswith(("file:", "data:", self.address)), message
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

    def navigate(self, address):
        self.events.clear()
        self.address = address.split("#")[0]
        self.call("Page.navigate", url=address)
        while "Page.loadEventFired" not in self.events:
            self.receive()

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def point(self, kind, x, y):
        self.call("Input.dispatchMouseEvent", type="mouse" + kind, button="left", clickCount=1, x=x, y=y)

    def press(self, *keys):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key,
                      windowsVirtualKeyCode=self.CODES.get(key, 0),
                      text=key if len(key) == 1 else "\r" * (key == "Enter"))

    def paste(self):
        self.call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)
        self.settle()

    def screenshot(self, path):
        pathlib.Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


class Firefox(Browser):
    # WebDriver's codes.
    KEYS = {"Backspace": "\ue003", "Tab": "\ue004", "Enter": "\ue007", "Escape": "\ue00c",
            "ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}
    # It picks its own port, and no name leads it off this machine.
    PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
                   "focusmanager.testmode": True}

    def __init__(self):
        super().__init__()
        home = pathlib.Path(self.home.name)
        (home / "user.js").write_text("".join(
            f'user_pref("{name}", {json.dumps(value)});\n' for name, value in self.PREFERENCES.items()))
        self.process = subprocess.Popen(
            ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", home],
            env={**os.environ, "HOME": str(home), "MOZ_HEADLESS_WIDTH": "1280", "MOZ_HEADLESS_HEIGHT": "800"},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        port = home / "MarionetteActivePort"
        while not (port.exists() and port.read_text().strip()):
            assert self.process.poll() is None, "Firefox has quit"
            time.sleep(0.05)
        self.stream = socket.create_connection(("127.0.0.1", int(port.read_text()))).makefile("rwb")
        self.receive()
        self.call("NewSession")

    def receive(self):
        length = b""
        while (digit := self.stream.read(1)) != b":":
            assert digit, "Firefox has quit"
            length += digit
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **params):
        request = json.dumps([0, 1, "WebDriver:" + command, params]).encode()
        self.stream.write(b"%d:%b" % (len(request), request))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result

    def navigate(self, address):
        self.call("Navigate", url=address)

    def value(self, expression):
        return self.call("ExecuteScript", script="return " + expression.strip(), args=[])["value"]

    def point(self, kind, x, y):
        action = {"type": "pointerMove", "x": x, "y": y, "duration": 0} if kind == "Moved" else \
            {"type": "pointerDown" if kind == "Pressed" else "pointerUp", "button": 0}
        self.call("PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": [action]}])

    def act_on_keys(self, *actions):
        self.call("PerformActions", actions=[{"type": "key", "id": "keys", "actions": [
            {"type": "key" + way, "value": self.KEYS.get(key, key)} for way, key in actions]}])

    def press(self, *keys):
        self.act_on_keys(*((way, key) for key in keys for way in ("Down", "Up")))

    def paste(self):
        control = "\ue009"
        self.act_on_keys(("Down", control), ("Down", "v"), ("Up", "v"), ("Up", control))

    def screenshot(self, path):
        pathlib.Path(path).write_bytes(base64.b64decode(self.call("TakeScreenshot", full=False)["value"]))
