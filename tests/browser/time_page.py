"""Times a page of many_stacks.awk in a new Chromium: time_page.py FILE.

Prints the ms until it is drawn, and the slowest of several zooms and of several searches. Each
counts until the next frame is painted.
"""
import sys

from browser import NEXT_FRAME, Chromium
from reading import ROW


def timed(page, event, act):
    page.value(f"""void (window.taken = new Promise(done => addEventListener('{event}',
        event => {NEXT_FRAME}.then(() => done(performance.now() - event.timeStamp)), {{once: true, capture: true}})))""")
    act()
    return page.value("taken")


with Chromium() as browser:
    browser.open(sys.argv[1])
    drawn = browser.value(NEXT_FRAME + ".then(() => performance.now())")
    zooms = [timed(browser, "click", lambda depth=depth: browser.click("graph", 0.1, depth * ROW + 8))
             for depth in (3, 8, 14, 5, 2, 0)]
    browser.press("/")
    searches = [timed(browser, "keydown", lambda key=key: browser.press(key)) for key in [*"function12|leaf7", "Enter", "Enter"]]
    print(round(drawn), round(max(zooms)), round(max(searches)))
