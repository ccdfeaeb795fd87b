"""The files of a report, its options, and comparing runs."""

import json
import os
import shutil
import subprocess
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import run_bare, small_table, spec_for, write
from PIL import Image
from report.inspecting import QUICK, contents, view_of

import evalkit
from evalkit.pipeline import prepare
from evalkit.report import write_report
from evalkit.report.comparison import Comparison
from evalkit.report.plotting import layout
from evalkit.report.registry import figures_of_kind
from evalkit.report.render import save_figures
from evalkit.spec.schema import ReportSpec


@pytest.fixture(scope="module")
def whole(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    options = {"protocols": "leave-one-gpu-out", "figures": "all", "dpi": 50}
    return write_report(small, folder, jobs=1, **options).parent


def test_eight_figures_in_three_formats_each_with_its_table(whole):
    figures = json.loads((whole / "report.json").read_bytes())["figures"]
    assert len(figures) >= 8
    for figure in figures:
        assert [name[-3:] for name in figure["files"] if (whole / name).stat().st_size] == [
            "pdf",
            "png",
            "svg",
            "csv",
        ]
    boxes = pd.read_csv(whole / "figures/accuracy-boxes.csv")
    assert boxes.groupby("model")["n"].sum().tolist() == [36, 36, 36]


def test_another_process_on_every_core_writes_the_same_bytes(small, whole, cli, tmp_path):
    elsewhere = {"PYTHONHASHSEED": "7", "SOURCE_DATE_EPOCH": "5", "MATPLOTLIBRC": str(tmp_path)}
    write(tmp_path / "matplotlibrc", "font.size: 20\npdf.fonttype: 3\n")
    done = cli(
        "report",
        small.path,
        "--to",
        "again",
        "--protocol=leave-one-gpu-out",
        "--dpi=50",
        "--figure=all",
        env=elsewhere,
    )
    assert "roofline is first of 3 ranked models, with a MAPE of 52.9%" in " ".join(
        done.stdout.split()
    )
    assert contents(tmp_path / "again") == contents(whole)


def test_every_font_is_embedded_truetype(whole):
    if not shutil.which("pdffonts"):
        pytest.skip("needs pdffonts, from Poppler")
    for path in whole.glob("figures/*.pdf"):
        fonts = subprocess.check_output(["pdffonts", path], text=True).splitlines()[2:]
        assert fonts and all("TrueType" in font and font.split()[-5] == "yes" for font in fonts)


def pixels(folder):
    return np.asarray(Image.open(folder / "figures/leaderboard.png").convert("RGB"), int)


def test_a_png_has_white_paper_and_the_chosen_colours(small, quick_cli, tmp_path):
    flags = ["--color", "linear=#00aa00", "--color", "analytical=navy", "--figure", "leaderboard"]
    assert quick_cli("report", small.path, "--to", "out", "--format=png", *flags).returncode == 0
    image = pixels(tmp_path / "out")
    assert image[0, 0].tolist() == [255, 255, 255]

    def area(colour):
        return (np.abs(image - colour).max(axis=2) <= 8).sum()

    assert area([0, 170, 0]) > 200 and area([0, 0, 128]) > 200
    assert area([213, 94, 0]) == 0  # the analytical family's usual one


def test_grayscale_is_grey(small, tmp_path):
    figures = ["leaderboard", "model-fold", "error-size", "predicted-measured", "accuracy-boxes"]
    options = QUICK | {"protocols": "leave-one-gpu-out", "width": "one-column"}
    options |= {"figures": figures, "style": "grayscale", "colors": {"linear": "red"}}
    write_report(small, tmp_path, jobs=1, **options)
    images = [Image.open(path).convert("RGB") for path in tmp_path.glob("figures/*.png")]
    assert len(images) >= len(figures)
    assert max(np.ptp(np.asarray(image, int), axis=2).max() for image in images) == 0


def test_the_specs_section_applies_and_flags_override_it(opencl, tmp_path, quick_cli):
    flags = ["--to", "wide", "--width", "5", "--label", "roofline=R & D"]
    assert quick_cli("report", opencl.path, *flags).returncode == 0
    for folder, width, label in (
        (opencl.path, 170, "| Roof |"),
        (tmp_path / "wide", 250, r"| R \& D |"),
    ):
        image = Image.open(folder / "figures/leaderboard.png")
        table = (folder / "tables/leaderboard.md").read_text("utf-8")
        assert (image.width, image.convert("RGB").getpixel((0, 0))) == (width, (255, 238, 204))
        assert label in table and "forest" not in table


def test_any_letter_of_the_font_is_drawn_and_a_missing_one_is_reported(small, tmp_path):
    options = QUICK | {"figures": "families"}
    with warnings.catch_warnings(action="error", category=UserWarning):
        write_report(small, tmp_path / "greek", labels={"linear": "Pöppl λ"}, **options)
    with pytest.warns(UserWarning, match="families: the font lacks some letters"):
        write_report(small, tmp_path / "kanji", labels={"linear": "線形"}, **options)


def test_a_drawing_process_that_dies_is_reported(small, tmp_path):
    view = view_of(small)
    (spec,) = figures_of_kind(view, "families")
    here = os.getpid()

    def draw(options, table):
        return layout.single(1, 1)[0] if os.getpid() == here else os._exit(1)

    specs = [replace(spec, draw=draw, name=f"figure-{number}") for number in range(6)]
    with pytest.raises(evalkit.InputError, match="drawing figures died"):
        save_figures(specs, view.plot_options, tmp_path, jobs=2)


def test_a_mistake_in_the_specs_section_is_found_before_any_fit(tmp_path):
    small_table().to_csv(tmp_path / "t.csv", index=False)
    text = "data: t.csv\nprotocols: leave-one-gpu-out\nmodels: roofline\n"
    text += "report:\n  figures: [leaderbord]\n"
    with pytest.raises(
        evalkit.InputError, match=r'line 5: unknown figure "leaderbord". Did you mean "leaderboard"'
    ):
        prepare(write(tmp_path / "spec.yaml", text))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "rooflin"], 'Did you mean "roofline"?'),
        (["--width", "wide"], "one-column, two-column, or a number"),
        (["--style", "gplot"], 'Did you mean "ggplot"?'),
        (["--format", "gif"], "'pdf', 'png' or 'svg'"),
        (["--label", "linear"], "give a name and its text"),
        (["--label", "linear=roofline"], "two models would be labelled"),
        (["--metric", "mapes"], 'Did you mean "mape"?'),
        (["--by", "kernels"], 'Did you mean "kernel"?'),
        (["--color", "linear=blurple"], "blurple"),
        (["missing"], "no such folder"),
    ],
)
def test_bad_flags(small, quick_cli, tmp_path, flags, message):
    done = quick_cli("report", small.path, "--to", "out", *flags)
    assert done.returncode == 2 and message in " ".join(done.stderr.split())
    assert not (tmp_path / "out").exists()


