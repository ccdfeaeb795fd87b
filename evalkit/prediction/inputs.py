"""What a fitted model keeps of its training table, to prepare new rows in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from evalkit._support.errors import InputError
from evalkit.data.columns import KEY, SPECIFICATIONS
from evalkit.data.datasets import dataset_names
from evalkit.data.derived import inputs_of, parse_formulas
from evalkit.data.load import prepare_rows
from evalkit.data.profilers import is_export
from evalkit.data.readers.dimensions import SPELLINGS
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.titles import match_title, title_key
from evalkit.data.readers.user_table import ONE_KERNEL, read_user_sheet
from evalkit.data.table import Measurements, as_text, config_from
from evalkit.hardware.catalogue import Catalogue, built_in_catalogue
from evalkit.protocols.views import REFERENCE_COLUMNS, FoldView, held_out_rows
from evalkit.spec.schema import Counters, DataSpec, FrameSource, Role

_SAMPLED_ROWS_PER_KERNEL = 8
# The keys of a spec's `data` that say what columns mean. The others select rows or locate files.
_COLUMN_KEYS = ("columns", "roles", "derive", "gpu_names", "gpu")


@dataclass(frozen=True)
class ModelInputs:
    """The columns that a model was trained on, and how they were read. It holds no measured time.

    Attributes
    ----------
    roles
        The role of each column of the training table.
    spec
        The keys of the spec's `data` that rename and derive columns.
    titles
        The user's own titles for the columns that the model sees.
    config_columns
        The columns that `config` was built from, or None if the measurements had their own.
    gpus
        The catalogue's rows, as of training, for the training GPUs and the user's own.
    reference_rows
        The training rows whose counters a new row shows under ``counters: reference``.
    sample
        A few training rows of each kernel, as the model saw them.
    """

    roles: dict[str, Role]
    spec: DataSpec = field(default_factory=lambda: DataSpec(source=["rows"]))
    titles: list[str] = field(default_factory=list)
    config_columns: list[str] | None = None
    gpus: pd.DataFrame = field(default_factory=pd.DataFrame)
    reference_rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    sample: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def from_training(
        cls, spec: DataSpec, folder: Path, data: Measurements, view: FoldView
    ) -> Self:
        """Describe ``data``, which ``spec`` loaded from ``folder`` and ``view`` shows a model."""
        frame = data.frame
        gpus = frame["gpu"].unique()
        keys = {key: getattr(spec, key) for key in _COLUMN_KEYS}
        if len(gpus) == 1:
            keys["gpu"] = gpus[0]  # so that new rows need not name it

        catalogue = data.catalogue or built_in_catalogue()
        is_kept = catalogue.table.index.isin([*gpus, *_users_gpus(catalogue).index])
        counters = data.having("counter")
        references = frame[[*frame.columns.intersection(REFERENCE_COLUMNS), *counters]]
        uses_references = bool(counters) and view.context.protocol.counters == "reference"
        shuffled = view.train.sample(frac=1, random_state=0)
        sample = shuffled.groupby("kernel").head(_SAMPLED_ROWS_PER_KERNEL)
        built = [found.fields["columns"] for found in data.findings if found.kind == "config"]
        return cls(
            roles=data.roles,
            spec=DataSpec(source=["rows"], **keys),
            titles=_titles_seen(spec, folder, data.roles),
            config_columns=list(built[0]) if built else None,
            gpus=catalogue.table[is_kept],
            reference_rows=references if uses_references else references.iloc[:0],
            sample=sample.reset_index(drop=True),
        )

    @classmethod
    def from_saved(cls, values: dict[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        """Rebuild it from what ``to_saved`` returned."""
        fields: dict[str, Any] = values | tables | {"spec": DataSpec(**values["spec"])}
        return cls(**fields)

    def to_saved(self) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        """Split the fields into values that JSON can hold, and tables."""
        values = {
            "roles": self.roles,
            "spec": self.spec.model_dump(mode="json", by_alias=True, exclude_defaults=True),
            "titles": self.titles,
            "config_columns": self.config_columns,
        }
        tables = {"gpus": self.gpus, "reference_rows": self.reference_rows, "sample": self.sample}
        return values, tables

    def accepted_columns(self) -> list[str]:
        """List every column that can affect a prediction. MLflow drops any that is not listed."""
        formulas = parse_formulas(self.spec)
        seen = [name for name, role in self.roles.items() if role != "timing"]
        given = [name for name in seen if name not in formulas]
        needed = inputs_of({name: formula for name, formula in formulas.items() if name in seen})
        # New rows may give a shape, a precision or specifications though training rows had none.
        shape = ["precision", "operator", *SPELLINGS, *map(str.upper, SPELLINGS)]
        return list(dict.fromkeys([*given, *needed, *self.titles, *shape, *SPECIFICATIONS]))

    def catalogue(self, gpus_file: Path | None) -> Catalogue:
        """Return today's catalogue, overridden by ``gpus`` and then by the user's file."""
        today = built_in_catalogue().table
        # A saved model may be older than a column of the catalogue, such as `memory_gib`.
        tables = [today, self.gpus.join(today[today.columns.difference(self.gpus.columns)])]
        if gpus_file is not None:
            tables.append(_users_gpus(load_catalogue(gpus_file)))
        table = pd.concat(tables)
        return Catalogue(table[~table.index.duplicated(keep="last")])

    def prepare(self, sheet: Sheet, on: Sequence[str], catalogue: Catalogue) -> Measurements:
        """Prepare a table's rows as the training rows were, for the GPUs ``on`` or their own."""
        data = prepare_rows(sheet, self.spec, catalogue=catalogue, roles=self.roles, on=on)
        # A config that is built from other columns than in training would match no known one.
        if self.config_columns is not None and any(f.kind == "config" for f in data.findings):
            described = data.frame.reindex(columns=self.config_columns)
            data.frame["config"] = config_from(described, self.config_columns)
        kernels = self.sample["kernel"].unique()
        if len(kernels) == 1 and (data.frame["kernel"] == ONE_KERNEL).all():
            data.frame["kernel"] = kernels[0]
        return data

    def references(self, sheet: Sheet, on: Sequence[str], catalogue: Catalogue) -> pd.DataFrame:
        """Return ``reference_rows``, plus the table's rows if they were profiled on another GPU."""
        if not on or self.reference_rows.empty:
            return self.reference_rows
        try:
            profiled = self.prepare(sheet, (), catalogue).frame
        except InputError:  # the rows name no GPU of their own
            return self.reference_rows
        profiled = profiled.reindex(columns=self.reference_rows.columns)
        return pd.concat([self.reference_rows, profiled]).drop_duplicates(list(KEY))

    def features(
        self, rows: pd.DataFrame, counters: Counters, references: pd.DataFrame
    ) -> pd.DataFrame:
        """Select what the estimator may see of prepared rows, as it would of held-out ones."""
        rows = self._with_training_types(rows.reindex(columns=list(self.roles)))
        shown = held_out_rows(rows, self.roles, counters, references)
        columns = [name for name in self.sample if name != "reference_gpu" or name in shown]
        return self._with_training_types(shown.reindex(columns=columns))

    def _with_training_types(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Make each column text or numeric, as it was in training, even if it is all blank."""
        for name in rows.columns.intersection(self.sample.columns):
            if not pd.api.types.is_numeric_dtype(self.sample[name]):
                rows[name] = as_text(rows[name])
            elif not pd.api.types.is_numeric_dtype(rows[name]):
                text = rows[name].dropna()
                if len(text):
                    raise InputError(
                        f'`{name}` must be a number, as in training, not "{text.iloc[0]}".'
                    )
                rows[name] = float("nan")
        return rows


def _users_gpus(catalogue: Catalogue) -> pd.DataFrame:
    """Select the rows that the user has added to the built-in catalogue, or changed."""
    table = catalogue.table
    built_in = built_in_catalogue().table.reindex(table.index)
    is_same = (table == built_in) | (table.isna() & built_in.isna())
    return table[~is_same.all(axis=1)]


def _titles_seen(spec: DataSpec, folder: Path, roles: dict[str, Role]) -> list[str]:
    """List the titles in the user's tables that gave a column which a model sees."""
    seen = {name for name, role in roles.items() if role != "timing"}
    seen_keys = set(map(title_key, seen))
    titles = [
        title for name, origin in spec.columns.items() if name in seen for title in origin.source
    ]
    for source in spec.source:
        table = source if isinstance(source, FrameSource) else folder / Path(source).expanduser()
        if source in dataset_names() or (isinstance(table, Path) and is_export(table)):
            continue
        for title in read_user_sheet(table, spec).titles:
            match = match_title(title)
            if (match and match.name in seen) or title_key(title) in seen_keys:
                titles.append(title)
    return list(dict.fromkeys(titles))
