"""The GPU catalogue, and finding a GPU in it by name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit.hardware.precisions import PRECISIONS, RATED_CLOCK

TEXT_COLUMNS = ("aliases", "vendor", "architecture", "unconfirmed")
# The memory clock at which `bandwidth_gb_s` holds. It comes from the user, or from their sweep.
RATED_MEMORY_CLOCK = "rated_memory_clock_mhz"

_BRANDS = {"nvidia", "amd", "intel", "geforce", "tesla", "instinct", "radeon", "corporation", "gpu"}
# Words that people leave out of a name. Any other, such as Ti or Super, makes it another GPU.
_OPTIONAL = re.compile(
    r"pcie|sxm|nvl|\d+gb|gtx|rtx|quadro|pro|ada|generation|hbm\de?|blackwell|server|edition|ac"
)
_NORMALISATIONS = (
    (r" \(\d+\)$|\((?:tm|r)\)", ""),  # a device's index, and trade marks
    (r"pci[ -]express|pci-e", "pcie"),
    (r"sxm\d", "sxm"),
    (r"(?<=\d) ?(?:gb|gib|g)(?![a-z0-9])(?<![a-z]\d\dg)", "gb"),  # memory, but not the A10G
    (r"\b([gr]tx)(?=a?\d)|(?<=\d)(?=ti|super|sxm|pcie)", r"\1 "),  # words that were run together
)


def _words(name: str) -> tuple[str, ...]:
    text = name.lower().strip()
    for pattern, replacement in _NORMALISATIONS:
        text = re.sub(pattern, replacement, text)
    return tuple(word for word in re.findall(r"[^\W_]+", text) if word not in _BRANDS)


def _all_optional(words: set[str]) -> bool:
    return all(_OPTIONAL.fullmatch(word) for word in words)


@dataclass(frozen=True)
class Catalogue:
    """A table of specifications, with a row for each GPU, indexed by its name."""

    table: pd.DataFrame

    def resolve(self, name: str) -> str | None:
        """Return the catalogue's name for a GPU, or None if unknown. Refuse an ambiguous name."""
        candidates = self.candidates(name)
        if len(candidates) > 1:
            raise InputError(
                f'the GPU "{name}" is ambiguous: it could be {listing(candidates)}. '
                f'Use the full name, or say which with `gpu_names: {{"{name}": {candidates[0]}}}`.',
                ("source",),
            )
        return candidates[0] if candidates else None

    def listed_name(self, name: str) -> str:
        """Return the catalogue's spelling of a full name or alias. Other names are unchanged."""
        return self._by_normalised_name.get("".join(_words(name)), name)

    def candidates(self, name: str) -> list[str]:
        """Return the GPUs that a name could mean. A name with no size or form can match several."""
        if name in self.table.index:
            return [name]
        words = _words(name)
        exact = self._by_normalised_name.get("".join(words))
        if exact:
            return [exact]
        given = set(words)
        if _all_optional(given):
            return []
        matching = {
            gpu
            for gpu, spelling in self._spellings
            if given <= set(spelling) and _all_optional(set(spelling) - given)
        }
        return sorted(matching)

    def lookup(self, gpus: pd.Series) -> Callable[[str], pd.Series]:
        """Return a function that gives one column's value for each of ``gpus``. Unknown is NaN."""
        codes, distinct = pd.factorize(gpus, use_na_sentinel=False)
        table = self.table.reindex(distinct)
        return lambda name: pd.Series(table[name].array.take(codes), index=gpus.index)

    def updated(self, given: pd.DataFrame) -> "Catalogue":
        """Return a catalogue with new GPUs added, and known GPUs' cells overridden, from ``given``.

        A known GPU's peak ratings scale with a new clock or number of SMs, unless they are given
        too.
        """
        known = self.table.copy()
        changed = known.index.intersection(given.index)
        known.loc[changed] = _rescale_ratings(known.loc[changed], given.loc[changed])
        table = given.combine_first(known)[known.columns]
        return Catalogue(table.astype(self.table.dtypes))

    @cached_property
    def _spellings(self) -> list[tuple[str, tuple[str, ...]]]:
        """Pair each GPU with the words of each alias. Its own name is last, so it wins ties."""
        aliases = self.table["aliases"].fillna("").str.split("|")
        spellings = [(gpu, alias) for gpu, some in aliases.items() for alias in some if alias]
        spellings += [(gpu, gpu) for gpu in self.table.index]
        return [(gpu, _words(spelling)) for gpu, spelling in spellings]

    @cached_property
    def _by_normalised_name(self) -> dict[str, str]:
        return {"".join(words): gpu for gpu, words in self._spellings if words}


def _rescale_ratings(known: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """Scale the known GPUs' peak ratings to the numbers of SMs and the clocks in ``given``."""
    new = given.reindex(columns=["sm_count", "clock_mhz", RATED_CLOCK]).astype(float)
    sm_share = (new["sm_count"] / known["sm_count"]).fillna(1.0)
    clock = new["clock_mhz"].fillna(known["clock_mhz"])
    boost_share = clock / known["clock_mhz"]
    rated_share = new[RATED_CLOCK].fillna(clock) / known[RATED_CLOCK].fillna(known["clock_mhz"])

    rescaled = known.assign(**{RATED_CLOCK: np.nan})
    for precision in PRECISIONS.values():
        if precision.rating:
            clock_share = rated_share if precision.at_rated_clock else boost_share
            rescaled[precision.rating] *= sm_share * clock_share
    return rescaled


@cache
def built_in_catalogue() -> Catalogue:
    """Read the catalogue that ships with evalkit."""
    table = pd.read_csv(
        Path(__file__).with_name("gpus.csv"),
        index_col="gpu",
        dtype=dict.fromkeys(TEXT_COLUMNS, "str"),
    )
    table[RATED_MEMORY_CLOCK] = np.nan
    return Catalogue(table.astype({name: float for name in table if name not in TEXT_COLUMNS}))
