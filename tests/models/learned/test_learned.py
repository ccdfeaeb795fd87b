"""The learned models, on their sources' examples and on invented tables whose answer is known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import spec_for
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.interpolate import CubicSpline

from evalkit import InputError, NotApplicable, load_dataset
from evalkit.models.learned import eiger, karami, stargazer
from evalkit.models.learned._least_squares import adjusted_r2
from evalkit.models.learned.karami import regress
from evalkit.models.learned.mangrove import Mangrove
from evalkit.models.learned.matrix_factorization import MatrixFactorization
from evalkit.models.learned.neighbours import Neighbours
from evalkit.models.learned.neural_cf import NeuralCf
from evalkit.models.learned.neusight import NeuSight
from evalkit.models.learned.scaling_clusters import ScalingClusters
from evalkit.pipeline import prepare

COLLABORATIVE = [Neighbours(), MatrixFactorization(), NeuralCf()]


def cells(matrix):
    rows = [
        (f"k{a}", "c", f"g{s}", time) for (a, s), time in np.ndenumerate(np.array(matrix, float))
    ]
    return pd.DataFrame(rows, columns=["kernel", "config", "gpu", "time_s"])


def predicted(model, rows, held_out):
    X = rows.drop(columns="time_s")
    return model.fit(X[~held_out], rows["time_s"][~held_out]).predict(X[held_out])


def mape(model, rows, held_out):
    return (
        100
        * np.abs(predicted(model, rows, held_out) / rows["time_s"][held_out].to_numpy() - 1).mean()
    )


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [(MatrixFactorization(rank=0, penalty=0), 1e-9), (Neighbours(), 1e-9), (NeuralCf(), 0.03)],
)
def test_a_matrix_of_rank_one_is_completed(model, tolerance):
    rows = cells([[1, 2, 4], [3, 6, np.nan]])
    assert predicted(model, rows, rows["time_s"].isna()) == pytest.approx(12, rel=tolerance)


@pytest.mark.parametrize("model", [*COLLABORATIVE, NeuralCf(target="ips", memory_heads=True)])
def test_kernels_that_favour_different_gpus_are_told_apart(model):
    kernels, gpus = np.resize([1, -1], 12), np.linspace(-0.7, 0.7, 8)
    rows = cells(np.exp(np.arange(12)[:, None] + np.outer(kernels, gpus)))
    rows = rows.assign(warp_instructions=1e6, global_load_requests=1e4, global_store_requests=1e3)
    held_out = rows.index.isin([0, 15, 17, 30, 47, 48])
    assert mape(model, rows, held_out) < mape(MatrixFactorization(rank=0), rows, held_out) / 3


@pytest.mark.parametrize("model", COLLABORATIVE)
@pytest.mark.parametrize(
    ("name", "value", "word"), [("gpu", "g2", "GPU"), ("kernel", "k1", "kernel")]
)
def test_a_collaborative_model_declines_what_it_has_never_seen(model, name, value, word):
    rows = cells([[1, 2, 4], [3, 6, 12]])
    with pytest.raises(NotApplicable, match=f"knows a {word} only by its measured times.*{value}"):
        predicted(model, rows, rows[name] == value)


@pytest.mark.parametrize(
    ("model", "size"), [(MatrixFactorization(), 2), (NeuralCf(dimensions=3, steps=5), 3)]
)
def test_embeddings_have_a_row_for_each_kernel_and_gpu(model, size):
    rows = cells([[1, 2, 4], [3, 5, 17]])
    table = model.fit(rows.drop(columns="time_s"), rows["time_s"]).tables()["embeddings"]
    assert list(table) == ["kind", "name", *(f"dim_{at + 1}" for at in range(size))]
    assert table.groupby("kind")["name"].agg(list).to_dict() == {
        "gpu": ["g0", "g1", "g2"],
        "kernel": ["k0", "k1"],
    }


def test_adjusted_r2():
    assert adjusted_r2(0.9, n=20, p=3) == pytest.approx(0.88125)


def test_eiger_selects_the_terms_that_made_the_data():
    x = np.random.default_rng(0).uniform(1, 30, (200, 3))
    fit = eiger.select_forward(eiger.pool(x), 2 * x[:, 0] * x[:, 1] + 300 / x[:, 2] ** 2, 1e-6)
    assert dict(zip(fit.terms, fit.weights, strict=True)) == pytest.approx(
        {"PC1 * PC2": 2, "PC3^-2": 300}
    )


def test_varimax_undoes_a_rotation():
    simple = np.array([[1, 0], [1, 0], [1, 0], [0, 1], [0, 1.0]])
    turned = simple @ np.array([[np.cos(0.5), -np.sin(0.5)], [np.sin(0.5), np.cos(0.5)]])
    np.testing.assert_allclose(np.abs(eiger.varimax(turned)), simple, atol=1e-3)


def test_eiger_fits_each_cluster_apart():
    size = np.r_[np.linspace(1, 9, 20), np.linspace(101, 109, 20)]
    rows = pd.DataFrame(
        {"problem_size": size, "time_s": np.where(size < 50, 3 * size**2, 7 / size)}
    )
    assert mape(eiger.Eiger(clusters=2), rows, rows.index % 5 == 2) < 1e-6


@pytest.mark.parametrize(
    ("levels", "knots"),
    [
        ([1, 2, 4, 8, 16], [2, 4, 8]),
        ([16, 32, 64], [32]),
        ([10, 20, 30, 40], [20, 30]),
        ([1, 2], []),
    ],
)
def test_stargazers_knots(levels, knots):
    assert stargazer.interior_knots(np.array(levels, float)).tolist() == pytest.approx(knots)


@given(st.lists(st.floats(-9, 9), min_size=5, max_size=5))
def test_stargazers_basis_spans_the_natural_splines(heights):
    levels, x = np.array([1.0, 2, 4, 8, 16]), np.linspace(1, 16, 40)
    basis = np.column_stack([np.ones(40), stargazer.Spline(levels)(x)])
    wanted = CubicSpline(levels, heights, bc_type="natural")(x)
    assert basis.shape[1] == 5
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, wanted)[0], wanted, atol=1e-8)


def test_stargazer_finds_an_interaction_and_skips_an_idle_parameter():
    levels = product([1.0, 2, 4, 8, 16], [10.0, 20, 30, 40], [32.0, 64])
    rows = pd.DataFrame(levels, columns=["problem_size", "blocks", "threads_per_block"]).assign(
        kernel="k"
    )
    rows["time_s"] = 5 + rows["problem_size"] * rows["blocks"]
    model = stargazer.Stargazer()
    assert mape(model, rows, rows.index % 7 == 0) < 1e-6
    assert model.tables()["terms"]["term"].tolist() == [
        "problem_size",
        "blocks",
        "problem_size * blocks",
    ]


def test_karamis_significance_test_agrees_with_scipy():
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    (_, slope), (_, p_value) = regress(x[:, None], 0.3 * x + noise)
    expected = stats.linregress(x, 0.3 * x + noise)
    assert (slope, p_value) == pytest.approx((expected.slope, expected.pvalue))


@pytest.fixture(scope="module")
def counted():
    """Time is instructions x loads for each / occupancy. Stores do not matter."""
    random = np.random.default_rng(0)
    kinds = {
        "loads": (0.4, 0.9),
        "loads too": (0.35, 0.85),
        "idle": (0.02, 0.1),
        "fine": (0.02, 0.9),
    }
    rows = pd.DataFrame(
        {
            "kernel": np.repeat(list(kinds), 30),
            "warp_instructions": 2 ** random.uniform(15, 25, 120),
        }
    )
    loads, occupancy = np.array([kinds[name] for name in rows["kernel"]]).T * random.uniform(
        0.9, 1.1, (2, 120)
    )
    return rows.assign(
        global_load_requests=rows["warp_instructions"] * loads,
        global_store_requests=rows["warp_instructions"] * random.uniform(0.01, 0.02, 120),
        achieved_occupancy=occupancy,
        time_s=1e-9
        * rows["warp_instructions"]
        * loads
        / (1 + occupancy)
        * random.lognormal(0, 0.01, 120),
    )


@pytest.mark.parametrize("variant", ["signed", "plain"])
def test_karami_finds_the_counters_that_matter(counted, variant):
    model = karami.Karami(variant=variant, significance=0.001)
    assert mape(model, counted, counted.index % 4 == 0) < 2
    tables = model.tables()
    signs = np.sign(tables["coefficients"].set_index("counter")["coefficient"]).to_dict()
    assert signs == {"warp_instructions": 1, "global_load_requests": 1, "achieved_occupancy": -1}
    assert tables["coefficients"]["p_value"].between(0, 0.001).all()


def test_karami_ranks_each_kernels_bottleneck(counted):
    tables = karami.Karami().fit(counted.drop(columns="time_s"), counted["time_s"]).tables()
    first = tables["bottlenecks"].query("rank == 1").set_index("kernel")["group"]
    assert (first["loads"], first["idle"]) == ("global memory", "occupancy")


def test_karami_blames_global_memory_for_the_uncoalesced_kernels(mirror):
    rows = load_dataset("amaris2016").dropna(subset=["global_load_transactions", "l2_bytes"])
    for kernel in ("MMGU", "MAU"):
        model = karami.Karami()
        predicted(model, rows, rows["kernel"] == kernel)
        assert model.tables()["bottlenecks"].iloc[0][["kernel", "group"]].tolist() == [
            kernel,
            "global memory",
        ]


def test_karami_finds_an_unknown_kernels_nearest_known_one(counted):
    model = karami.Karami(variant="components", variance=1)
    assert mape(model, counted, counted["kernel"] == "loads too") < 3
    tables = model.tables()
    assert tables["nearest"][["kernel", "nearest"]].to_numpy().tolist() == [["loads too", "loads"]]
    squares = (tables["loadings"]["loading"] ** 2).groupby(tables["loadings"]["component"]).sum()
    assert (squares / squares.sum()).tolist() == pytest.approx(
        tables["scree"]["variance_share"].tolist()
    )


def test_mangrove_has_a_forest_for_each_gpu(simulated):
    rows = simulated.frame.copy()
    rows["time_s"] = np.where(rows["gpu"] == "T4", 2.0, 7.0)
    assert mape(Mangrove(n_estimators=4), rows, rows.index % 3 == 0) < 1e-9
    with pytest.raises(NotApplicable, match="one forest for each GPU"):
        predicted(Mangrove(), rows, rows["gpu"] == "T4")


@pytest.fixture(scope="module")
def rooflines():
    """Two kernels on four invented GPUs, each at half its own roof. Every size is whole waves."""
    gpus = [("a", 1e11, 4e12), ("b", 4e11, 2e12), ("c", 8e11, 16e12), ("d", 2e11, 10e12)]
    work = [
        (name, str(n), n * 2.0**22 * each, n * 2.0**22)
        for name, each in (("m", 1), ("f", 900))
        for n in range(1, 13)
    ]
    names = ["kernel", "config", "flops", "bytes", "gpu", "bandwidth_bytes_s", "peak_flops"]
    rows = pd.DataFrame([(*w, *g) for w, g in product(work, gpus)], columns=names).assign(
        sm_count=16, l2_mib=4
    )
    bound = np.maximum(
        rows["flops"] / rows["peak_flops"], rows["bytes"] / rows["bandwidth_bytes_s"]
    )
    return rows.assign(time_s=2 * bound)


@pytest.mark.parametrize("model", [ScalingClusters(clusters=2), NeuSight()])
def test_each_kernel_follows_its_own_roof_to_a_new_gpu(rooflines, model):
    assert mape(model, rooflines, rooflines["gpu"] == "d") < 5


def test_neusight_never_beats_the_roofline(rooflines):
    held_out = rooflines["gpu"] == "d"
    times = predicted(NeuSight(), rooflines.assign(time_s=rooflines["time_s"] / 100), held_out)
    assert times == pytest.approx(rooflines["time_s"][held_out].to_numpy() / 2, rel=0.01)


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [
        ("mwp-cwp", {"variant": "corected"}, 'Did you mean "corrected"'),
        ("neural-cf", {"target": "speed"}, "Choose from: time, ips"),
        ("matrix-factorization", {"rank": 1.5}, "`rank` is 1.5. Give a whole number"),
    ],
)
def test_a_bad_parameter_is_refused_before_any_fit(simulated_csv, model, params, message):
    with pytest.raises(InputError, match=message):
        prepare(spec_for(simulated_csv, [{"model": model, "params": params}]))
