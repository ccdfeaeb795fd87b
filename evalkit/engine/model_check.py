"""Check that a model keeps the contract, in the manner of scikit-learn's ``check_estimator``."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from evalkit._support.errors import NotApplicable, describe
from evalkit.data.columns import KNOWN_ROLES, TARGET
from evalkit.data.simulated import simulated_measurements
from evalkit.data.table import Measurements, in_key_order
from evalkit.engine.fit import BadPrediction, run_model
from evalkit.models.base import clone_model
from evalkit.protocols.folds import make_folds
from evalkit.protocols.views import FoldView, make_view
from evalkit.spec.schema import ProtocolSpec

_PROTOCOLS = (
    ProtocolSpec(split="missing-cells", counters="own"),
    ProtocolSpec(split="random-rows", counters="own"),
    ProtocolSpec(split="leave-one-gpu-out", counters="reference"),
    ProtocolSpec(split="leave-one-kernel-out", counters="none"),
)
_TOLERANCE = 1e-5  # single-precision sums may depend on the size of a batch


def check_model(model: Any, data: pd.DataFrame | None = None) -> None:
    """Try a model under four protocols, and list every way in which it breaks the contract.

    Parameters
    ----------
    model : estimator
        An unfitted instance.
    data : DataFrame, optional
        Measurements, such as `load_dataset` gives, for a model that needs columns of its own.
        Columns that evalkit does not know count as static. By default, a simulated table.

    Raises
    ------
    AssertionError
        With a line for each problem.

    Examples
    --------
    >>> import evalkit
    >>> class TimePerByte(evalkit.Model):
    ...     needs = ("bytes",)
    ...     def predict(self, X):
    ...         return 1e-11 * X["bytes"].to_numpy()
    >>> evalkit.check_model(TimePerByte())
    """
    _check_cloning(model)
    table = simulated_measurements() if data is None else _as_measurements(data)
    problems = []
    declined = []
    for protocol in _PROTOCOLS:
        fold = make_folds(table.frame, table.roles, protocol, 0)[0]
        try:
            problems += _problems(model, make_view(table.frame, table.roles, protocol, fold, 0))
        except NotApplicable as reason:
            declined.append(str(reason))
        except BadPrediction as error:
            problems.append(f"under {protocol.split}, it {error}")
        except Exception as error:
            advice = "To decline, declare `needs` or raise NotApplicable"
            problems.append(f"under {protocol.split}, it raised {describe(error)}. {advice}")
    if len(declined) == len(_PROTOCOLS):
        problems.append(
            f"it declined every protocol ({declined[0]}). Pass `data` that it applies to"
        )
    if problems:
        lines = "".join(f"\n- {problem}" for problem in dict.fromkeys(problems))
        raise AssertionError(f"{type(model).__name__} breaks the contract:{lines}")


def _check_cloning(model: Any) -> None:
    if isinstance(model, type):
        raise TypeError(f"check_model takes an instance, such as {model.__name__}()")
    try:
        clone(model)
    except Exception as error:
        raise AssertionError(
            f"{type(model).__name__} cannot be cloned. Derive it from evalkit.Model, with a "
            f"constructor that only stores its arguments. ({describe(error)})"
        ) from None


def _as_measurements(data: pd.DataFrame) -> Measurements:
    roles = {name: KNOWN_ROLES.get(name, "static") for name in data}
    return Measurements(in_key_order(data), roles)


def _problems(template: Any, view: FoldView) -> list[str]:
    """Fit two copies of a model on a fold, and list the ways in which they break the contract."""
    model = clone_model(template, view.context)
    outcome = run_model(model, view)
    assert outcome.values is not None
    predicted = outcome.values[TARGET.predicted].to_numpy()

    twin = clone_model(template, view.context)
    params = repr(twin.get_params(deep=False))
    train = view.train.copy()
    times = view.times.copy()
    held_out = view.held_out.copy()
    problems = []
    if twin.fit(train, times) is not twin:
        problems.append("fit must return the model")
    if not _agree(twin.predict(held_out), predicted):
        problems.append(
            "two fits with one seed disagree: use `random_state` or `self.context.seed`"
        )
    if not all(
        (train.equals(view.train), times.equals(view.times), held_out.equals(view.held_out))
    ):
        problems.append("it changes the table or the times that it is given")
    if repr(twin.get_params(deep=False)) != params:
        problems.append("fit changes its parameters")

    half_reversed = np.arange(len(held_out))[::-2]
    if not _agree(model.predict(view.held_out.iloc[half_reversed]), predicted[half_reversed]):
        problems.append("a row's prediction depends on the other rows, their order, or the index")
    causes = outcome.causes
    if causes is not None and not _agree(causes.sum(axis=1, min_count=1), predicted):
        problems.append("its causes do not add up to its prediction")
    return problems


def _agree(times: Any, expected: np.ndarray) -> bool:
    return bool(np.allclose(np.ravel(times), expected, rtol=_TOLERANCE, atol=0, equal_nan=True))
