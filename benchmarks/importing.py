"""Time and peak memory of importing exports: ``python benchmarks/importing.py [MB]``.

The files are synthetic. Each CSV is also read by ``pandas.read_csv`` and a ``groupby``, which is
the least that a script of one's own would do. Times are CPU seconds after the imports, each in a
process of its own. An nsys trace with short names has the most launches for its size, so it is
the one taken to the full size.
"""

import json
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

from evalkit.data.profilers import import_exports
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.spec.schema import DataSpec

KERNELS = 20
SHAPES = 10
MOST_TIMES_PANDAS = {"nsys trace": 2, "ncu details": 3}
MOST_MEMORY_MB = 1000
LARGEST_FOR_PANDAS_MB = 200  # it holds the whole file


class Format(NamedTuple):
    name: str
    header: str
    launch: Callable[[int], str]
    ending: str = ""
    group_by: tuple[str, ...] = ()  # for pandas, with the column of times last


class Cost(NamedTuple):
    launches: int
    cpu_s: float
    memory_mb: float


def kernel(n: int) -> str:
    return f"void step<(int){n % KERNELS}>(float *)"


def blocks(n: int) -> int:
    return 1 + n // KERNELS % SHAPES


def duration_ns(n: int) -> int:
    return 3000 + n % 97


def nsys_launch(n: int) -> str:
    shape = f"{blocks(n)},1,1,128,1,1,32,0.000,0.000"
    return f'{10**10 + 5000 * n},{duration_ns(n)},{n},{shape},,,,,Tesla T4 (0),1,7,"{kernel(n)}"\n'


def rocprof_launch(n: int) -> str:
    start = 10**13 + 5000 * n
    timestamps = f"{start},{start + duration_ns(n)}"
    return f'"KERNEL_DISPATCH",1,{n},"{kernel(n)}",{timestamps},128,1,1,{128 * blocks(n)},1,1\n'


def ncu_launch(n: int) -> str:
    leading = f'"{n}","9","{kernel(n)}","(128, 1, 1)","({blocks(n)}, 1, 1)","Speed"'
    metrics = [("Duration", "ns", duration_ns(n)), ("dram__bytes.sum", "byte", 1048576)]
    metrics += [(f"Other metric {at}", "%", 12) for at in range(20)]
    return "".join(f'{leading},"{name}","{unit}","{value}"\n' for name, unit, value in metrics)


def pytorch_launch(n: int) -> str:
    args = {"device": 0, "stream": 7, "grid": [blocks(n), 1, 1], "block": [128, 1, 1]}
    event = {"ph": "X", "cat": "kernel", "name": kernel(n), "ts": 5.0 * n, "dur": 3.125}
    return json.dumps(event | {"args": args | {"correlation": n}}) + ",\n"


NSYS = Format(
    "nsys trace",
    "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),"
    "DymSMem (MB),Bytes (MB),Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,Strm,Name\n",
    nsys_launch,
    group_by=("Name", "GrdX", "BlkX", "Duration (ns)"),
)
ROCPROF = Format(
    "rocprofv3 trace",
    "Kind,Agent_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp,Workgroup_Size_X,"
    "Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z\n",
    rocprof_launch,
    group_by=("Kernel_Name", "Grid_Size_X", "Workgroup_Size_X", "End_Timestamp"),
)
NCU = Format(
    "ncu details",
    "ID,Process ID,Kernel Name,Block Size,Grid Size,Section Name,Metric Name,Metric Unit,"
    "Metric Value\n",
    ncu_launch,
    group_by=("Kernel Name", "Grid Size", "Metric Name", "Metric Value"),
)
PYTORCH = Format(
    "PyTorch trace", '{"deviceProperties": [], "traceEvents": [\n', pytorch_launch, "{}]}"
)


def write(export: Format, megabytes: float, path: Path) -> int:
    """Write an export of this size, and return its number of launches."""
    launches = 0
    with path.open("w") as file:
        written = file.write(export.header)
        while written < megabytes * 1e6:
            written += file.write(export.launch(launches))
            launches += 1
        file.write(export.ending)
    return launches


def with_evalkit(path: Path, export: Format) -> int:
    data = import_exports([path], DataSpec(source=[str(path)], gpu="T4"), load_catalogue())
    return int(data.frame["launches"].sum())


def with_pandas(path: Path, export: Format) -> int:
    *keys, times = export.group_by
    return len(pd.read_csv(path).groupby(keys)[times].agg(["median", "sum", "count"]))


def _measured(read: Callable[[Path, Format], int], path: Path, export: Format) -> Cost:
    start = time.process_time()
    launches = read(path, export)
    cpu_s = time.process_time() - start
    return Cost(launches, cpu_s, _peak_bytes() / 1e6)


def _peak_bytes() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def cost_of(read: Callable[[Path, Format], int], path: Path, export: Format) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, read, path, export).result()


def main(largest_mb: float = 1000) -> int:
    print("| Export | MB | Launches | CPU s | Times pandas | Peak memory, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    small_mb = largest_mb / 10
    sizes = [(export, small_mb) for export in (NSYS, ROCPROF, NCU, PYTORCH)] + [(NSYS, largest_mb)]
    within_limits = True
    for export, megabytes in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "export"
            launches = write(export, megabytes, path)
            cost = cost_of(with_evalkit, path, export)
            assert cost.launches == launches
            ratio = None
            if export.group_by and megabytes <= LARGEST_FOR_PANDAS_MB:
                ratio = cost.cpu_s / cost_of(with_pandas, path, export).cpu_s
        if export.name in MOST_TIMES_PANDAS:
            within_limits &= cost.memory_mb < MOST_MEMORY_MB
            within_limits &= (ratio or 0) <= MOST_TIMES_PANDAS[export.name]
        shown = "" if ratio is None else f"{ratio:.1f}"
        print(
            f"| {export.name} | {megabytes:,.0f} | {launches:,} | {cost.cpu_s:.1f} | {shown} "
            f"| {cost.memory_mb:.0f} |",
            flush=True,
        )
    return 0 if within_limits else 1


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:2])))
