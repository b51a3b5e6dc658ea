"""Uses a page as a person would: [BROWSER=firefox] check_page.py CHECK FILE [ARGUMENT] [+ CHECK...].

A page's figures are compared with those of the profile beside it, which has the ending .unspool.
"""
import functools
import http.server
import json
import os
import re
import sys
import threading

from browser import Chromium, Firefox
from reading import (ROW, address, amount, assert_amount, assert_near, assert_table_is, entries, frame_at,
                     is_warm, percent, pixels, range_options, share, table, unspool)

KNOWN_STACK = "shared\nbeta\nmain\napp"
# Now and then the clock ticks as a thread is switched in, just before its wait ends. This moves a
# sample there, and gives the share of the wait that the chart still shows.
NAP_AFTER_EARLY_SAMPLE = """(profile => {
    const {samples} = profile, nap = samples.weight.indexOf(Math.max(...samples.weight));
    const tick = samples.time.findIndex((_, i) => i > nap && !samples.type(i).isSpan);
    for (const column of [samples.total, samples.weight])
        [column[nap], column[tick]] = [column[tick], column[nap]];
    samples.time.fill(samples.time[nap]--, nap + 1, tick + 1);
    const {starts, ends} = new Chart(profile, samples, profile.threadGroups[0]);
    return Math.max(...ends.map((end, at) => end - starts[at])) / samples.weight[tick];
})(new Profile(JSON.parse(document.getElementById('data').textContent)))"""


def report(page, *options):
    return unspool("report", page.profile, *options)


def explore(page):
    """For: app;main;alpha;shared 10, app;main;beta;shared 20, app;main;gamma 70."""
    assert amount(page) == 100
    assert [frame_at(page, x, 3) for x in (0.05, 0.2, 0.6)] == ["alpha", "beta", "gamma"]
    page.click("graph", 0.2, 3 * ROW + 8)
    assert [frame_at(page, x, 3) for x in (0.05, 0.9)] == ["beta", "beta"]
    page.press("Escape")
    assert frame_at(page, 0.9, 3) == "gamma"

    page.press("/", *"shared")
    assert re.match(r"30(\.0+)?% matched", page.text("matched")), page.text("matched")
    page.press("Escape", "Escape", "/", *"^(al|ga")
    assert page.text("matched").startswith("Not a regular expression: "), page.text("matched")
    page.press(")")
    assert page.text("matched").startswith("80"), page.text("matched")
    page.click("reset")

    page.press(*["ArrowDown"] * 3, "Enter")
    assert frame_at(page, 0.01, 3) == frame_at(page, 0.99, 3)
    page.click("reset")
    page.click("view-inverted")
    assert {frame_at(page, x, 1) for x in (0.05, 0.95)} == {"shared", "gamma"}
    page.press("3")
    assert "gamma" in page.value("document.querySelector('#rows tr').textContent")

    background = "getComputedStyle(document.body).backgroundColor"
    before = page.value(background)
    page.press("t")
    assert page.value(background) != before


def neighbours(page):
    """For the same. A click on one box, and on a row, shows the function over all its boxes."""
    page.click("graph", 0.05, 4 * ROW + 8)
    assert entries(page, "callers") == {"beta": ["20", "66.67%"], "alpha": ["10", "33.33%"]}
    page.click("view-callers")
    assert [frame_at(page, x, 1) for x in (0.1, 0.9)] == ["beta", "alpha"]
    page.press("3")
    page.click("rows", 0.5, 8)
    assert page.text("details-name") == "gamma"
    page.click("callers")
    assert list(entries(page, "callees")) == ["gamma", "beta", "alpha"]
    page.press("6")
    assert [frame_at(page, 0.8, depth) for depth in range(3)] == ["main", "beta", "shared"]


