"""Small exports of our own making, in each tool's layout."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalkit.data.load import load_measurements
from evalkit.data.profilers import import_exports
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.spec.schema import DataSpec


def quoted(*cells):
    return ",".join(f'"{cell}"' for cell in cells) + "\n"


def ncu(*launches, old=False, cc="7.5"):
    """A launch is a name and its metrics, each a name, a unit and a value."""
    middle = (
        ["Kernel Time", "Context", "Stream"]
        if old
        else ["Context", "Stream", "Block Size", "Grid Size", "Device", "CC"]
    )
    values = ["2021-Mar-01 10:00:00", 1, 7] if old else [1, 7, "(128, 1, 1)", "(40, 2, 1)", 0, cc]
    text = '==PROF== Connected to process 9\nresult: "ok, 1, 2, 3\n'
    text += quoted(
        "ID",
        "Process ID",
        "Process Name",
        "Host Name",
        "Kernel Name",
        *middle,
        "Section Name",
        "Metric Name",
        "Metric Unit",
        "Metric Value",
    )
    for number, (name, metrics) in enumerate(launches):
        text += "".join(
            quoted(number, 9, "app", "10.100.200.250", name, *values, "Section", *metric)
            for metric in metrics
        )
    return text


def nsys(*launches, device="Tesla T4 (0)"):
    """A launch is a name and a time in nanoseconds."""
    text = "Start (ns),Duration (ns),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,"
    text += "StcSMem (MB),DymSMem (MB),Device,Strm,Name\n"
    text += f"5,900,,,,,,,,,,{device},7,[CUDA memcpy Host-to-Device]\n"
    return text + "".join(
        f'9,{ns},40,2,1,128,1,1,32,0.004,0.000,{device},7,"{name}"\n' for name, ns in launches
    )


def nvprof_trace(*launches, device="Tesla K40c (0)"):
    """A launch is a name, a time in microseconds and a number of blocks."""
    text = "==7== Profiling result:\n"
    text += "Start,Duration,Grid X,Grid Y,Grid Z,Block X,Block Y,Block Z,"
    text += "Registers Per Thread,Static SMem,Dynamic SMem,Device,Name\n"
    text += "s,us,,,,,,,,KB,B,,\n"
    return text + "".join(
        f'0.5,{us},{blocks},1,1,64,1,1,20,1.500000,16,"{device}","{name} [31]"\n'
        for name, us, blocks in launches
    )


def nvprof_metrics(name, metrics, device="Tesla K40c (0)"):
    text = quoted(
        "Device", "Kernel", "Invocations", "Metric Name", "Metric Description", "Min", "Max", "Avg"
    )
    return text + "".join(
        f'"{device}","{name}",2,"{key}","About",{v},{v},{v}\n' for key, v in metrics.items()
    )


def rocprof(*rows):
    """A row is a dispatch, a counter and its value. Each takes 1,001 ns, beyond 2**53."""
    text = quoted(
        "Dispatch_Id",
        "Grid_Size",
        "Kernel_Name",
        "Workgroup_Size",
        "Counter_Name",
        "Counter_Value",
        "Start_Timestamp",
        "End_Timestamp",
    )
    return text + "".join(
        f'{n},1000,"scale(float*) [clone .kd]",256,"{c}",{v},{2**60},{2**60 + 1001}\n'
        for n, c, v in rows
    )


def torch(*events, category="kernel"):
    """An event is a name, a start, a duration and a stream."""
    listed = [
        {
            "ph": "X",
            "cat": category,
            "name": name,
            "ts": start,
            "dur": duration,
            "args": {
                "device": 0,
                "stream": stream,
                "blocks per SM": 7.5,
                "grid": [4, 2, 1],
                "block": [32, 1, 1],
            },
        }
        for name, start, duration, stream in events
    ]
    others = [
        {"ph": "M", "name": "process_name"},
        {"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy", "ts": 0, "dur": 9},
    ]
    devices = [{"id": 0, "name": "NVIDIA A10", "computeMajor": 8, "computeMinor": 6, "numSms": 72}]
    return json.dumps(
        {"traceEvents": others + listed, "deviceProperties": devices, "displayTimeUnit": "ms"},
        indent=1,
    )


def tuner(*times, kernel="stencil"):
    cache = {
        str(at): {"block_size_x": 32 << at, "unroll": 2, "time": time}
        for at, time in enumerate(times)
    }
    head = {"device_name": "NVIDIA A40", "kernel_name": kernel, "problem_size": [64, 8]}
    return json.dumps(head | {"tune_params_keys": ["block_size_x", "unroll"], "cache": cache})


def t4(*times, unit="microseconds"):
    results = [
        {
            "configuration": {"tile": at},
            "invalidity": "correct",
            "measurements": [{"name": "time", "value": time}],
        }
        for at, time in enumerate(times)
    ]
    return json.dumps({"results": results, "metadata": {"timeunit": unit}})


def printed(titles, *rows):
    """A table as nsys prints it: numbers to the right, a ruler, and the name last."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(titles, *rows, strict=True)]
    lines = []
    for *numbers, name in (titles, ["-" * width for width in widths], *rows):
        cells = [str(cell).rjust(width) for cell, width in zip(numbers, widths, strict=False)]
        lines.append(" " + "  ".join([*cells, name]) + "\n")
    return "".join(lines) + "\n"


