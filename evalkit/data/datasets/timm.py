"""Inference of about 1,600 whole vision models from the timm library, on four NVIDIA cards."""

from pathlib import Path

import pandas as pd

from evalkit.data.datasets import Dataset
from evalkit.data.table import Credit, config_from
from evalkit.hardware.peaks import FLOPS_PER_FMA
from evalkit.hardware.precisions import GIGA

CREDIT = Credit(
    name="timm",
    text="Measurements by the contributors to PyTorch Image Models (timm)",
    licence="Apache-2.0",
    url="https://github.com/huggingface/pytorch-image-models",
    bibtex="""@misc{timm,
  author       = {{The timm contributors}},
  title        = {{PyTorch} Image Models},
  howpublished = {https://github.com/huggingface/pytorch-image-models}
}""",
)

# The last part of each file's name.
_GPUS = {
    "rtx3090": "RTX 3090",
    "4090": "RTX 4090",
    "5090": "RTX 5090",
    "pro6000maxq": "RTX PRO 6000 Max-Q",
}
_FEATURES = ["infer_img_size", "param_count", "infer_macts"]  # the last two are in millions


def read(files: list[Path]) -> pd.DataFrame:
    """Read the time of one image, since the batch size differs between GPUs."""
    tables = [pd.read_csv(path).assign(gpu=_GPUS[path.stem.rpartition("-")[2]]) for path in files]
    raw = pd.concat(tables, ignore_index=True)
    return raw[["gpu", *_FEATURES]].assign(
        kernel=raw["model"],
        config=config_from(raw, ["infer_img_size"]),
        # Models of one family are near twins, so hold out a family to test on a new kernel.
        family=raw["model"].str.extract(r"^([^\d_]+)", expand=False),
        precision="fp16",
        flops=FLOPS_PER_FMA * GIGA * raw["infer_gmacs"],
        time_s=1 / raw["infer_samples_per_sec"],
    )


DATASET = Dataset(
    "Whole vision models, timed for each image, on 4 NVIDIA cards from Ampere to Blackwell",
    CREDIT,
    read,
    dict.fromkeys(["family", *_FEATURES], "static"),
    sealed=True,
)