def test_a_figure_that_the_run_cannot_support_says_what_it_needs(small):
    with pytest.raises(evalkit.InputError, match="needs the split from-one-gpu"):
        evalkit.report.source_target(small)


def test_a_run_with_no_score_still_has_a_page(small, tmp_path):
    page = write_report(small, tmp_path, models="bsp").read_text("utf-8")
    assert (
        "No model has a score under leave-one-gpu-out" in page
        and "which the data does not have" in page
    )


def test_comparing_runs_warns_of_what_differs(small, quick_cli, tmp_path):
    small_table().iloc[1:].to_csv(tmp_path / "t.csv", index=False)
    other = run_bare(
        spec_for("t.csv", "roofline", {"split": "leave-one-gpu-out", "calibration": 1}),
        "other",
        jobs=1,
    )
    done = quick_cli("report", small.path, "other", "--to", "both", "--format=png", "--dpi=50")
    for place in (
        " ".join(done.stderr.split()),
        (tmp_path / "both/report.html").read_text("utf-8"),
    ):
        assert "The data differ" in place and "`calibration` is 0 in small and 1 in other" in place
        assert "leave-one-kernel-out is not in other" in place
    table = pd.read_csv(tmp_path / "both/tables/comparison.csv").query("model == 'roofline'")
    assert table["mape"].tolist()[:2] == pytest.approx(
        [small.summary["mape"][0], other.summary["mape"][0]]
    )
    twin = evalkit.load_run(shutil.copytree(other.path, tmp_path / "twin"))
    assert Comparison([other, twin], ReportSpec()).warnings == []