def nsys_text(*kernels):
    """A kernel is a name, its launches and their total in nanoseconds."""
    titles = ("Time (%)", "Total Time (ns)", "Instances", "Name")
    rows = [("50.0", f"{ns:,}", launches, name) for name, launches, ns in kernels]
    return "[6/8] Executing 'cuda_gpu_kern_sum' stats report\n\n" + printed(titles, *rows)


def ncu_text(*launches, ending=" (40, 2, 1)x(128, 1, 1), Context 1, Stream 7, Device 0, CC 7.5"):
    """The launches are as for ``ncu``."""
    ruler = f"    {'-' * 60} {'-' * 15} {'-' * 15}\n"
    text = "==PROF== Disconnected from process 9\n[9] app@127.0.0.1\n"
    for name, metrics in launches:
        titles, *rows = (
            f"    {metric:60} {unit:>15} {value:>15}\n"
            for metric, unit, value in [("Metric Name", "Metric Unit", "Metric Value"), *metrics]
        )
        text += f"  {name}{ending}\n    Section: Speed\n"
        text += "".join([ruler, titles, ruler, *rows, ruler])
        text += "\n    OPT   Its Duration us 999\n\n"
    return text


def nsys_sqlite(*launches, gpus=("Tesla T4",), script=""):
    """A launch is a name, a time in nanoseconds and a device. ``script`` is run last."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("""
            PRAGMA page_size = 512;
            CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
            CREATE TABLE TARGET_INFO_GPU (id, name);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, demangledName,
                gridX DEFAULT 40, gridY DEFAULT 2, gridZ DEFAULT 1,
                blockX DEFAULT 128, blockY DEFAULT 1, blockZ DEFAULT 1,
                staticSharedMemory DEFAULT 16, dynamicSharedMemory DEFAULT 1024);
        """)
        database.executemany("INSERT INTO TARGET_INFO_GPU VALUES (?, ?)", enumerate(gpus))
        for at, (name, ns, device) in enumerate(launches):
            start = 2**60 + 10**6 * at
            database.execute("INSERT INTO StringIds VALUES (?, ?)", (at, name))
            database.execute(
                "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, demangledName) "
                "VALUES (?, ?, ?, ?)",
                (start, start + ns, device, at),
            )
        database.executescript(script)
        return database.serialize()


def rocprof_json(*times_ns, fetched_kib=None, traced=True):
    dispatches = [
        {
            "start_timestamp": 2**60,
            "end_timestamp": 2**60 + ns,
            "dispatch_info": {
                "dispatch_id": at,
                "agent_id": {"handle": 8},
                "kernel_id": 5,
                "grid_size": {"x": 1000, "y": 2, "z": 1},
                "workgroup_size": {"x": 256, "y": 1, "z": 1},
            },
        }
        for at, ns in enumerate(times_ns)
    ]
    halves = [{"counter_id": {"handle": 3}, "value": (fetched_kib or 0) / 2}] * 2
    counted = [{"dispatch_data": dispatch, "records": halves} for dispatch in dispatches]
    process = {
        "agents": [
            {"id": {"handle": 7}, "product_name": "EPYC"},
            {"id": {"handle": 8}, "product_name": "AMD Instinct MI300X", "cu_count": 304},
        ],
        "counters": [{"id": {"handle": 3}, "name": "FETCH_SIZE"}] if fetched_kib else [],
        "kernel_symbols": [{"kernel_id": 5, "formatted_kernel_name": "scale(float*)"}],
        "callback_records": {"counter_collection": counted if fetched_kib else []},
        "buffer_records": {"kernel_dispatch": dispatches if traced else []},
    }
    return json.dumps({"rocprofiler-sdk-tool": [process]})


def nvbench_json(*states):
    """A state is a size and a time in seconds, which is None if it was skipped."""

    def state(size, time_s):
        results = {"time/gpu/mean": time_s, "sample_size": 640, "bw/item_rate": 5e9}
        summaries = [
            {"tag": f"nv/cold/{tag}", "data": [{"name": "value", "value": str(value)}]}
            for tag, value in results.items()
        ]
        return {
            "device": 1,
            "axis_values": [{"name": "T", "value": "F32"}, {"name": "n", "value": str(size)}],
            "summaries": summaries if time_s else None,
            "is_skipped": not time_s,
        }

    devices = [{"id": 0, "name": "Tesla T4"}, {"id": 1, "name": "NVIDIA L4"}]
    benchmark = {"name": "scan", "states": [state(*one) for one in states]}
    return json.dumps({"devices": devices, "benchmarks": [benchmark]}, indent=1)


def nvbench_csv():
    """Two benchmarks. The second's axis and its own rate come after the first's results."""
    return (
        "Benchmark,Device,Device Name,n (pow2),n,Skipped,Samples,CPU Time (sec),Noise,"
        "GPU Time (sec),Noise,Elem/s (elem/sec),Stride,Speed\n"
        "scan,0,NVIDIA L4,2^10,1024,No,640,9e-05,0.5,2e-05,0.01,51200000,,\n"
        "scan,0,NVIDIA L4,2^11,2048,Yes,,,,,,,,\n"
        "copy,0,NVIDIA L4,,,No,11,1.3,0.5,1.234,0.01,,1,0.81037277\n"
        "copy,0,NVIDIA L4,,,No,11,2.6,0.5,2.5,0.01,,4,0.40000123\n"
    )


def google_benchmark(*runs):
    """A run is a name, a time in microseconds and its other keys."""
    usual = {"run_type": "iteration", "iterations": 70, "cpu_time": 1.0, "time_unit": "us"}
    listed = [{"name": name, "real_time": us} | usual | keys for name, us, keys in runs]
    return json.dumps({"context": {"caches": []}, "benchmarks": listed}, indent=1)


def cutlass(*rows):
    """A row is a provider, a disposition, an operand, a class and a time in milliseconds."""
    text = "Problem,Provider,OperationKind,Operation,Disposition,Status,m,n,k,A,op_class,cta_m,"
    text += "Bytes,Flops,Flops/Byte,Runtime,GB/s,GFLOPs\n"
    return text + "".join(
        f"1,{provider},gemm,gemm_{kind},{disposition},success,64,32,16,{operand},{kind},128,"
        f"7168,65536,9,{ms},2,3.500\n"
        for provider, disposition, operand, kind, ms in rows
    )


def trtexec_log(*layers, version=10):
    """A layer is a name and its mean time in milliseconds, over 200 inferences."""
    titles = {
        7: "Layer   Time (ms)   Avg. Time (ms)   Time %",
        8: "Layer   Time (ms)   Avg. Time (ms)   Median Time (ms)   Time %",
        10: "   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer",
    }
    lines = ["Selected Device: NVIDIA L4", "Compute Capability: 8.9", "SMs: 58"]
    lines += ["=== Profile (200 iterations ) ===", titles[version]]
    total_ms = sum(ms for _, ms in layers)
    for name, ms in [*layers, ("Total", total_ms)]:
        median = f"{0.9 * ms:13.4f}" if version > 7 else ""
        times = f"{200 * ms:11.2f}{ms:13.4f}{median}{100 * ms / total_ms:10.1f}"
        lines.append(f"{times}   {name}" if version == 10 else f"{name:>40}{times}")
    stamped = "".join(f"[03/01/2025-10:00:00] [I] {line}\n" for line in lines)
    return "&&&& RUNNING TensorRT.trtexec # trtexec --dumpProfile\n" + stamped


@pytest.fixture(scope="session")
def make():
    writers = (
        *(quoted, printed, ncu, ncu_text, nsys, nsys_text, nsys_sqlite, nvprof_trace),
        *(nvprof_metrics, rocprof, rocprof_json, torch, tuner, t4),
        *(nvbench_json, nvbench_csv, google_benchmark, cutlass, trtexec_log),
    )
    return SimpleNamespace(**{writer.__name__: writer for writer in writers})


@pytest.fixture(scope="session")
def case():
    """Read the text of a file in tests/cases."""
    return lambda name: (Path(__file__).parents[1] / "cases" / name).read_text(encoding="utf-8")


@pytest.fixture
def saved(tmp_path):
    """Write each text or bytes to a file whose name says nothing of its format."""

    def save(*contents):
        paths = [tmp_path / f"file{at}.dat" for at in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return paths

    return save


def _with_kinds(data):
    data.said = {}
    for finding in data.findings:
        data.said[finding.kind] = f"{data.said.get(finding.kind, '')}{finding.message} "
    return data


@pytest.fixture
def imported(saved):
    def run(*contents, **keys):
        return _with_kinds(
            import_exports(saved(*contents), DataSpec(source=["x"], **keys), load_catalogue())
        )

    return run


@pytest.fixture
def loaded(saved):
    def run(*contents, **keys):
        return _with_kinds(
            load_measurements(DataSpec(source=list(map(str, saved(*contents))), **keys))
        )

    return run
