"""The files that make a folder a standard MLflow model."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema, TensorSpec


def write_mlflow_model(
    folder: Path,
    columns: Sequence[str],
    requirements: Sequence[str],
    metadata: Mapping[str, Any],
) -> None:
    """Write ``MLmodel`` and its environment into an empty folder.

    The model takes any of ``columns``, and gives seconds. MLflow loads it by calling
    ``evalkit._load_pyfunc``.
    """
    # MLflow refuses whole numbers for a `double`, and a blank for a `long`. evalkit's own reader
    # takes both, and says which columns a row lacks.
    inputs = Schema([ColSpec(AnyType(), name, required=False) for name in columns])
    outputs = Schema([TensorSpec(np.dtype(float), (-1,))])
    with warnings.catch_warnings():
        # An example would be the user's own rows, shown to all who can read the registry.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module="evalkit",
            signature=ModelSignature(inputs, outputs),
            pip_requirements=list(requirements),
            metadata=dict(metadata),
        )
