"""The page, in headless Chromium."""

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import clearwing as cw
from clearwing.tools.sourcemaps import registry
from tests import outside
from tests.tools.mapping import load

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
TRAP = "</script><script>window.broken = 1</script><!-- <img src=x onerror='window.broken = 1'> $data {}"
SOURCE = f"""
import numpy as np
def root(x):
    return np.sqrt(x)
def model(a, b):
    note = "{TRAP}"
    é = "😀" and a / b - a
    return root(é) * b
def refused(a):
    del np.broken  # {TRAP}
"""
X = np.arange(1.0, 65)


@pytest.fixture(scope="module")
def browser():
    executable = outside.program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET.split())


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return load(tmp_path_factory.mktemp("page") / "<b id=odd>&amp;\"'.py", SOURCE)


@pytest.fixture(scope="module")
def report(module):
    return cw.explain(module["model"], "ir|numpy|asm")(X + 1, X)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and afterwards checks that it met no error and asked for nothing."""
    page, troubles, path = browser.new_page(), [], tmp_path / "report.html"
    page.on("pageerror", troubles.append)
    page.on("console", troubles.append)
    page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))

    def visit(report):
        report.save(path)
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert not troubles


def lit(page, pane, level="exact"):
    return page.locator(f"#{pane} .{level}").all_text_contents()


def point(page, selector, text):
    page.locator(f"{selector} [data-column]", has_text=text).first.hover()


def test_pointing_lights_up_both_ways(visit, report):
    page = visit(report)
    page.get_by_role("tab", name="ir:optimized").click()
    point(page, "#line-0-6", "/ b")
    assert "".join(lit(page, "source")) == "a / b"
    assert ["divide" in row for row in lit(page, "code")] == [False, False, True]
    point(page, "#line-0-6", "- a")
    assert ["subtract" in row for row in lit(page, "code")] == [True] and "divide" in lit(page, "code", "within")[-1]
    point(page, "#line-0-7", "root(")
    assert ["sqrt" in row for row in lit(page, "code", "within")] == [True]
    point(page, "#code", "sqrt")
    assert ("".join(lit(page, "source")), "".join(lit(page, "source", "within"))) == ("np.sqrt(x)", "root(é)")
    page.locator("h1").hover()
    assert not lit(page, "source") and not lit(page, "code")


def test_a_selection_stays_across_stages(visit, report):
    page = visit(report)
    page.locator("#line-0-6 [data-column]", has_text="/ b").click()
    page.get_by_role("tab", name="numpy").click()
    assert "".join(lit(page, "code")) == "a / b"
    page.get_by_role("tab", name="asm").click()
    assert any("div" in row for row in lit(page, "code"))


def test_the_keyboard_does_it_all(visit, report):
    page = visit(report)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return "".join(lit(page, "source"))

    assert press("Tab", "Tab", "ArrowDown") == "np.sqrt(x)"
    assert press("ArrowDown", "ArrowRight", "ArrowRight") == "a / b"
    press("Tab", "ArrowLeft")
    assert page.get_by_role("tab", selected=True).get_attribute("aria-label") == "ir:optimized"
    press("p")
    assert "divide" in page.locator(".row.current").text_content()
    assert press("Tab", "ArrowDown") == "a / b - a"
    assert press("]", "Escape") == ""
    assert page.get_by_role("tab", selected=True).get_attribute("aria-label") == "ir:loops"


def test_the_users_text_stays_text(visit, report, module):
    for shown in (report, cw.explain(module["refused"])(X)):
        page = visit(shown)
        assert TRAP in page.locator("#source").text_content()
        assert "<b id=odd>&amp;\"'.py" in page.locator(".file").text_content()
        assert page.evaluate("[window.broken, document.querySelector('img, #odd')]") == [None, None]
    assert "runs as plain NumPy" in page.locator(".alert").text_content() and "np.broken" in "".join(
        lit(page, "source")
    )


CONTRAST = """() => {
  const light = (css) => css.match(/[\\d.]+/g).slice(0, 3).map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
  const style = (selector) => getComputedStyle(document.querySelector(selector));
  const texts = ["code", ".number", ".keyword", ".literal", ".note.fast", "a"].map((name) => light(style(name).color));
  return [light(style(".pane").backgroundColor), light(style("#code .exact").backgroundColor), texts];
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_reads_well_in_both_schemes(visit, report, scheme):
    page = visit(report)
    page.emulate_media(color_scheme=scheme)
    point(page, "#line-0-6", "/ b")
    card, highlight, texts = page.evaluate(CONTRAST)
    assert (card > 0.5) == (scheme == "light")
    assert all(max(text / ground, ground / text) >= 4.5 for text in texts for ground in (card, highlight))
    page.locator("#theme").click()
    point(page, "#line-0-6", "/ b")
    assert (page.evaluate(CONTRAST)[0] > 0.5) == (scheme == "dark")


def test_a_long_stage_keeps_only_the_rows_in_view(visit, module, monkeypatch):
    def repeat(dump, **options):
        root, product = (line for line in dump.lines if "sqrt" in line.text or "multiply" in line.text)
        return cw.SourceMapDump.of_lines("long", [product] * 19_999 + [(root.text + TRAP, root.spans)])

    long = cw.Pass("long", lambda _, fn, args, kwargs: cw.source_maps(fn, "ir:optimized")(*args)[0], repeat)
    monkeypatch.setitem(registry._registry(), "long", long)
    page = visit(cw.explain(module["model"], "long")(X + 1, X))
    point(page, "#line-0-3", "sqrt")
    assert page.locator("#status").text_content() == "1 of 20,000 lines"
    assert page.locator(".row.exact").get_attribute("data-row") == "19999" and TRAP in lit(page, "code")[0]
    assert page.locator(".row").count() < 100


def test_two_reports_in_a_notebook(visit, report, tmp_path):
    page = visit(report)
    (tmp_path / "report.html").write_text(f'<meta charset="utf-8">{report._repr_html_() * 2}', encoding="utf-8")
    page.reload()
    first, second = (page.frame_locator(f"iframe:nth-of-type({n})") for n in (1, 2))
    point(first, "#line-0-6", "/ b")
    first.locator("#source .exact").first.wait_for()
    assert "".join(lit(first, "source")) == "a / b" and not lit(second, "source")
