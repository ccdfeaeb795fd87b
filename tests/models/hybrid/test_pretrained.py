"""The shipped parameters: what their file holds, and what the hybrid does with them."""

import numpy as np
import pandas as pd
import pytest
from helpers import small_table

from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.specifications import with_specifications
from evalkit.models.hybrid.model import Hybrid
from evalkit.models.hybrid.pretrained import PATH, load_pretrained
from evalkit.models.hybrid.rows import RowFeatures
from evalkit.operators.shapes import with_work

NO_ROWS = pd.DataFrame(columns=["kernel", "config", "gpu"], dtype="str")


def gemms(gpu, sizes, **changes):
    rows = pd.DataFrame({"m": sizes, "n": sizes, "k": sizes, "config": map(str, sizes)})
    rows = rows.assign(**{"kernel": "gemm", "operator": "gemm", "precision": "bf16"} | changes)
    return with_specifications(with_work(rows.assign(gpu=gpu)), load_catalogue())[0]


@pytest.fixture(scope="module")
def model():
    return Hybrid(pretrained=True).fit(NO_ROWS, [])


def test_the_file_is_small_holds_no_pickle_and_is_saved_as_it_is_read(tmp_path):
    assert PATH.stat().st_size < 1_000_000
    load_pretrained().save(tmp_path / "again.npz")
    with np.load(PATH, allow_pickle=False) as first, np.load(tmp_path / "again.npz") as second:
        assert first.files == second.files
        assert all(first[name].dtype != object for name in first.files)
    rows = load_pretrained(tmp_path / "again.npz").factors.logs
    pd.testing.assert_frame_equal(rows, load_pretrained().factors.logs)


@pytest.mark.parametrize("gpu", ["A100 SXM 80GB", "H200 SXM", "B200", "RTX 4090", "MI300X"])
def test_a_large_gemm_reaches_a_usual_share_of_the_peak(model, gpu):
    rows = gemms(gpu, [8192])
    share = rows["flops"] / rows["peak_flops"] / model.predict(rows)
    assert 0.4 < share[0] < 1.05


def test_it_adapts_to_what_the_user_measured(model):
    measured = gemms("H100 SXM", [1024, 2048, 4096, 8192])
    adapted = Hybrid(pretrained=True).fit(measured, 3 * model.predict(measured))
    for asked in (gemms("H100 SXM", [3072]), gemms("H200 SXM", [4096])):
        assert adapted.predict(asked) == pytest.approx(3 * model.predict(asked), rel=0.2)


def test_it_says_what_is_outside_and_is_less_sure_there(model):
    cases = [
        (gemms("H100 SXM", [4096]), []),
        (gemms("H100 SXM", [4_000_000]), ["shape"]),
        (gemms("H100 SXM", [4096], precision="fp64"), ["precision"]),
        (gemms("MI300X", [4096]), ["gpu"]),
    ]
    widths = []
    for rows, expected in cases:
        outside = model.outside(rows).iloc[0]
        assert outside.index[outside].tolist() == expected
        low, high = model.interval(rows)
        widths.append(high[0] / low[0])
    assert widths[0] < min(widths[1:])


def test_in_a_comparison_it_declines_the_gpus_that_it_was_pretrained_on(fit_folds):
    table = small_table().replace({"gpu": {"L4": "RTX 4090"}})
    folds = fit_folds(table, {"model": "hybrid", "params": {"pretrained": True}})
    assert {rows["gpu"][0]: outcome.status for rows, outcome in folds} == {
        "H100 SXM": "not-applicable",
        "RTX 4090": "ok",
        "T4": "not-applicable",
    }


def test_the_stored_trees_read_their_own_dimensions_whatever_others_a_table_has():
    rows = gemms("H100 SXM", [512, 4096])
    columns = ["added_later", *reversed(load_pretrained().dimensions)]
    usual, reordered = (
        load_pretrained().correction(RowFeatures.of(rows.assign(added_later=7), names))
        for names in (load_pretrained().dimensions, columns)
    )
    assert usual.any()
    assert usual.tolist() == reordered.tolist()
