"""Baidu's DeepBench: fp32 matrix products and convolutions on eight NVIDIA and two AMD GPUs."""

import warnings
from pathlib import Path

import pandas as pd

from evalkit.data.datasets import SECONDS_PER_MS, SHAPE_ROLES, Dataset
from evalkit.data.table import Credit, config_from
from evalkit.operators.shapes import with_work

# The sheets do not say which P100 and V100. One ran on a workstation's board, and one in a DGX-1.
_GPUS = {
    "DeepBench_AMD_MI25": "MI25",
    "DeepBench_AMD_VegaFE": "Vega Frontier Edition",
    "DeepBench_NV_1080Ti": "GTX 1080 Ti",
    "DeepBench_NV_M40": "Tesla M40",
    "DeepBench_NV_P100": "P100 PCIe 16GB",
    "DeepBench_NV_T4": "T4",
    "DeepBench_NV_TitanX": "GTX Titan X",
    "DeepBench_NV_TitanX_Pascal": "Titan X Pascal",
    "DeepBench_NV_TitanXp": "Titan Xp",
    "DeepBench_NV_V100": "V100 SXM 16GB",
}

# Titles are in lower case and without their brackets. Their order differs between sheets.
_GEMM = {"m": "m", "n": "n", "k": "k"}
_TRANSPOSES = {"a transpose": "transpose_a", "b transpose": "transpose_b"}
_CONVOLUTION = {
    "n": "batch_size",
    "c": "in_channels",
    "k": "out_channels",
    "h": "height",
    "w": "width",
    "r": "filter_height",
    "s": "filter_width",
    "pad_h": "pad_height",
    "pad_w": "pad_width",
    "vertical stride": "stride_height",
    "horizontal stride": "stride_width",
}
_PASSES = {
    "forward": "conv_forward",
    "wrt inputs": "conv_input_gradient",
    "wrt parameters": "conv_weight_gradient",
}


def read(files: list[Path]) -> pd.DataFrame:
    parts = []
    for path in files:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of chart styles
            sheet = pd.read_excel(path, header=None)
        rows = pd.concat([_gemms(sheet), *_convolutions(sheet)], ignore_index=True)
        parts.append(rows.assign(gpu=_GPUS[path.stem], precision="fp32"))
    table = pd.concat(parts, ignore_index=True)
    return with_work(table[table["time_s"] > 0])


def _gemms(sheet: pd.DataFrame) -> pd.DataFrame:
    section = _section(sheet, "Dense Matrix Multiplication")
    shape = _numbers(section, _GEMM)
    section = section.loc[shape.index]
    for title, name in _TRANSPOSES.items():
        shape[name] = (section[title] == "T").astype(float)
    return _timed(shape, section["time"]).assign(kernel="gemm", operator="gemm")


def _convolutions(sheet: pd.DataFrame) -> list[pd.DataFrame]:
    section = _section(sheet, "Convolution")
    shape = _numbers(section, _CONVOLUTION)
    return [
        _timed(shape, section[title]).assign(kernel=kernel, operator="convolution")
        for title, kernel in _PASSES.items()
    ]


def _section(sheet: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return the section that starts at ``name`` in the first column, under its own titles."""
    names = sheet[0].ffill()
    lines = sheet[names == name].drop(columns=0).dropna(how="all")
    titles = lines.iloc[0].astype("str").str.partition("(")[0].str.strip().str.lower()
    return lines.iloc[1:].set_axis(titles, axis=1)


def _numbers(section: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """Return these columns as numbers under evalkit's names, for the lines that have them all."""
    numbers = section[list(names)].apply(pd.to_numeric, errors="coerce")
    return numbers.rename(columns=names).rename_axis(columns=None).dropna().astype(float)


def _timed(shape: pd.DataFrame, cells: pd.Series) -> pd.DataFrame:
    time_ms = pd.to_numeric(cells, errors="coerce")  # "N/A*" for a first layer's input gradient
    return shape.assign(config=config_from(shape, list(shape)), time_s=time_ms * SECONDS_PER_MS)


DATASET = Dataset(
    "fp32 GEMMs and convolutions on 8 NVIDIA and 2 AMD GPUs",
    Credit(
        name="deepbench",
        text="Measurements by Baidu Research and the contributors to DeepBench",
        licence="Apache-2.0",
        url="https://github.com/baidu-research/DeepBench",
        bibtex="""@misc{deepbench,
  author       = {{Baidu Research}},
  title        = {{DeepBench}},
  howpublished = {https://github.com/baidu-research/DeepBench}
}""",
    ),
    read,
    SHAPE_ROLES | dict.fromkeys(_TRANSPOSES.values(), "static"),
    sealed=True,
)
