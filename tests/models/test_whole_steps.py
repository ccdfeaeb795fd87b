"""Any model of workloads, scored on whole steps. The steps here are invented."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from evalkit import InputError, Model, NotApplicable
from evalkit.data.specifications import with_specifications
from evalkit.data.steps import IN_STEP, step_of
from evalkit.engine.fit import run_model
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.models.analytical.roofline import Roofline
from evalkit.models.whole_steps import for_steps
from evalkit.operators.shapes import with_work
from evalkit.protocols.folds import make_folds
from evalkit.protocols.views import make_view
from evalkit.spec.schema import ProtocolSpec

A100 = "A100 SXM 80GB"
PRODUCT = {"kernel": "product", "operator": "gemm", "m": 4096, "n": 4096, "k": 4096}
SUM = {"kernel": "sum", "operator": "elementwise", "m": 1e6, "tensors": 3}
PRODUCT_S = 2 * 4096**3 / 312e12
SUM_S = 3 * 4 * 1e6 / 2039e9


def table():
    """Two workloads and a step on each of three GPUs. The step has five products and seven sums."""
    launches = pd.DataFrame([PRODUCT, SUM, PRODUCT]).assign(precision=["bf16", "fp32", "bf16"])
    launches = with_work(launches)
    step = step_of(launches.assign(count=[2, 7, 3])) | {"kernel": "step"}
    alone = launches.head(2).assign(library="cublas", causal=0.0)
    workloads = pd.concat([alone, pd.DataFrame([step])]).assign(config="one", time_s=1e-3)
    rows = workloads.join(pd.Series([A100, "H100 SXM", "L4"], name="gpu").to_frame(), how="cross")
    return with_specifications(rows, built_in_catalogue())[0]


def view(rows=None, **keys):
    rows = table() if rows is None else rows
    roles = dict.fromkeys(rows, "static") | {"time_s": "timing"}
    protocol = ProtocolSpec(split="whole-steps", counters="none", folds=[A100], **keys)
    (fold,) = make_folds(rows, roles, protocol, 0)
    return make_view(rows, roles, protocol, fold, 0)


def run(model):
    fold = view()
    return run_model(for_steps(model, fold), fold)


def test_a_step_is_the_sum_of_its_workloads_each_at_its_own_peak():
    outcome = run(Roofline())
    assert outcome.values["predicted_s"].tolist() == pytest.approx([5 * PRODUCT_S + 7 * SUM_S])
    causes = outcome.causes.iloc[0]
    assert (causes["compute"], causes["dram"]) == pytest.approx((5 * PRODUCT_S, 7 * SUM_S))


def test_a_model_sees_workloads_with_the_same_columns_and_never_a_step():
    class Watching(Model):
        seen: ClassVar[list] = []

        def fit(self, X, y):
            self.seen.append(X)
            return self

        def predict(self, X):
            self.seen.append(X)
            return np.ones(len(X))

        def interval(self, X):
            return np.full(len(X), 0.5), np.full(len(X), 2.0)

    assert run(Watching()).values.iloc[0].tolist() == [12, 6, 24]
    train, asked = Watching.seen
    assert list(train) == list(asked)
    assert set(train["kernel"]) == set(asked["kernel"]) == {"product", "sum"}
    assert set(train["gpu"]) == {"H100 SXM", "L4"}
    assert (train["causal"] == 0).all()
    assert train[IN_STEP].isna().all()
    assert (asked[IN_STEP] == 1).all()


def test_a_step_with_a_declined_workload_is_not_predicted():
    class ProductsOnly(Model):
        def predict(self, X):
            return np.where(X["operator"] == "gemm", 1.0, np.nan)

    with pytest.raises(NotApplicable, match="declines sum"):
        run(ProductsOnly())


def test_a_negative_time_cannot_hide_in_a_sum():
    class Negative(Model):
        def predict(self, X):
            return np.where(X["operator"] == "gemm", 1.0, -0.001)

    with pytest.raises(ValueError, match="zero or less"):
        run(Negative())


def test_no_fold_trains_on_an_unseen_gpu():
    assert set(view(params={"unseen": ["NVIDIA L4"]}).train["gpu"]) == {"H100 SXM"}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"params": {"unseen": ["T4"]}}, 'GPU "T4"'),
        ({"params": {"unsen": ["L4"]}}, 'Did you mean "unseen"'),
        ({"calibration": 1}, "would change nothing"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        view(**keys)


def test_the_split_needs_both_steps_and_workloads():
    with pytest.raises(InputError, match="needs steps to score and workloads"):
        view(table().query("kernel == 'step'"))
