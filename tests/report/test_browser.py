"""The page in Chromium. Every test also fails on a request, a dialog or a console error."""

import re
import shutil
from itertools import pairwise

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=QUIET, ignore_default_args=["--hide-scrollbars"]
        )


@pytest.fixture
def visit(browser):
    page, surprises = browser.new_page(offline=True), []
    page.on("request", lambda request: request.is_navigation_request() or surprises.append(request.url))
    page.on("console", lambda message: surprises.append(message.text))
    page.on("pageerror", lambda error: surprises.append(error.message))
    page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))

    def visit(report):
        page.goto(report.path.as_uri())
        return page

    yield visit
    page.close()
    assert not surprises


def test_slider_redraws_the_cross_validated_matrix(visit, abalone):
    page, stops = visit(abalone), abalone.figures["plots"]["cv_confusion"]

    def check(k):
        matrix = stops["counts"][stops["k"].index(k)]
        shares = [float(text.removesuffix("%")) for text in page.locator("#slider td b").all_inner_texts()]
        assert page.inner_text("#slider output") == str(k)
        assert page.locator("#slider td small").all_inner_texts() == [f"{n:,}" for row in matrix for n in row]
        assert shares == pytest.approx([100 * n / sum(row) for row in matrix for n in row], abs=0.051)

    check(abalone.figures["k"])
    for key, k in (("Home", 1), ("ArrowRight", 2), ("ArrowRight", 3), ("End", stops["k"][-1])):
        page.press("#slider input", key)
        check(k)


def test_the_marker_on_the_curve_follows_the_slider_with_the_score(visit, abalone):
    page, cv = visit(abalone), abalone.figures["cv"]
    curve = [point.split(",") for point in page.get_attribute("#curve .line", "points").split()]
    slider = page.get_by_role("slider", name="Number of neighbours")
    for key, place in ("Home", 0), ("ArrowRight", 1), ("End", -1):
        slider.press(key)
        said = f"k = {cv['k'][place]}: {cv['score'][place]:.1%}"
        assert page.text_content("#curve .label") == slider.get_attribute("aria-valuetext") == said
        assert [float(page.get_attribute("#curve circle", name)) for name in ("cx", "cy")] == list(
            map(float, curve[place])
        )


def spilling(page, selector):
    return page.locator(selector).evaluate_all(
        "all => all.filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.closest('[id]')?.id || 'page')"
    )


@pytest.mark.parametrize("name", ["regression", "churn", "compared", "updated", "crowded", "hostile", "forty_five"])
def test_nothing_overflows_a_wide_or_a_narrow_window(request, visit, name):
    page = visit(request.getfixturevalue(name))
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert spilling(page, "html, .card") == []


@pytest.mark.parametrize(
    ("name", "width"), [("long_names", 1280), ("long_names", 360), ("churn", 360), ("forty_five", 1280)]
)
def test_tables_are_whole_and_names_are_neither_cut_nor_overlapping(request, visit, name, width):
    report = request.getfixturevalue(name)
    page = visit(report)
    page.set_viewport_size({"width": width, "height": 800})
    assert spilling(page, ".scroll") == []
    assert page.locator("#confusion tbody .name").all_inner_texts() == report.figures["test"]["confusion"]["labels"]
    ticks = page.locator("#dots .ticks text:not([text-anchor])").evaluate_all(
        "all => all.map(text => text.getBoundingClientRect().toJSON())"
    )
    assert all(left["right"] <= right["left"] for left, right in pairwise(ticks))


def test_a_table_that_must_scroll_shows_it(visit, forty_five):
    page = visit(forty_five)
    page.set_viewport_size({"width": 360, "height": 800})
    assert "confusion" in spilling(page, ".scroll")
    assert page.locator("#confusion .scroll").evaluate("box => box.offsetHeight - box.clientHeight") == 8


@pytest.mark.parametrize("name", ["long_names", "forty_five"])
def test_it_prints_whole_with_its_colours(request, visit, name):
    page = visit(request.getfixturevalue(name))
    page.emulate_media(media="print", color_scheme="dark")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, within its margins
    assert spilling(page, "html, .card") == []
    adjustments = page.locator(".bar, .legend i, .matrix td").evaluate_all(
        "all => all.map(each => getComputedStyle(each).printColorAdjust)"
    )
    assert set(adjustments) == {"exact"}
    assert brightness(page, ".card", "backgroundColor") > 0.9


def brightness(page, selector, property):
    colour = page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{property}")
    return sum(map(float, re.findall(r"[0-9.]+", colour)[:3])) / 765


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system(visit, long_names, scheme):
    page = visit(long_names)
    page.emulate_media(color_scheme=scheme)
    paper = brightness(page, ".card", "backgroundColor")
    assert (paper < 0.2) == (scheme == "dark")
    for selector, property in (
        (".conclusion", "color"),
        (".explanation", "color"),
        ("svg text", "fill"),
        (".matrix b", "color"),
    ):
        assert abs(brightness(page, selector, property) - paper) > 0.5


def test_labels_and_column_names_stay_text(visit, hostile):
    page, figures = visit(hostile), hostile.figures
    page.press("#slider input", "End")
    labels = [label if len(label) <= 120 else f"{label[:59]}…{label[-60:]}" for label in figures["classes"]]
    assert page.inner_text("h1") == f"Predicting {figures['target']}"
    assert page.locator("#projection .legend .name").all_text_contents() == labels
    assert set(labels) <= set(page.locator("#columns .name").all_text_contents())
    for place in ("#slider tbody", "#confusion thead"):
        assert page.locator(f"{place} .name").evaluate_all("all => all.map(name => name.title)") == labels
    assert page.locator("#dots .key .name").all_text_contents() == labels
    assert page.locator("img, [onerror], [onload]").count() == 0
    assert page.locator("script").count() == 2
