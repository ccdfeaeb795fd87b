"""The one function that fits a model, as `fit` and `predict` use it: fit once, and ask later."""

import numpy as np
import pandas as pd
import pytest

import evalkit
from evalkit.engine.fit import BadPrediction, CheckedModel, fit_model
from evalkit.protocols.views import Context, FoldView

ROWS = pd.DataFrame({"bytes": [4.0, 1.0, 2.0]}, index=[2, 0, 7])
VIEW = FoldView(ROWS, ROWS["bytes"], ROWS, Context(seed=5))


class Random(evalkit.Model):
    needs = ("bytes",)

    def fit(self, X, y):
        self.scale_ = np.random.uniform(1, 2)
        X["bytes"] = 0.0
        return self

    def predict(self, X):
        return self.scale_ * X["bytes"].sort_values()


class Answers:
    def __init__(self, **answers):
        for method, answer in ({"predict": [1, 1, 1]} | answers).items():
            setattr(self, method, lambda rows, answer=answer: answer)


def test_a_fit_is_seeded_and_leaves_the_callers_generator_and_rows_alone():
    np.random.seed(1)
    model = fit_model(Random(), VIEW)
    assert np.random.uniform() == np.random.RandomState(1).uniform()
    scale = np.random.RandomState(5).uniform(1, 2)
    assert model.predict(ROWS)["predicted_s"].tolist() == [4 * scale, scale, 2 * scale]


def test_a_model_is_not_fitted_for_rows_that_lack_what_it_needs():
    with pytest.raises(evalkit.NotApplicable, match="needs bytes"):
        fit_model(Random(), FoldView(ROWS, ROWS["bytes"], ROWS[[]], Context()))


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ({"predict": [1, 0, 1]}, "zero or less for 1 of 3"),
        ({"predict": [1, np.inf, 1]}, "infinity for 1 of 3"),
        ({"predict": [1, 1]}, "one value for each"),
        ({"interval": ([2, 2, 2], [1, 3, 3])}, "low end is above"),
        ({"causes": pd.DataFrame({"dram": [1]})}, "one row for each"),
    ],
)
def test_a_bad_answer_is_refused(answers, message):
    model = CheckedModel(Answers(**answers))
    with pytest.raises(BadPrediction, match=message):
        model.predict(ROWS)
        model.causes(ROWS)
