"""Reads what a page shows, and what unspool's own commands say that it should."""
import json
import re
import subprocess
import urllib.parse

ROW = 19
# The unit of each suffix, in the units of --json.
UNITS = {"µs": 1, "ms": 1e3, "s": 1e6, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def unspool(*arguments):
    return json.loads(subprocess.run(["unspool", *arguments, "--json"], check=True,
                                     stdout=subprocess.PIPE).stdout)


def share(part, whole):
    return 100 * part / (whole or 1)


def percent(text):
    return float(re.search(r"[+−]?[\d.]+(?=%)", text)[0].replace("−", "-"))


def assert_near(shown, expected, tolerance=0.0051):
    assert abs(shown - expected) <= tolerance, (shown, expected)


def assert_amount(text, expected):
    """To within the digits that are shown."""
    digits, decimals, unit = re.match(r"([\d,]+(?:\.(\d+))?) ?(\S*)", text).groups()
    factor = UNITS.get(unit, 1)
    assert_near(float(digits.replace(",", "")) * factor, expected,
                0.51 * factor / 10 ** len(decimals or "") + 20 * (unit in ("µs", "ms", "s")))


def amount(page):
    return int(re.match(r"[\d,]+", page.text("selection"))[0].replace(",", ""))


def address(page):
    return dict(urllib.parse.parse_qsl(page.value("location.hash")[1:]))


def range_options(page):
    return [word for end in ("from", "to")
            for word in (f"--{end}", f"{round(float(address(page)[end]) * 1e6)}.5us")]


def frame_at(page, across, depth):
    page.mouse("Moved", "graph", across, depth * ROW + 8)
    return None if page.value("document.getElementById('tooltip').hidden") else page.text("tooltip-name")


def pixels(page, element, down):
    """The colours of one line of a canvas."""
    values = page.value(f"""(canvas => Array.from(
        canvas.getContext('2d').getImageData(0, {down}, canvas.width, 1).data))(document.getElementById('{element}'))""")
    return [tuple(values[at:at + 4]) for at in range(0, len(values), 4)]


def is_warm(colour):
    return colour[3] > 0 and colour[0] > colour[2] + 40


def table(page):
    """From each name to its cells by their headings. A cell is its texts."""
    page.value("(more => { while (!more.hidden) more.click(); })(document.getElementById('more'))")
    headings = page.value("[...document.querySelectorAll('th')].map(each => each.textContent)")
    rows = page.value("""[...document.querySelectorAll('#rows tr')].map(
        row => [...row.cells].map(cell => [...cell.childNodes].map(part => part.textContent)))""")
    by_name = {row[-1][-1]: dict(zip(headings, row)) for row in rows}
    assert len(by_name) == len(rows), "a function has several rows"
    return by_name


def entries(page, section):
    """From each name in a list of the details to its figures."""
    return {name: figures for name, *figures in page.value(
        f"[...document.querySelectorAll('#{section} .entry')].map(each => [...each.children].map(part => part.textContent))"
        ".filter(parts => parts.length)")}


def assert_table_is(page, report):
    rows = table(page)
    assert set(rows) == {row["name"] for row in report["rows"]}, set(rows) ^ {row["name"] for row in report["rows"]}
    assert_amount(page.text("selection"), report["total"])
    for row in report["rows"]:
        for column in "Self", "Total":
            shown_share, shown_amount = rows[row["name"]][column]
            assert_near(percent(shown_share), share(row[column.lower()], report["total"]))
            assert_amount(shown_amount, row[column.lower()])
