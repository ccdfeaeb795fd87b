"""The ``external`` model, which returns the predictions of an outside tool."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import InputError, NotApplicable
from evalkit.models.base import Model, Times
from evalkit.models.external.command import arguments_of, run_command
from evalkit.models.external.logs import log_files, match_logs
from evalkit.models.external.table import match_table, read_predictions

_OUTPUT = "the command's output"


class External(Model):
    """The predictions of an outside tool: a table, a simulator's logs, or a command.

    Give one of the three.

    Parameters
    ----------
    table : str, optional
        A file with ``kernel``, ``config``, ``gpu`` and ``predicted_s``.
    logs : str, optional
        The path of GPGPU-Sim or Accel-Sim output, with columns in braces, such as
        ``logs/{gpu}/{kernel}-{problem_size}.log``.
    command : str or sequence of str, optional
        Run for each fold. It may name the files ``{train}``, ``{held_out}`` and ``{output}``.
    folder : str
        The folder that paths are relative to. In a spec it is the spec's folder.
    """

    family = "external"
    fitted = "whatever the tool does"
    paths = ("folder",)

    def __init__(
        self,
        *,
        table: str | None = None,
        logs: str | None = None,
        command: str | Sequence[str] | None = None,
        folder: str = ".",
    ) -> None:
        self.table = table
        self.logs = logs
        self.command = command
        self.folder = folder

    def check_params(self) -> None:
        given = [name for name in ("table", "logs", "command") if getattr(self, name) is not None]
        if len(given) != 1:
            raise InputError(
                "external takes exactly one of `table`, `logs` and `command` in its `params`."
            )
        if self.command is not None:
            arguments_of(self.command, Path(self.folder))
        elif not isinstance(getattr(self, given[0]), str | Path):
            raise InputError(
                f"`{given[0]}` must be one path. Put it in quotes if it starts with a brace."
            )
        elif self.table is not None:
            read_predictions(self._source())
        elif not self.files():
            raise InputError(
                f"{self._source()}: no such file. Paths in a spec start at the spec's folder."
            )

    def files(self) -> list[Path] | None:
        """List the table, or every log that the pattern matches. A command's files are unknown."""
        if self.command is not None:
            return None
        if self.logs is not None:
            return log_files(self.logs, Path(self.folder))
        return [] if self.table is None else [self._source()]

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        self.train_ = X.assign(time_s=np.asarray(y, float))
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        if self.command is not None:
            return self._from_command(X)
        # Training rows are matched too, to tell a tool that skips this fold from one that
        # matches nothing at all.
        rows = pd.concat([X, self.train_], ignore_index=True)
        source = self._source()
        if self.logs is not None:
            match = match_logs(self.logs, Path(self.folder), rows, self.context)
        else:
            match = match_table(read_predictions(source), rows, str(source), self.context)
        if match.mismatch:
            raise InputError(f"{source} matches no measured row. {match.mismatch}")
        times = match.times[: len(X)]
        if np.isnan(times).all():
            raise NotApplicable(
                f"{self.table or self.logs} has no prediction for the held-out rows"
            )
        return times

    def _source(self) -> Path:
        return Path(self.folder, Path(self.table or self.logs or "").expanduser())

    def _from_command(self, X: pd.DataFrame) -> np.ndarray:
        folder = Path(self.folder)
        arguments = arguments_of(self.command, folder)
        tables = {"train": self.train_, "held_out": X}
        with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
            output = run_command(arguments, folder, Path(scratch), tables)
            try:
                table = read_predictions(output)
            except InputError as error:  # the temporary file's name would mean nothing
                raise InputError(str(error).replace(str(output), _OUTPUT)) from None
        match = match_table(table, X.reset_index(drop=True), _OUTPUT, self.context)
        if not np.isnan(match.times).all():
            return match.times
        if not match.mismatch and table["predicted_s"].isna().all():
            raise NotApplicable("the command left every prediction blank")
        raise InputError(f"{_OUTPUT} matches no held-out row. {match.mismatch}")


MODEL = External