def figures(page):
    """Every row, and the hottest functions' callers, callees and lines."""
    page.press("3")
    expected = report(page, "--callers", "--callees")
    assert_table_is(page, expected)
    lines = report(page, "--group-by", "function,line")["rows"]
    for row in expected["rows"][:3] + [row for row in expected["rows"] if row["name"] in ("main", "a")]:
        page.value(f"[...document.querySelectorAll('#rows tr')].find(row => row.title === {json.dumps(row['name'])}).click()")
        page.value("document.querySelectorAll('.list button.faint').forEach(more => more.click())")
        for section in "callers", "callees":
            assert {name: int(shown[0].replace(",", "")) for name, shown in entries(page, section).items()} == \
                {each["name"]: each["total"] for each in row[section]}, (row["name"], section)
        assert {name: int(shown[0].replace(",", "")) for name, shown in entries(page, "lines").items()} == \
            {os.path.basename(each["line"]): each["total"] for each in lines
             if each["function"] == row["name"] and not each["line"].endswith("(no line)")}, row["name"]


def narrow(page):
    """For a recording of two busy threads."""
    page.press("3")
    page.drag("timeline", 0.25, 0.5, 20)
    assert 0 < amount(page) < 0.6 * report(page)["total"]
    assert_table_is(page, report(page, *range_options(page)))
    page.click("lane-bars")
    assert_table_is(page, report(page, "--tid", address(page)["thread"][1:], *range_options(page)))
    page.click("reset")
    page.choose("thread", "second")
    assert_table_is(page, report(page, "--comm", "^second$"))


def processes(page):
    """For two processes of two threads each."""
    page.choose("lanes", "Process")
    names = page.value("[...document.getElementById('lane-names').children].map(each => each.textContent)")
    assert len(names) == 2 and set(names) <= {row["name"] for row in report(page, "--group-by", "process")["rows"]}
    page.click("lane-names")
    page.press("3")
    assert_table_is(page, report(page, "--pid", re.search(r"\((\d+)\)", names[0])[1]))


def state(page):
    """For the two threads. The whole view survives a reload, and Back undoes it step by step."""
    def view():
        return [page.text(each) for each in ("selection", "matched", "details-name", "status")] + \
            [page.value("document.querySelector('#views [aria-pressed=true]').id"), frame_at(page, 0.9, 1)]

    steps = []
    for step in (lambda: page.click("view-inverted"),
                 lambda: page.press("ArrowDown", "Enter"),
                 lambda: page.press("/", *"mid|&#%", "Escape"),
                 lambda: page.drag("timeline", 0.2, 0.7, 20),
                 lambda: page.choose("thread", "second")):
        steps.append(address(page))
        step()
    assert address(page)["zoom"] and frame_at(page, 0.01, 1) == frame_at(page, 0.99, 1) == "leaf"
    assert address(page)["search"] == "mid|&#%"
    shown, whole = view(), page.value("location.href")
    for earlier in reversed(steps):
        page.back()
        assert address(page) == earlier
        assert page.value("document.getElementById('search').value") == earlier.get("search", "")
    assert amount(page) == report(page)["total"]
    page.open(whole)
    assert view() == shown
    page.open(whole.split("#")[0] + "#view=constructor&zoom=.%ff.&thread=__proto__&from=-1&to=NaN&function=all&sort=x&value=y")
    assert amount(page) == report(page)["total"] and frame_at(page, 0.5, 0) == "all"


