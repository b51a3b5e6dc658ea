"""Times a page of many_stacks.awk in a new Chromium: time_page.py FILE.

Prints the ms until it is drawn; the slowest of several zooms; the same, until the function's details
are there too; and the slowest of several keys in a search. Each counts until a frame is painted.
"""
import sys
import time

from browser import NEXT_FRAME, Chromium
from reading import ROW


def timed(page, event, act):
    page.value(f"""void (window.taken = new Promise(done => addEventListener('{event}', async event => {{
        await {NEXT_FRAME};
        const painted = performance.now() - event.timeStamp;
        while (document.querySelector('[aria-busy=true]')) await {NEXT_FRAME};
        done([painted, performance.now() - event.timeStamp]);
    }}, {{once: true, capture: true}})))""")
    act()
    return page.value("taken")


with Chromium() as browser:
    browser.open(sys.argv[1])
    drawn = browser.value(NEXT_FRAME + ".then(() => performance.now())")
    # The browser's own start-up is still taking the CPUs.
    time.sleep(2)
    zooms = [timed(browser, "click", lambda depth=depth: browser.click("graph", 0.1, depth * ROW + 8))
             for depth in (3, 8, 14, 5, 2, 0)]
    browser.press("/")
    searches = [timed(browser, "keydown", lambda key=key: browser.press(key))[0]
                for key in [*"function12|leaf7", "Enter", "Enter"]]
    print(*map(round, [drawn, *map(max, zip(*zooms)), max(searches)]))
