"""The GPU catalogue, and finding a GPU in it by name."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from evalkit.data.device_file import gpu_row
from evalkit.data.reading import read_table, to_numbers
from evalkit.errors import InputError, listing, unknown

_TEXT = ("aliases", "vendor", "architecture", "unconfirmed")
_BRANDS = {"nvidia", "amd", "geforce", "tesla", "instinct"}


def _words(name: str) -> tuple[str, ...]:
    return tuple(word for word in re.findall(r"[^\W_]+", name.lower()) if word not in _BRANDS)


@dataclass(frozen=True)
class Catalogue:
    """Specifications, a row for each GPU, indexed by its name."""

    table: pd.DataFrame

    def resolve(self, name: str) -> str | None:
        """The catalogue's name for this GPU, or None if it has no such GPU. An ambiguous name is refused."""
        if name in self.table.index:
            return name
        words = _words(name)
        if not words:
            return None
        if exact := self._spellings.get("".join(words)):
            return exact
        candidates = [gpu for gpu in self.table.index if set(words) <= set(_words(gpu))]
        if len(candidates) > 1:
            raise InputError(
                f'the GPU "{name}" is ambiguous: it could be {listing(candidates)}. '
                f'Use the full name, or say which with `gpu_names: {{"{name}": {candidates[0]}}}`.',
                ("source",),
            )
        return candidates[0] if candidates else None

    @cached_property
    def _spellings(self) -> dict[str, str]:
        aliases = self.table["aliases"].fillna("").str.split("|")
        spellings = {"".join(_words(alias)): gpu for gpu, names in aliases.items() for alias in names if alias}
        return spellings | {"".join(_words(gpu)): gpu for gpu in self.table.index}


@cache
def _built_in() -> Catalogue:
    table = pd.read_csv(Path(__file__).with_name("gpus.csv"), index_col="gpu", dtype=dict.fromkeys(_TEXT, "str"))
    return Catalogue(table.astype({name: float for name in table if name not in _TEXT}))


def load_catalogue(extra: Path | None = None) -> Catalogue:
    """The built-in catalogue, with the user's table ``extra`` adding GPUs to it or overriding its cells."""
    known = _built_in()
    if extra is None:
        return known
    given = gpu_row(extra) if extra.suffix.lower() == ".json" else read_table(extra)
    for name in given.columns.difference(["gpu", *known.table.columns]):
        raise InputError(f"{extra}: {unknown('column', name, ['gpu', *known.table.columns])}")
    if "gpu" not in given or given["gpu"].isna().any():
        raise InputError(f"{extra}: every row needs a name in the column `gpu`.")
    for name in given.columns.difference(["gpu", *_TEXT]):
        given[name] = to_numbers(given[name], extra)
    given.index = pd.Index([known._spellings.get("".join(_words(name)), name) for name in given.pop("gpu")])
    for name in given.index[given.index.duplicated()]:
        raise InputError(f'{extra}: the GPU "{name}" has two rows. Keep one.')
    return Catalogue(given.combine_first(known.table)[known.table.columns].astype(known.table.dtypes))
