"""Choosing an OpenCL device, and sending jobs to the worker process that drives it."""

import contextlib
import os
import zlib
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from evalkit._support.errors import InputError, listing
from evalkit._support.processes import Died, Service, TimedOut
from evalkit.opencl.source import Source

DEVICE_VARIABLE = "EVALKIT_OPENCL_DEVICE"
_START_S = 120.0


class KernelFailure(Exception):
    """A kernel did not build, crashed, timed out, or gave a wrong result."""


@dataclass(frozen=True)
class DeviceInfo:
    """A device, as its driver describes it."""

    number: int
    name: str
    kind: str
    vendor: str
    driver: str
    compute_units: int
    clock_mhz: int
    memory_bytes: int
    largest_buffer: int
    cache_bytes: int
    largest_group: int


@dataclass(frozen=True)
class BufferArgument:
    """A global buffer, filled with seeded random numbers.

    Floats lie between 1 and 2. Integers are below ``bound``, so that they are valid indices.
    """

    name: str
    dtype: str
    length: int
    bound: int
    read: bool
    written: bool

    @property
    def bytes(self) -> int:
        return self.length * np.dtype(self.dtype).itemsize

    def contents(self) -> np.ndarray:
        return _contents(self.name, self.dtype, self.length, self.bound)


@dataclass(frozen=True)
class LocalArgument:
    """An argument in local memory, which has a size and no contents."""

    bytes: int


@dataclass(frozen=True)
class Job:
    """One launch, as it is sent to the worker process."""

    source: Source
    kernel: str
    grid: tuple[int, ...]
    group: tuple[int, ...]
    arguments: tuple[np.generic | BufferArgument | LocalArgument, ...]

    @property
    def buffers(self) -> list[BufferArgument]:
        return [argument for argument in self.arguments if isinstance(argument, BufferArgument)]


@lru_cache(maxsize=10)
def _contents(name: str, dtype: str, length: int, bound: int) -> np.ndarray:
    random = np.random.default_rng(zlib.crc32(name.encode()))
    if np.dtype(dtype).kind == "f":
        return (1 + random.random(length, np.float32)).astype(dtype, copy=False)
    return random.integers(min(bound, np.iinfo(dtype).max), size=length, dtype=dtype)


class _Crash(KernelFailure):
    pass


class Session:
    """A connection to one device. Its worker starts on first use, and again after a crash."""

    def __init__(self, wanted: str | None = None, timeout_s: float = 120.0) -> None:
        if find_spec("pyopencl") is None:
            raise InputError(
                "Measuring needs pyopencl. "
                "Install evalkit's `opencl` extra, or run `pip install pyopencl`."
            )
        self.timeout_s = timeout_s
        self._driver = Service("evalkit.opencl.worker", quiet=True)
        self._opened = False
        try:
            self.devices: list[DeviceInfo] = self._exchange("devices", (), _START_S)
            self.device = _choose(self.devices, wanted or os.environ.get(DEVICE_VARIABLE))
        except KernelFailure as failure:
            raise InputError(
                f"The OpenCL driver {failure} while listing devices. Check it with `clinfo`."
            ) from None
        except InputError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of ``worker.Driver`` in the worker process.

        A crash is retried once in a new process, because an earlier kernel may have caused it.
        """
        with contextlib.suppress(_Crash):
            return self._ask(method, arguments)
        return self._ask(method, arguments)

    def close(self) -> None:
        self._driver.stop()
        self._opened = False

    def _ask(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if not self._opened:
            try:
                self._exchange("open", (self.device.number,), _START_S)
            except KernelFailure as failure:
                raise InputError(
                    f"{self.device.name}: even an empty kernel {failure}. Its driver, "
                    f"{self.device.driver}, is broken or older than the device. Install a newer "
                    "one, or choose another device."
                ) from None
            self._opened = True
        return self._exchange(method, arguments, self.timeout_s)

    def _exchange(self, method: str, arguments: tuple[Any, ...], timeout_s: float) -> Any:
        try:
            answer = self._driver.call((method, arguments), timeout_s)
        except TimedOut:
            answer = KernelFailure(f"did not finish in {timeout_s:g} s")
        except Died as death:
            answer = _Crash(f"crashed (its process {death})")
        if isinstance(answer, KernelFailure):
            self.close()  # after a fault, a GPU's context refuses everything
            raise answer
        return answer


def _choose(devices: list[DeviceInfo], wanted: str | None) -> DeviceInfo:
    """Pick a device by its number or part of its name. The default is the first GPU, if any."""
    if not devices:
        raise InputError(
            "No OpenCL driver was found. A GPU's comes with its vendor's driver: NVIDIA's, AMD's "
            "ROCm, or Intel's compute runtime. To use the CPU, install PoCL from your "
            "system's packages (`apt install pocl-opencl-icd`)."
        )
    if wanted is None:
        return next((device for device in devices if device.kind == "GPU"), devices[0])
    if wanted.isdecimal():
        matches = devices[int(wanted) : int(wanted) + 1]
    else:
        matches = [device for device in devices if wanted.lower() in device.name.lower()]
    if len({device.name for device in matches}) != 1:
        problem = "matches several devices" if matches else "matches no device"
        choices = listing(f"{device.number} for {device.name}" for device in devices)
        raise InputError(f'"{wanted}" {problem}. Give a number: {choices}.')
    return matches[0]
