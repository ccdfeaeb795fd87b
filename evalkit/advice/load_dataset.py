"""``evalkit.load_dataset``, which loads a dataset, a file or a DataFrame as a run would."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from evalkit._support.errors import InputError, unknown
from evalkit._support.events import listener
from evalkit.advice.guesses import guess_data_spec
from evalkit.data.datasets import dataset_names
from evalkit.data.load import load_measurements
from evalkit.data.table import CREDITS_ATTRIBUTE, ROLES_ATTRIBUTE
from evalkit.spec.schema import DataSpec, FrameSource


def load_dataset(name: str | os.PathLike[str] | pd.DataFrame, **keys: Any) -> pd.DataFrame:
    """Load a public dataset, or your own measurements, as the table that a run would use.

    Spikes and impossible rows are left out, with a message. ``drop=[]`` keeps them.

    Parameters
    ----------
    name : str, path or DataFrame
        A name from ``evalkit list datasets``, which is downloaded on first use; or a table or a
        profiler's export. Unless ``columns`` or ``roles`` is given, those of a table's own columns
        that describe the work are guessed, as by ``evalkit run FILE``.
    **keys
        Keys of a spec's ``data``, such as ``gpu``, ``where`` or ``configs_per_kernel``.

    Returns
    -------
    DataFrame
        A row for each workload on each GPU, with ``time_s`` in seconds and the GPU's
        specifications. Its ``attrs`` keep the columns' roles for ``evalkit.run``.

    Examples
    --------
    >>> import pandas as pd
    >>> mine = pd.DataFrame({"Kernel": ["copy"], "Time (ms)": [1.5]})
    >>> load_dataset(mine, gpu="Tesla T4")[["kernel", "gpu", "time_s", "bandwidth_gb_s"]]
      kernel gpu  time_s  bandwidth_gb_s
    0   copy  T4  0.0015           320.0
    """
    spec = _validate_keys({"source": name} | keys)
    (source,) = spec.source
    if isinstance(source, FrameSource):
        needs_guesses = ROLES_ATTRIBUTE not in source.frame.attrs
    else:
        needs_guesses = source not in dataset_names() and Path(source).is_file()
    if needs_guesses and not spec.columns and not spec.roles:
        table = source if isinstance(source, FrameSource) else Path(source)
        spec = _validate_keys(guess_data_spec([table], stated=keys).keys)
    data = load_measurements(spec, audited=False)
    for finding in data.findings:
        if finding.kind == "dropped":
            listener().say(finding.message, finding.level)
    data.frame.attrs = {
        ROLES_ATTRIBUTE: data.roles,
        CREDITS_ATTRIBUTE: [asdict(credit) for credit in data.credits],
    }
    return data.frame


def _validate_keys(keys: dict[str, Any]) -> DataSpec:
    for key in keys:
        if key not in DataSpec.model_fields:
            raise InputError(unknown("key", key, DataSpec.model_fields))
    try:
        return DataSpec(**keys)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"`{problem['loc'][0]}` is not valid: {problem['msg']}.") from None
