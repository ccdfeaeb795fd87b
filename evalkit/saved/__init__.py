"""The folder in which a fitted model is saved, which is also an MLflow model."""

from typing import Any


def _load_pyfunc(path: str) -> Any:
    """What ``mlflow.pyfunc.load_model`` calls. Saved models name this module, so it must stay."""
    from evalkit import load_model

    return load_model(path)
