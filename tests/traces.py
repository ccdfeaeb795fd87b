"""Writing small PyTorch traces. Times are in microseconds."""

import json
from pathlib import Path

from evalkit.data.load import load_measurements
from evalkit.spec.schema import DataSpec

A100 = {"id": 0, "name": "NVIDIA A100-SXM4-80GB", "computeMajor": 8, "computeMinor": 0}
H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0}
BF16 = "c10::BFloat16"
CASES = Path(__file__).parent / "cases"


def load(*paths):
    return load_measurements(DataSpec(source=list(map(str, paths))), audited=False)


class Trace:
    def __init__(self):
        self.events = []
        self.launches = 0

    def add(self, category, name, start, duration, thread=1, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread}
        self.events.append(event | {"ts": start, "dur": duration, "args": args})

    def step(self, start, duration):
        self.add("user_annotation", f"ProfilerStep#{start}", start, duration)

    def call(self, name, start, duration, thread=1):
        self.add("cuda_runtime", name, start, duration, thread)

    def lost_kernel(self, launched, call="cudaLaunchKernel", call_us=4):
        """A launching call whose kernel has no record."""
        self.launches += 1
        self.add("cuda_runtime", call, launched, call_us, correlation=self.launches)

    def kernel(self, name, start, duration, *, launched=None, call_us=4, stream=7, grid=1024):
        """A kernel, and its launching call if it says when it was ``launched``."""
        self.launches += 1
        link = {"correlation": self.launches}
        if launched is not None:
            self.add("cuda_runtime", "cudaLaunchKernel", launched, call_us, **link)
        geometry = {"grid": [grid, 1, 1], "block": [256, 1, 1]}
        self.add("kernel", name, start, duration, device=0, stream=stream, **geometry, **link)

    def operator(self, name, start, duration, *inputs, dtype=BF16):
        """A list is a tensor's sizes, a tuple adds its type, and text is a value."""
        dimensions = []
        types = []
        for given in inputs:
            if isinstance(given, list):
                given = (given, dtype)
            sizes, kind = ([], "Scalar") if isinstance(given, str) else given
            dimensions.append(sizes)
            types.append(kind)
        values = [given if isinstance(given, str) else "" for given in inputs]
        recorded = {"Input Dims": dimensions, "Input type": types, "Concrete Inputs": values}
        self.add("cpu_op", name, start, duration, **recorded)

    def write(self, path, gpu=A100, rank=None):
        header = {} if rank is None else {"distributedInfo": {"rank": rank}}
        path.write_text(
            json.dumps(header | {"deviceProperties": [gpu], "traceEvents": self.events})
        )
        return path
