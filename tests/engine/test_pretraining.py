"""`pretrain_on`: which rows a model gets, and that it learns nothing that a fold holds out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run_bare, small_table, write

import evalkit
from evalkit.data.datasets import get_dataset
from evalkit.data.table import CREDITS_ATTRIBUTE
from evalkit.engine.cache import load_cached
from evalkit.engine.fit import build_pretrained, fit_and_predict
from evalkit.pipeline import prepare
from evalkit.protocols.views import make_view


class Remembering(evalkit.Model):
    """Predicts the geometric mean of what it was pretrained on, or else one second."""

    def __init__(self, unused=0):
        self.unused = unused

    def pretrain(self, X, y):
        self.mean_s_ = np.exp(np.log(y).mean())

    def predict(self, X):
        return np.full(len(X), getattr(self, "mean_s_", 1.0))


def other_table(gpus=("Tesla T4", "NVIDIA L4", "L40S", "P100 PCIe 16GB", "B200")):
    rows = [
        {"kernel": kernel, "config": str(n), "gpu": gpu, "operator": operator, "m": n, "k": n}
        for kernel, operator in (("scale", "elementwise"), ("layer_norm", "norm"))
        for gpu in gpus
        for n in (64, 128, 256)
    ]
    return pd.DataFrame(rows).assign(time_s=np.geomspace(1e-4, 1e-2, len(rows)))


def spec_of(offered, split="leave-one-gpu-out", data=None, models=(Remembering,), **keys):
    return {
        "name": "test",
        "data": small_table() if data is None else data,
        "protocols": [{"split": split, "pretrain_on": offered, **keys}],
        "models": list(models),
    }


def offered_rows(*arguments, **keys):
    """The `X` of each fold, or None."""
    plan = prepare(spec_of(*arguments, **keys))
    return {
        fit.fold.name: fit.pretraining and fit.pretraining.take(plan.pretraining_tables)[0]
        for fit in plan.fits
    }


def predictions(spec):
    """Each model's predictions on the first fold, fitted in this process."""
    plan = prepare(spec)
    found = {}
    for (_, name), (fit, *_) in plan.fits_by_model().items():
        model = build_pretrained(fit.entry, *fit.pretraining.take(plan.pretraining_tables), 0)
        view = make_view(plan.data[0].frame, plan.data[0].roles, fit.protocol, fit.fold, 0)
        outcome = fit_and_predict(fit.entry, view, pretrained=model)
        assert outcome.status == "ok", outcome.reason
        found[name] = outcome.values["predicted_s"].tolist()
    return found


def credited(frame, dataset):
    frame.attrs[CREDITS_ATTRIBUTE] = [vars(get_dataset(dataset).credit)]
    return frame


@pytest.mark.parametrize(
    ("split", "keys", "left"),
    [
        ("leave-one-gpu-out", {}, {"T4", "L40S", "P100 PCIe 16GB", "B200"}),
        ("leave-one-gpu-out", {"calibration": 1}, {"T4", "L40S", "P100 PCIe 16GB", "B200"}),
        ("leave-one-architecture-out", {}, {"T4", "P100 PCIe 16GB", "B200"}),
        ("leave-one-group-out", {"group": "architecture"}, {"T4", "P100 PCIe 16GB", "B200"}),
        ("next-generation", {}, {"T4", "P100 PCIe 16GB"}),
    ],
)
def test_a_held_out_gpu_is_left_out_with_all_that_the_split_holds_out(split, keys, left):
    folds = offered_rows([other_table()], split, **keys)
    rows = folds["L4" if "L4" in folds else "Ada"]
    assert set(rows["gpu"]) == left
    assert rows["dataset"].str.startswith("DataFrame").all()
    assert "time_s" not in rows


def test_a_gpu_is_known_by_the_tasks_own_name_for_it_and_by_its_specifications():
    table = small_table().replace({"T4": "node7", "L4": "V100 PCIe 16GB"})
    data = {"source": table, "gpu_names": {"node7": "T4"}}
    folds = offered_rows([other_table(["node7", "V100 PCIe 32GB", "P4"])], data=data)
    assert set(folds["T4"]["gpu"]) == {"V100 PCIe 32GB", "P4"}
    assert set(folds["V100 PCIe 16GB"]["gpu"]) == {"node7", "P4"}


def test_a_split_of_kernels_leaves_out_the_held_out_operator():
    table = small_table()
    table["operator"] = table["kernel"].map({"add": "elementwise"})
    folds = offered_rows([other_table()], "leave-one-kernel-out", data=table)
    assert set(folds["add"]["operator"]) == {"norm"}
    assert len(folds["poly"]) == len(other_table())


