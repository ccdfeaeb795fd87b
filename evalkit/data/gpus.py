"""The GPU catalogue, and finding a GPU in it by name."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from evalkit.data.cells import Cells
from evalkit.data.device_file import gpu_row
from evalkit.data.sheet import read_sheet
from evalkit.data.table import as_text
from evalkit.data.units import squeezed
from evalkit.errors import InputError, listing, unknown

_TEXT = ("aliases", "vendor", "architecture", "unconfirmed")
_BRANDS = {"nvidia", "amd", "geforce", "tesla", "instinct", "corporation", "gpu"}
# Words that people leave out of a name. Any other, such as Ti or Super, makes it another GPU.
_OPTIONAL = re.compile(r"pcie|sxm|nvl|\d+gb|gtx|rtx|quadro|pro|ada|generation|hbm\de?|blackwell|server|edition|ac")
_RESPELT = (
    (r" \(\d+\)$|\((?:tm|r)\)", ""),
    (r"pci[ -]express|pci-e", "pcie"),
    (r"sxm\d", "sxm"),
    (r"(?<=\d) ?(?:gb|gib|g)(?![a-z0-9])(?<![a-z]\d\dg)", "gb"),
    (r"\b([gr]tx)(?=a?\d)|(?<=\d)(?=ti|super|sxm|pcie)", r"\1 "),
)


def _words(name: str) -> tuple[str, ...]:
    text = name.lower().strip()
    for pattern, replacement in _RESPELT:
        text = re.sub(pattern, replacement, text)
    return tuple(word for word in re.findall(r"[^\W_]+", text) if word not in _BRANDS)


@dataclass(frozen=True)
class Catalogue:
    """Specifications, a row for each GPU, indexed by its name."""

    table: pd.DataFrame

    def resolve(self, name: str) -> str | None:
        """The catalogue's name for this GPU, or None if it has no such GPU. An ambiguous name is refused."""
        candidates = self.candidates(name)
        if len(candidates) > 1:
            raise InputError(
                f'the GPU "{name}" is ambiguous: it could be {listing(candidates)}. '
                f'Use the full name, or say which with `gpu_names: {{"{name}": {candidates[0]}}}`.',
                ("source",),
            )
        return candidates[0] if candidates else None

    def candidates(self, name: str) -> list[str]:
        """The GPUs that a name could mean."""
        if name in self.table.index:
            return [name]
        words = _words(name)
        if words and (exact := self._spellings.get("".join(words))):
            return [exact]
        if all(map(_OPTIONAL.fullmatch, words)):
            return []
        fitting = (
            gpu
            for gpu, spelt in self._spelt
            if set(words) <= set(spelt) and all(map(_OPTIONAL.fullmatch, set(spelt).difference(words)))
        )
        return sorted(set(fitting))

    @cached_property
    def _spelt(self) -> list[tuple[str, tuple[str, ...]]]:
        aliases = self.table["aliases"].fillna("").str.split("|")
        names = [(gpu, alias) for gpu, some in aliases.items() for alias in some if alias]
        return [(gpu, _words(name)) for gpu, name in (*names, *zip(aliases.index, aliases.index, strict=True))]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {"".join(words): gpu for gpu, words in self._spelt if words}


@cache
def _built_in() -> Catalogue:
    table = pd.read_csv(Path(__file__).with_name("gpus.csv"), index_col="gpu", dtype=dict.fromkeys(_TEXT, "str"))
    return Catalogue(table.astype({name: float for name in table if name not in _TEXT}))


def load_catalogue(extra: Path | None = None) -> Catalogue:
    """The built-in catalogue, with the user's table or device file ``extra`` adding GPUs or overriding cells."""
    known = _built_in()
    if extra is None:
        return known
    given = gpu_row(extra) if extra.suffix.lower() == ".json" else _own_table(extra, ["gpu", *known.table.columns])
    given.index = pd.Index([known._spellings.get("".join(_words(name)), name) for name in given.pop("gpu")])
    for name in given.index[given.index.duplicated()]:
        raise InputError(f'{extra}: the GPU "{name}" has two rows. Keep one.')
    return Catalogue(given.combine_first(known.table)[known.table.columns].astype(known.table.dtypes))


def _own_table(path: Path, names: list[str]) -> pd.DataFrame:
    by_key = {squeezed(name): name for name in names} | {"name": "gpu"}
    sheet = read_sheet(path, lambda title: squeezed(title) in by_key)
    cells, table = Cells(sheet), pd.DataFrame(index=sheet.cells.index)
    for title in sheet.cells:
        name = by_key.get(squeezed(title))
        if name is None:
            raise InputError(f"{path}: {unknown('column', title, names)}")
        table[name] = as_text(sheet.cells[title]) if name in ("gpu", *_TEXT) else cells.numbers(title)
        for line in table.index[table[name] <= 0] if name not in ("gpu", "l2_mib", *_TEXT) else ():
            raise InputError(f"{path}, line {line}: `{name}` must be above zero. Correct it or blank it.")
    if "gpu" not in table or table["gpu"].isna().any():
        raise InputError(f"{path}: every row needs a name in the column `gpu`.")
    return table
