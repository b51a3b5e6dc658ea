"""Uses a page as a person would: check_page.py CHECK FILE [ARGUMENT]."""
import re
import sys

from browser import Browser

ROW = 19


def frame_at(page, across, depth):
    page.mouse("Moved", "graph", across, depth * ROW + 8)
    return page.text("tooltip-name")


def amount(page):
    return int(re.match(r"[\d,]+", page.text("selection"))[0].replace(",", ""))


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
    page.press("Escape", "Escape", "/", *"^(al|ga)")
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


def narrow(page, total):
    """For a recording of two busy threads."""
    assert amount(page) == int(total)
    page.mouse("Pressed", "timeline", 0.25, 20)
    page.mouse("Moved", "timeline", 0.5, 20)
    page.mouse("Released", "timeline", 0.5, 20)
    assert 0 < amount(page) < 0.6 * int(total), page.text("selection")
    page.click("reset")
    page.value("thread.selectedIndex = 1; thread.dispatchEvent(new Event('change'))")
    weight = amount(page)
    assert 0.3 * int(total) < weight < 0.7 * int(total), weight


def shows(page, name):
    page.press("3")
    assert name in page.text("rows")
    assert page.value("document.querySelectorAll('img').length") == 0


def picture(page, name):
    width = ("[...document.querySelectorAll('#frames g')]"
             f".find(box => box.textContent.startsWith('{name}'))")
    before = page.value(width + ".children[1].width.baseVal.value")
    page.value(width + ".dispatchEvent(new Event('click'))")
    assert page.value(width + ".children[1].width.baseVal.value") > 2 * before


def load_time(page):
    print(round(page.value("performance.getEntriesByType('navigation')[0].loadEventEnd")),
          amount(page))


with Browser() as browser:
    browser.open(sys.argv[2])
    globals()[sys.argv[1]](browser, *sys.argv[3:])