def test_the_tasks_own_source_is_never_offered(tmp_path):
    task = credited(small_table(), "amaris2016")
    assert set(
        offered_rows(["rodinia", credited(other_table(), "rodinia")], data=task).values()
    ) == {None}
    small_table().iloc[::2].to_csv(tmp_path / "copy.csv", index=False)
    plan = prepare(spec_of([tmp_path / "copy.csv"]))
    assert not plan.pretraining_tables
    assert [finding.kind for finding in plan.findings] == ["no-pretraining"]


@pytest.mark.parametrize(
    ("offered", "message"),
    [
        ("deepbench", "deepbench is sealed"),
        ({"source": credited(other_table(), "timm")}, "is sealed"),
        ("nuesight", "neither a dataset nor a file"),
    ],
)
def test_a_sealed_or_unknown_dataset_is_refused(offered, message):
    with pytest.raises(evalkit.InputError, match=message):
        prepare(spec_of([offered], models=["roofline"]))


def test_a_model_without_the_method_loads_nothing_and_keeps_its_cached_fits(tmp_path):
    unreadable = write(tmp_path / "other.csv", "no,times\n1,2\n")
    models = ["roofline", {"model": "linear", "per_kernel": True}]
    plans = [prepare(spec_of(offered, models=models)) for offered in ([unreadable], None)]
    for plan in plans:
        load_cached(plan)
    assert [fit.cache_key for fit in plans[0].fits] == [fit.cache_key for fit in plans[1].fits]


def test_other_rows_to_pretrain_on_give_another_key():
    other = other_table()
    keys = set()
    for offered in (None, [other], [other.assign(time_s=2 * other["time_s"])]):
        plan = prepare(spec_of(offered))
        load_cached(plan)
        keys.add(plan.fits[0].cache_key)
    assert len(keys) == 3


def test_scrambling_a_held_out_gpus_times_moves_no_prediction():
    other = other_table()
    models = [Remembering, "pretrained-trees"]

    def with_times_scrambled(gpu):
        factors = np.random.default_rng(0).uniform(1, 300, len(other))
        times = other["time_s"] * np.where(other["gpu"] == gpu, factors, 1)
        return predictions(spec_of([other.assign(time_s=times)], models=models, folds=["T4"]))

    before = with_times_scrambled("none")
    assert with_times_scrambled("Tesla T4") == before
    moved = with_times_scrambled("L40S")
    assert all(moved[name] != before[name] for name in before)


def test_pretraining_passes_through_every_wrapper():
    other = other_table(["P4"]).assign(time_s=0.25, flops=5.5e9, bytes=0.0, peak_flops=5.5e12)
    options = {
        "kernels": {"per_kernel": True},
        "columns": {"features": ["flops"]},
        "tuned": {"tune": {"unused": [1, 2]}, "per_kernel": True},
        "ratio": {"base": "constant"},
    }
    models = [{"name": name, "model": Remembering, **keys} for name, keys in options.items()]
    found = predictions(spec_of([other], models=models, folds=["T4"]))
    # On a base, it learns that the base was right for the other dataset.
    median_s = small_table().query("gpu != 'T4'")["time_s"].median()
    assert found.pop("ratio") == pytest.approx([median_s] * 12)
    assert found == dict.fromkeys(found, pytest.approx([0.25] * 12))


def test_folds_share_a_pretraining_but_not_what_they_then_fit(tmp_path):
    write(
        tmp_path / "mine.py",
        f"""
        import numpy as np, evalkit

        class Counting(evalkit.Model):
            def pretrain(self, X, y):
                with open({str(tmp_path / "calls")!r}, "a") as calls:
                    calls.write("x")
                self.seen_ = [len(X)]

            def fit(self, X, y):
                self.seen_.append(len(X))
                return self

            def predict(self, X):
                return np.full(len(X), float(sum(self.seen_)))
        """,
    )
    spec = spec_of([other_table(["T4", "P4"])], models=[f"{tmp_path}/mine.py:Counting"])
    run = run_bare(spec, tmp_path / "run", jobs=1, cache=False)
    predicted = run.predictions.groupby("gpu")["predicted_s"].max().to_dict()
    assert predicted == {"T4": 6 + 24, "L4": 12 + 24, "H100 SXM": 12 + 24}
    assert Path(tmp_path / "calls").read_text() == "xx"
    assert "Models that pretrain first learned from" in run.info["protocols"][0]["knew"]


def test_fit_pretrains_on_every_gpu():
    other = other_table()
    model = evalkit.fit(spec_of([other]), cross_validate=False)
    expected = np.exp(np.log(other["time_s"]).mean())
    assert model.predict(small_table().drop(columns="time_s")) == pytest.approx([expected] * 36)
