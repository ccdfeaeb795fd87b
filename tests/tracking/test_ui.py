"""``evalkit ui`` in a real browser."""

import re
import subprocess

import psutil
import pytest
from helpers import EVALKIT, free_port, launch_chromium
from tracking.reading import client_of

import evalkit
from evalkit.tracking.log import log_run

sync_api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
WINDOW = {"width": 1280, "height": 800}
PATIENCE_MS = 90_000
IS_ANY_ON_TOP = """cells => cells.some(cell => {
    const box = cell.getBoundingClientRect();
    return cell.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
})"""


@pytest.fixture(scope="module")
def server(logged):
    """The leaderboard's address, and the processes that serve it. They end with the command."""
    client = client_of(logged)
    experiment = client.get_experiment_by_name("test").experiment_id
    client.create_run(experiment, tags={"evalkit.position": "superseded", "protocol": "hidden"})
    command = [*EVALKIT, "ui", "--no-browser", "--port", str(free_port())]
    ui = subprocess.Popen(command, cwd=logged, stdout=subprocess.PIPE, text=True)
    try:
        address = ui.stdout.readline().removeprefix("test: ").strip()
        family = psutil.Process(ui.pid).children(recursive=True)
        yield address, family
    finally:
        ui.terminate()
        ui.communicate(timeout=60)
    assert not psutil.wait_procs(family, timeout=10)[1]


@pytest.fixture(scope="module")
def tab():
    with sync_api.sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport=WINDOW)
        page.set_default_timeout(PATIENCE_MS)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield page


@pytest.fixture
def page(server, tab):
    """The leaderboard. Only the first test waits for MLflow's scripts to load."""
    tab.goto(server[0])
    return tab


def column(page, name):
    """A column's texts from the top down. It must be in the window, and under nothing."""
    cells = page.locator(f'.ag-cell[col-id="{name}"]')
    cells.nth(7).wait_for()
    placed = cells.evaluate_all(
        "cells => cells.map(cell => [cell.getBoundingClientRect(), cell.innerText])"
    )
    assert max(box["right"] for box, _ in placed) <= WINDOW["width"], name
    assert cells.evaluate_all(IS_ANY_ON_TOP), name
    return [text for _, text in sorted(placed, key=lambda cell: cell[0]["y"])]


def check_leaderboard(page, summary):
    names = summary["model"] + " | " + summary["protocol"]
    shown_names = column(page, "attributes.`Run Name`")  # each follows its colour's code
    assert [text.splitlines()[-1] for text in shown_names] == names.tolist()
    for name in ("rank", "coverage", "log_error", "mape", "bias", "rmse_s"):
        shown = [
            float("nan" if text == "-" else text) for text in column(page, f"metrics.`{name}`")
        ]
        expected = summary[name].astype(float).tolist()
        assert shown == pytest.approx(expected, rel=0.01, nan_ok=True), name


def test_the_leaderboard_is_in_order_and_survives_a_reload_and_back(page, logged):
    summary = evalkit.load_run(logged / "runs/test").summary
    first = summary[summary["protocol"] == "leave-one-gpu-out"].set_index("model")
    assert first["mape"].idxmin() == "patchy" != first.index[0]
    check_leaderboard(page, summary)
    page.reload()
    check_leaderboard(page, summary)

    page.get_by_role("link", name="roofline | leave-one-gpu-out").click()
    page.get_by_text("fold_mape/T4").wait_for()
    page.go_back()
    check_leaderboard(page, summary)

    page.get_by_role("link", name="roofline | leave-one-gpu-out").click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html").first.click()
    report = page.frame_locator("iframe.mlflow-html-iframe")
    report.get_by_role("link", name="Versions and credits").click()
    sync_api.expect(report.locator("#credits")).to_be_in_viewport()
    page.get_by_text("figures", exact=True).click()
    page.get_by_text("leaderboard.png").click()
    page.wait_for_function(
        "[...document.images].some(image => image.naturalWidth > 600 && /^blob:/.test(image.src))"
    )


def test_a_study_logged_while_the_tab_is_open_has_its_columns_with_a_whole_rmse(
    page, logged, monkeypatch
):
    page.locator(".ag-cell").first.wait_for()
    monkeypatch.chdir(logged)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "later")
    run = evalkit.load_run("runs/test")
    run.summary["rmse_s"] = 1.0133433333333333e-07
    log_run(run)
    experiment = client_of(logged).get_experiment_by_name("later").experiment_id
    page.evaluate(f"location.hash = '#/experiments/{experiment}/runs'")
    cell = page.get_by_text("1.0133433333333333e-7").first
    cell.wait_for()
    check_leaderboard(page, run.summary)
    assert cell.evaluate("cell => cell.scrollWidth <= cell.clientWidth")


def test_it_listens_on_loopback_alone(server):
    sockets = [found for member in server[1] for found in member.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}


def test_without_runs_it_says_how_to_get_some(quick_cli):
    done = quick_cli("ui", "--no-browser")
    assert done.returncode == 2
    assert "evalkit run quickstart" in done.stderr