def waits(page):
    """For --wall on: spin for 0.2 s, nap for 0.6 s, spin for 0.2 s."""
    def total(name, *options):
        return next((row["total"] for row in report(page, *options)["rows"] if row["name"] == name), 0)

    main = next(depth for depth in range(9) if frame_at(page, 0.5, depth) == "main")
    assert (frame_at(page, 0.3, main + 1), frame_at(page, 0.9, main + 1)) == ("nap", "spin")
    line = pixels(page, "graph", (main + 1) * ROW + 1)
    assert not is_warm(line[len(line) * 3 // 10]) and is_warm(line[len(line) * 9 // 10])
    line = pixels(page, "timeline", 43)
    assert [is_warm(line[len(line) * tenth // 10]) for tenth in (1, 5, 9)] == [True, False, True]

    page.press("4")
    assert [frame_at(page, x, main) for x in (0.12, 0.5, 0.9)] == ["spin", "nap", "spin"]
    page.click("graph", 0.5, main * ROW + 8)
    assert_near(float(address(page)["to"]) - float(address(page)["from"]), total("nap") / 1e6, 0.02)

    assert page.value(NAP_AFTER_EARLY_SAMPLE) > 0.99

    page.press("3")
    for ends in (0.4, 0.6), (0.1, 0.5), (0.5, 0.9):
        page.drag("timeline", *ends, 20)
        assert_amount(page.text("selection"), report(page, *range_options(page))["total"])
        assert_amount(table(page)["nap"]["Total"][1], total("nap", *range_options(page)))
    assert_amount(table(page)["main"]["Running"][1], total("main", "--value", "running", *range_options(page)))
    page.choose("value", "waiting")
    assert_amount(page.text("selection"), report(page, "--value", "waiting", *range_options(page))["total"])


def heap(page):
    """For --alloc. Memory in use is that at the end of the range."""
    page.press("3")
    for has_range in False, True:
        if has_range:
            page.drag("timeline", 0.1, 0.6, 20)
        for value in "alloc_space", "alloc_objects", "inuse_space", "inuse_objects":
            page.choose("value", value)
            expected = report(page, "--value", value, *range_options(page) if has_range else [])
            assert_amount(page.text("selection"), expected["total"])
            assert ("B" in page.text("selection")) == value.endswith("space")


def languages(page):
    """For a Python program."""
    page.press("3")
    for frames in "Language", "Native", "All", "Mixed":
        page.choose("frames", frames)
        rows = table(page)
        assert ("Cart.total" in rows) == (frames != "Native")
        for row in report(page, "--frames", frames.lower())["rows"][:5]:
            assert_amount(rows[row["name"]]["Self"][1], row["self"])
    colours = dict(page.value("[...document.getElementById('legend').children].map(key => [key.textContent, key.firstChild.style.background])"))
    assert len(set(colours.values())) == len(colours)
    assert colours["python"] == page.value("document.querySelector('tr[title=\"Cart.total\"] .swatch').style.background")


def change(page, before, after):
    page.press("3")
    for mode in "shares", "amounts":
        page.choose("compare", "Compare " + mode)
        expected, rows = unspool("diff", before, after, *["--absolute"] * (mode == "amounts")), table(page)
        assert list(rows) == [row["name"] for row in expected["rows"]]
        for row in expected["rows"]:
            cells = rows[row["name"]]
            assert_near(percent(cells["Self before"][0]), share(row["self_before"], expected["total_before"]))
            assert_amount(cells["Self before"][1], row["self_before"])
            assert_amount(cells["Self after"][1], row["self"])
            size, noise = (float(re.search(r"[−\d][\d,.]*", text)[0].replace("−", "-").replace(",", "")) for text in cells["Total change"])
            assert_near(size, row["total_change"], 0.006)
            assert_near(noise, row["total_noise"], 0.006 if mode == "shares" else 0.51)
            assert cells["Total change"][1].endswith("noise") != row["total_beyond_noise"]
    assert rows["goes"]["Total change"][1].endswith("gone")
    page.press("1")
    assert frame_at(page, 0.5, 2) == "main" and "Before 100.00%" in page.text("tooltip-figures")
    for side, has in ("Show the", {"goes", "comes"}), ("Show before", {"goes"}), ("Show after", {"comes"}):
        page.choose("side", side)
        assert {frame_at(page, step / 20 + 0.01, 3) for step in range(20)} & {"goes", "comes"} == has


def thin(page):
    """For 17 needles, each of which is far thinner than a pixel."""
    def marks():
        return [x for x, colour in enumerate(pixels(page, "graph", 3 * ROW + 15)) if colour[2] > 250 and colour[1] < 130]

    assert not marks()
    page.press("/", *"needle")
    assert len(marks()) >= 17 and page.text("position") == "17 frames"
    assert_near(percent(page.text("matched")), share(report(page, "--focus", "needle")["total"], amount(page)))
    page.press("Enter", "Enter", "Escape", "n")
    assert page.text("position") == "3 of 17" and frame_at(page, 0.5, 4) == "needle15"
    page.press("N", "N", "N")
    assert page.text("position") == "17 of 17" and frame_at(page, 0.5, 4) == "needle1"


def copies(page):
    """For the known stacks."""
    def clipboard():
        page.value("document.body.appendChild(Object.assign(document.createElement('textarea'), {id: 'pad'})).focus()")
        page.paste()
        return page.value("(pad => (pad.remove(), pad.value))(document.getElementById('pad'))")

    page.click("graph", 0.2, 4 * ROW + 8)
    page.click("copy-stack")
    assert clipboard() == KNOWN_STACK
    page.press("ArrowUp", "c")
    assert clipboard() == "beta"


def copies_over_http(page):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory="."))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    page.open(f"http://plain.test:{server.server_port}/{page.path}")
    assert not page.value("isSecureContext")
    copies(page)


def reach(page):
    """In a window 400 pixels wide, every control is in sight, and Tab comes to it."""
    controls = """[...document.querySelectorAll('button, select, input, canvas[tabindex]')]
        .filter(each => each.checkVisibility() && each.tabIndex >= 0)"""
    page.resize(400, 700)
    page.press(*["ArrowDown"] * 3, "Enter", "/", *"leaf", "Escape")
    for view in "1243":
        page.press(view)
        page.settle()
        assert page.value("document.documentElement.scrollWidth") == 400
        assert page.box("stage")["height"] > 150
        assert page.value(controls + ".every(each => (({left, right}) => left >= 0 && right <= 400 && right > left + 20)(each.getBoundingClientRect()))")
    page.value(f"window.unreached = new Set({controls}), addEventListener('focusin', event => unreached.delete(event.target))")
    page.press(*["Tab"] * 60)
    assert page.value("[...unreached].map(each => each.outerHTML)") == []
    page.value("document.activeElement.blur()")
    page.press("ArrowDown", "Enter", "+", "]")
    assert address(page)["function"] == "leaf" and float(address(page)["from"]) > 0


def shows(page, name):
    page.press("3")
    assert name in page.text("rows")
    page.value(f"[...document.querySelectorAll('#rows tr')].find(row => row.title === {json.dumps(name)}).click()")
    page.open(page.value("location.href"))
    assert page.text("details-name") == name
    assert page.value("document.querySelectorAll('img').length") == 0


def picture(page):
    """For the SVG of the needles, which draws none of them."""
    def search(text):
        page.value(f"window.prompt = () => {json.dumps(text)}")
        page.click("search")
        return page.text("search")

    def names():
        return page.value("[...document.querySelectorAll('#frames title')].map(each => each.textContent.split(' ')[0])")

    written = names()
    assert "needle17" not in written
    for pattern in "needle", "^hay1.$|needle1[0-7]", "main":
        assert_near(percent(search(pattern)), share(report(page, "--focus", pattern)["total"], report(page)["total"]))
    assert search("(needle").startswith("Not a regular expression")
    page.value("[...document.querySelectorAll('#frames g')].find(box => box.textContent.startsWith('zone ')).dispatchEvent(new Event('click'))")
    assert {"zone", "main", "needle17"} <= set(names()) and "hay1" not in names()
    page.click("reset")
    assert names() == written and page.text("search") == "Search"


def holds(page, total):
    assert amount(page) == int(total)


with (Firefox if os.environ.get("BROWSER") == "firefox" else Chromium)() as browser:
    for words in "\0".join(sys.argv[1:]).split("\0+\0"):
        check, browser.path, *arguments = words.split("\0")
        browser.profile = os.path.splitext(browser.path)[0] + ".unspool"
        browser.open(browser.path)
        globals()[check](browser, *arguments)
