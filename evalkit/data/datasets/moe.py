"""A fused mixture-of-experts kernel, written in Triton, on eleven GPUs from Ampere to Blackwell."""

from pathlib import Path

import pandas as pd

from evalkit.data.datasets import SECONDS_PER_US, SHAPE_ROLES, Dataset
from evalkit.data.table import Credit, config_from
from evalkit.operators.shapes import with_work

CREDIT = Credit(
    name="moe",
    text="Measurements by Kaixuan Zhang, Yunfan Cui and others (PipeWeave, ISCA 2026)",
    licence="Apache-2.0",
    url="https://github.com/zksainx/pipeweave",
    bibtex="""@inproceedings{zhang2026,
  author    = {Zhang, Kaixuan and Cui, Yunfan and Zhang, Shuhao and Ding, Chutong and Qian, Shiyou
               and Wang, Luping and Cao, Jian and Xue, Guangtao and Huang, Cheng
               and Yang, Guodong and Zhang, Liping},
  title     = {{PipeWeave}: Synergizing Analytical and Learning Models for Unified {GPU}
               Performance Prediction},
  booktitle = {International Symposium on Computer Architecture (ISCA)},
  year      = {2026}
}""",
)

# PipeWeave's names, in this dataset and in `llm-steps`. Its device files show which A100, H100 and
# RTX PRO 6000 they mean.
GPUS = {
    "A100": "A100 SXM 80GB",
    "A100-SXM4-80GB": "A100 SXM 80GB",
    "A40": "A40",
    "H100": "H100 SXM",
    "H20": "H20",
    "H200": "H200 SXM",
    "H800": "H800",
    "L20": "L20",
    "L40": "L40",
    "RTX 6000 Ada": "RTX 6000 Ada",
    "RTX 6000 Ada Generation": "RTX 6000 Ada",
    "RTX A6000": "RTX A6000",
    "RTX PRO 6000 Blackwell Server Edition": "RTX PRO 6000",
    "RTX PRO 6000 S": "RTX PRO 6000",
}


_SHAPE = {
    "M": "num_tokens",
    "E": "num_experts",
    "topk": "topk",
    "H": "hidden_size",
    "N": "intermediate_size",
}
_FILE_PREFIX = "topk_underperforming_NVIDIA "  # despite the name, a file has every shape


def read(files: list[Path]) -> pd.DataFrame:
    """Read the shapes and times. The files' other columns derive from the time, and are skipped."""
    tables = [pd.read_csv(p).assign(gpu=GPUS[p.stem.removeprefix(_FILE_PREFIX)]) for p in files]
    raw = pd.concat(tables, ignore_index=True)
    shape = raw[list(_SHAPE)].rename(columns=_SHAPE)
    rows = shape.assign(
        kernel="fused_moe",
        config=config_from(shape, list(shape)),
        gpu=raw["gpu"],
        time_s=raw["avg_duration"] * SECONDS_PER_US,
        operator="moe",
        precision="bf16",
    )
    return with_work(rows)


DATASET = Dataset(
    "3,024 shapes of a fused mixture of experts on 11 NVIDIA GPUs", CREDIT, read, SHAPE_ROLES
)
