"""Parameters learned once from the development datasets, for predicting with few rows or none.

The file holds arrays and names alone: no pickle, and no measured time.
"""

import io
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit.models.hybrid.bases import Estimate, PhysicalBase
from evalkit.models.hybrid.correction import features_of
from evalkit.models.hybrid.experience import Experience
from evalkit.models.hybrid.factors import Factors
from evalkit.models.hybrid.neighbours import machine_of
from evalkit.models.hybrid.rows import DescribedRows
from evalkit.models.hybrid.trees import Trees

PATH = Path(__file__).with_name("pretrained.npz")
# The operators' dimensions that the stored trees know, in the order of their features.
DIMENSIONS = (
    "m",
    "n",
    "k",
    "batch_size",
    "quantize_passes",
    "seq_len",
    "num_heads",
    "head_dim",
    "num_key_value_heads",
    "query_len",
    "value_head_dim",
    "window_size",
    "causal",
    "cache_bytes",
    "latent_cache",
    "num_tokens",
    "num_experts",
    "topk",
    "hidden_size",
    "intermediate_size",
    "in_channels",
    "out_channels",
    "height",
    "width",
    "filter_height",
    "filter_width",
    "stride_height",
    "stride_width",
    "pad_height",
    "pad_width",
    "dilation_height",
    "dilation_width",
    "groups",
    "tensors",
    "backward",
)


@dataclass(frozen=True)
class Pretrained:
    """The physical base's factors, trees on its errors, and what they were learned from."""

    factors: Factors
    trees: Trees
    experience: Experience

    def correction(self, rows: DescribedRows) -> np.ndarray:
        """What to add to the ln of the base's time. The trees know only libraries' operators."""
        features = pretrained_features(rows, PhysicalBase(self.factors).estimate(rows))
        return np.where(rows.labels["operator"].notna(), self.trees.predict(features), 0.0)

    def save(self, path: Path) -> None:
        tables = {
            "factors": self.factors.logs.reset_index(),
            "least": self.experience.least.reset_index(),
            "most": self.experience.most.reset_index(),
            "gpus": self.experience.gpus,
        }
        texts = {name: table.to_csv(index=False) for name, table in tables.items()}
        np.savez_compressed(path, **self.trees._asdict(), **texts)


@dataclass(frozen=True)
class PretrainedBase:
    """The pretrained times, moved as far as ``factors`` differ from the pretrained ones."""

    pretrained: Pretrained
    factors: Factors

    def estimate(self, rows: DescribedRows) -> Estimate:
        estimate = PhysicalBase(self.factors).estimate(rows)
        return replace(estimate, log_time=estimate.log_time + self.pretrained.correction(rows))


def pretrained_features(rows: DescribedRows, estimate: Estimate) -> np.ndarray:
    """Its trees know only the operators' dimensions. With no rows to look up, they need the GPU."""
    dimensions = replace(rows, sizes=rows.sizes.reindex(columns=list(DIMENSIONS)))
    return np.column_stack([features_of(dimensions, estimate), machine_of(rows.gpu)])


@cache
def load_pretrained(path: Path = PATH) -> Pretrained:
    with np.load(path) as stored:
        trees = Trees(*(stored[name] for name in Trees._fields))
        factors, least, most, gpus = (
            pd.read_csv(io.StringIO(str(stored[name])))
            for name in ("factors", "least", "most", "gpus")
        )
    return Pretrained(
        Factors(_by_keys(factors)), trees, Experience(_by_keys(least), _by_keys(most), gpus)
    )


def _by_keys(table: pd.DataFrame) -> pd.DataFrame:
    """A table whose first two columns were its index. A blank key is a key too."""
    keys = list(table.columns[:2])
    return table.fillna(dict.fromkeys(keys, "")).set_index(keys)
