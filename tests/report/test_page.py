"""``report.html`` in a real browser."""

import re
import shutil

import pytest
from helpers import launch_chromium
from report.inspecting import AWKWARD

PHONE = 360  # pixels across


@pytest.fixture(scope="module")
def opened(awkward_report, tmp_path_factory):
    """The page, copied away from its folder, with its complaints and its requests."""
    alone = tmp_path_factory.mktemp("mail") / "report.html"
    shutil.copy(awkward_report / "report.html", alone)
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        page, complaints, requests = browser.new_page(offline=True), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri())
        yield page, complaints, requests
        browser.close()


def test_it_shows_its_figures_with_no_request_and_no_error(opened):
    page, complaints, requests = opened
    assert page.eval_on_selector_all(
        "img", "images => images.map(image => image.naturalWidth)"
    ) == [1400, 1400]
    assert complaints == [] and [url for url in requests if not url.startswith("data:")] == [
        page.url
    ]
    assert page.locator("h2").all_inner_texts()[:4] == [
        "Findings",
        "Leaderboard",
        "Figures",
        "Where the errors are",
    ]


def test_names_and_messages_stay_text(opened):
    page = opened[0]
    assert page.inner_text("h1") == page.locator(".leaderboard td").nth(1).inner_text() == AWKWARD
    assert "cannot fit <script>" in page.inner_text("#unscored")
    assert (
        page.locator("script").count() == 1
        and page.locator("td b, td i, h1 b, li b b").count() == 0
    )


def test_sorting_is_by_value_with_blanks_last(opened):
    table = opened[0].locator("table.leaderboard").first
    head = table.get_by_role("button", name=re.compile("^MAPE"))
    scores = table.locator("td:nth-child(4)")
    for descending in (False, True):
        head.click()
        values = [float(text) for text in scores.all_inner_texts()]
        assert len(values) == 23 and values == sorted(values, reverse=descending)
    table.get_by_role("button", name="Rank").click()
    assert table.locator("td:nth-child(1)").all_inner_texts() == [*map(str, range(1, 23)), "–"]


@pytest.mark.parametrize(
    "file",
    [
        "figures/kernel-gpu.pdf",
        "figures/kernel-gpu.csv",
        "tables/effort.tex",
        "tables/references.bib",
    ],
)
def test_a_download_is_the_reports_own_file(opened, awkward_report, file):
    page = opened[0]
    name = file.partition("/")[2]
    with page.expect_download() as started:
        page.locator(f'a[download="{name}"]').click()
    assert started.value.suggested_filename == name
    assert started.value.path().read_bytes() == (awkward_report / file).read_bytes()


def test_a_phone_shows_the_verdict_and_enlarges_a_figure_without_scrolling_sideways(opened):
    page = opened[0]
    page.set_viewport_size({"width": PHONE, "height": 700})
    table = page.locator("table.leaderboard").first
    for head in ("Verdict", "Bias"):
        box = table.get_by_role("button", name=head).bounding_box()
        assert box["x"] + box["width"] <= PHONE, head
    image = page.locator("img").first
    widths = []
    for _ in range(3):
        widths.append(image.bounding_box()["width"])
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
        image.click(position={"x": 20, "y": 20})
    assert widths[0] == widths[2] <= PHONE < widths[1] / 2


def test_a_phone_keeps_the_models_names_in_view_as_a_table_scrolls(opened):
    page = opened[0]
    page.set_viewport_size({"width": PHONE, "height": 700})
    table = page.locator("table.leaderboard").first
    assert table.evaluate(
        "table => (table.parentNode.scrollLeft = 1e4, table.parentNode.scrollLeft)"
    )
    box = table.locator("td").nth(1).bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] < PHONE / 2
