"""The page in Chromium. Every test also fails on a request, a dialog or a console error."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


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


@pytest.mark.parametrize("name", ["regression", "churn", "compared", "updated", "crowded", "hostile"])
def test_nothing_overflows_a_wide_or_a_narrow_window(request, visit, name):
    page = visit(request.getfixturevalue(name))
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        spilling = "all => all.filter(box => box.scrollWidth > box.clientWidth).map(box => box.id || box.tagName)"
        assert page.locator("html, .card").evaluate_all(spilling) == []


def test_labels_and_column_names_stay_text(visit, hostile):
    page, figures = visit(hostile), hostile.figures
    page.press("#slider input", "End")
    labels = [label if len(label) <= 120 else f"{label[:59]}…{label[-60:]}" for label in figures["classes"]]
    assert page.inner_text("h1") == f"Predicting {figures['target']}"
    assert page.locator("#projection .legend .name").all_text_contents() == labels
    assert set(labels) <= set(page.locator("#columns .name").all_text_contents())
    for place in ("#slider tbody", "#confusion thead"):
        assert page.locator(f"{place} .name").evaluate_all("all => all.map(name => name.title)") == labels
    assert "</scrip…lert(1)>" in page.locator("#dots svg text").all_text_contents()
    assert page.locator("img, [onerror], [onload]").count() == 0
    assert page.locator("script").count() == 2
