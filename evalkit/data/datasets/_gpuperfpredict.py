"""The GPU names, credit and nvprof columns that the datasets of Marcos Amaris share."""

import re
from pathlib import Path

import pandas as pd

from evalkit.data.table import Credit

GPUS = {
    "GTX-680": "GTX 680",
    "GTX-750": "GTX 750",
    "GTX-970": "GTX 970",
    "GTX-980": "GTX 980",
    "Quadro": "Quadro K5200",
    "Tesla-K20": "Tesla K20",
    "Tesla-K40": "Tesla K40",
    "Tesla-P100": "P100 PCIe 12GB",
    "Titan": "GTX Titan",
    "TitanBlack": "GTX Titan Black",
    "TitanX": "GTX Titan X",
}

# The programs, under the paper's names
KERNELS = {
    "matMul_gpu_uncoalesced": "MMGU",
    "matMul_gpu": "MMGC",
    "matMul_gpu_sharedmem_uncoalesced": "MMSU",
    "matMul_gpu_sharedmem": "MMSC",
    "matrix_sum_normal": "MAU",
    "matrix_sum_coalesced": "MAC",
    "dotProd": "dotP",
    "vectorAdd": "vAdd",
    "subSeqMax": "MSA",
}

CREDIT = Credit(
    name="amaris2016",
    text="Measurements by Marcos Amaris, Raphael Y. de Camargo, Mohamed Dyab, Alfredo Goldman "
    "and Denis Trystram (NCA 2016), converted to evalkit's columns",
    licence="CC BY 4.0",
    url="https://github.com/marcosamaris/gpuperfpredict",
    bibtex="""@inproceedings{amaris2016,
  author    = {Amaris, Marcos and de Camargo, Raphael Y. and Dyab, Mohamed and Goldman, Alfredo
               and Trystram, Denis},
  title     = {A Comparison of {GPU} Execution Time Prediction Using Machine Learning and
               Analytical Modeling},
  booktitle = {IEEE International Symposium on Network Computing and Applications (NCA)},
  year      = {2016}
}""",
)

_SECTOR = 32  # bytes in an L2 or DRAM transaction, on all of these GPUs
_PERCENT = 0.01
_GB = 1e9  # nvprof's gigabyte is 2**30 in some versions; the files do not say which

# Each column's titles, in lower case and without punctuation, and the factor to evalkit's unit.
# Where there are two titles, Kepler has the first and Maxwell the second.
_COLUMNS: dict[str, tuple[str, float]] = {
    "time_s": ("duration", 1),
    "registers_per_thread": ("registersperthread", 1),
    "flops_fp32": ("floatingpointoperationssingleprecision", 1),
    "flops_fp64": ("floatingpointoperationsdoubleprecision", 1),
    "flops_special": ("floatingpointoperationssingleprecisionspecial", 1),
    "warp_instructions": ("instexecuted", 1),
    "issued_instructions": ("instructionsissued", 1),
    "thread_instructions": ("threadinstexecuted", 1),
    "fp32_instructions": ("fpinstructionssingle", 1),
    "fp64_instructions": ("fpinstructionsdouble", 1),
    "fp32_add_instructions": ("floatingpointoperationssingleprecisionadd", 1),
    "fp32_mul_instructions": ("floatingpointoperationsingleprecisionmul", 1),
    "fp32_fma_instructions": ("floatingpointoperationssingleprecisionfma", 1),
    "fp64_add_instructions": ("floatingpointoperationsdoubleprecisionadd", 1),
    "fp64_mul_instructions": ("floatingpointoperationsdoubleprecisionmul", 1),
    "fp64_fma_instructions": ("floatingpointoperationsdoubleprecisonfma", 1),
    "integer_instructions": ("integerinstructions", 1),
    "control_instructions": ("controlflowinstructions", 1),
    "load_store_instructions": ("loadstoreinstructions", 1),
    "misc_instructions": ("miscinstructions", 1),
    "global_load_requests": ("gldrequest globalload", 1),
    "global_store_requests": ("gstrequest globalstore", 1),
    "global_load_transactions": ("globalloadtransactions", 1),
    "global_store_transactions": ("globalstoretransactions", 1),
    "shared_load_requests": ("sharedload", 1),
    "shared_store_requests": ("sharedstore", 1),
    "shared_load_transactions": ("sharedloadtransactions", 1),
    "shared_store_transactions": ("sharedstoretransactions", 1),
    "l2_read_bytes": ("l2readtransactions", _SECTOR),
    "l2_write_bytes": ("l2writetransactions", _SECTOR),
    "dram_read_bytes": ("devicememoryreadtransactions", _SECTOR),
    "dram_write_bytes": ("devicememorywritetransactions", _SECTOR),
    "l1_hit_rate": ("l1globalhitrate globalhitrate", _PERCENT),
    "l2_hit_rate": ("l2hitratel1reads l2hitratetexturereads", _PERCENT),
    "global_load_efficiency": ("globalmemoryloadefficiency", _PERCENT),
    "global_store_efficiency": ("globalmemorystoreefficiency", _PERCENT),
    "warp_efficiency": ("warpexecutionefficiency", _PERCENT),
    "achieved_occupancy": ("achievedoccupancy", 1),
    "elapsed_cycles": ("elapsedcyclessm", 1),
    "active_cycles": ("activecycles", 1),
    "ipc": ("executedipc", 1),
    "dram_read_throughput_bytes_s": ("devicememoryreadthroughput", _GB),
    "dram_write_throughput_bytes_s": ("devicememorywritethroughput", _GB),
    "flop_efficiency": ("flopefficiencypeaksingle", _PERCENT),
}


def read_profile(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a ``<program>-<gpu>.csv``. Returns evalkit's columns, and the file's own."""
    raw = pd.read_csv(path, low_memory=False).rename(columns=_simplified)
    raw = raw.loc[:, ~raw.columns.duplicated()]
    program, _, gpu = path.stem.partition("-")
    values = {"kernel": program, "gpu": GPUS[gpu]}
    for name, (titles, factor) in _COLUMNS.items():
        present = [title for title in titles.split() if title in raw]
        if present:
            values[name] = pd.to_numeric(raw[present[0]], errors="coerce") * factor
    rows = pd.DataFrame(values)
    rows["threads_per_block"] = raw["blockx"] * raw["blocky"]
    rows["blocks"] = raw["gridx"] * raw["gridy"]
    rows["counted_flops"] = rows["flops_fp32"] + rows["flops_fp64"]
    rows["l2_bytes"] = rows["l2_read_bytes"] + rows["l2_write_bytes"]
    return rows, raw


def _simplified(title: str) -> str:
    return re.sub("[^a-z0-9]", "", title.lower())
