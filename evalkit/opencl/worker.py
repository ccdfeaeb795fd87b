"""The worker process that drives the device, so that a kernel's crash does not end evalkit."""

import contextlib
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from evalkit._support.processes import serve
from evalkit.opencl.session import BufferArgument, DeviceInfo, Job, KernelFailure, LocalArgument
from evalkit.opencl.source import Source

_MAX_HELD_BYTES = 2**30
_MIN_HELD = 16  # buffers, so that none is released while a launch still needs it
# A job is launched so many times in a row, or until that has taken this long.
_LAUNCHES = 5
_ENOUGH_S = 0.025


class Driver:
    """The calls to pyopencl. ``Session.ask`` invokes the public methods by name."""

    def __init__(self) -> None:
        import pyopencl

        self.cl = pyopencl
        self.programs: dict[Source, Any] = {}
        self.kernels: dict[tuple[Source, str], Any] = {}
        self.warm: set[Job] = set()
        self.buffers: dict[tuple[BufferArgument, bool], Any] = {}

    def answer(self, request: tuple[str, tuple[Any, ...]]) -> Any:
        """Call the requested method. A failure is returned, not raised, to reach the parent."""
        method, arguments = request
        try:
            return getattr(self, method)(*arguments)
        except KernelFailure as failure:
            return failure
        except (self.cl.Error, MemoryError) as error:
            return KernelFailure(f"was refused by the driver: {error}")

    def devices(self) -> list[DeviceInfo]:
        kinds = {self.cl.device_type.GPU: "GPU", self.cl.device_type.CPU: "CPU"}
        return [
            DeviceInfo(
                number=number,
                name=device.name.strip(),
                kind=next((kinds[bit] for bit in kinds if device.type & bit), "accelerator"),
                vendor=device.vendor.strip(),
                driver=f"{device.platform.name.strip()} {device.driver_version.strip()}",
                compute_units=device.max_compute_units,
                clock_mhz=device.max_clock_frequency,
                memory_bytes=device.global_mem_size,
                largest_buffer=device.max_mem_alloc_size,
                cache_bytes=device.global_mem_cache_size,
                largest_group=device.max_work_group_size,
            )
            for number, device in enumerate(self._found())
        ]

    def open(self, number: int) -> None:
        self.device = self._found()[number]
        self.context = self.cl.Context([self.device])
        self.queue = self.cl.CommandQueue(
            self.context, properties=self.cl.command_queue_properties.PROFILING_ENABLE
        )
        # A compiler that is older than the processor builds nothing, which is no kernel's fault.
        self.build(Source(Path("empty.cl"), "__kernel void empty(void) {}"))

    def build(self, source: Source) -> None:
        if source in self.programs:
            return
        text = f"#line 1 {json.dumps(source.path.name, ensure_ascii=False)}\n{source.text}"
        options = " ".join(["-I .", *(f"-D {define}" for define in source.defines)])
        # pyopencl's public Program class does not give the compiler's log after a failure.
        program = self.cl._cl._Program(self.context, text)
        try:
            # Drivers disagree on how to quote a folder after -I.
            with contextlib.chdir(source.path.parent):
                program._build(options.encode())
        except self.cl.Error as error:
            log = program.get_build_info(self.device, self.cl.program_build_info.LOG)
            lines = log.strip().splitlines()
            errors = [line for line in lines if "error" in line.lower()] or lines or [str(error)]
            raise KernelFailure(f"does not build: {errors[0]}") from None
        self.programs[source] = program

    def outputs(self, job: Job) -> dict[str, np.ndarray]:
        """Launch the job once on its initial data, and return the buffers that it writes."""
        self._launch(job, fresh=True)
        written = [spec for spec in job.buffers if spec.written]
        results = {spec.name: np.empty(spec.length, spec.dtype) for spec in written}
        for spec in written:
            self.cl.enqueue_copy(self.queue, results[spec.name], self._buffer(spec))
        return results

    def time(self, job: Job) -> float:
        """Return the shortest of a few consecutive launches, as interference only adds time."""
        if job not in self.warm:
            self._launch(job)
        times = [self._launch(job)]
        while len(times) < _LAUNCHES and sum(times) < _ENOUGH_S:
            times.append(self._launch(job))
        return min(times)

    def time_copies(self, size: int) -> tuple[float, float]:
        """Time copying ``size`` bytes to the device and back. Each is the shorter of two tries."""
        spec = BufferArgument("copied", "u1", size, bound=255, read=False, written=True)
        sent = spec.contents()
        received = np.ones(size, np.uint8)
        buffer = self._buffer(spec)
        inward = []
        outward = []
        for _ in range(2):
            inward.append(_seconds(self.cl.enqueue_copy(self.queue, buffer, sent)))
            outward.append(_seconds(self.cl.enqueue_copy(self.queue, received, buffer)))
        if not np.array_equal(sent, received):
            raise KernelFailure("a copy came back changed")
        return min(inward), min(outward)

    def _found(self) -> list[Any]:
        devices = []
        try:
            platforms = self.cl.get_platforms()
        except self.cl.Error:
            return []
        for platform in platforms:
            try:
                devices += platform.get_devices()
            except self.cl.Error:
                continue
        return devices

    def _launch(self, job: Job, *, fresh: bool = False) -> float:
        self.build(job.source)
        key = (job.source, job.kernel)
        if key not in self.kernels:
            self.kernels[key] = self.cl.Kernel(self.programs[job.source], job.kernel)
        kernel = self.kernels[key]
        arguments = [self._argument(argument, fresh) for argument in job.arguments]
        for at, argument in enumerate(arguments):
            kernel.set_arg(at, argument)
        self.queue.finish()
        seconds = _seconds(self.cl.enqueue_nd_range_kernel(self.queue, kernel, job.grid, job.group))
        self.warm.add(job)
        return seconds

    def _argument(self, argument: np.generic | BufferArgument | LocalArgument, fresh: bool) -> Any:
        """Convert an argument for pyopencl, resetting a buffer that the kernel updates in place."""
        if isinstance(argument, LocalArgument):
            return self.cl.LocalMemory(argument.bytes)
        if not isinstance(argument, BufferArgument):
            return argument
        buffer = self._buffer(argument)
        if argument.written and (fresh or argument.read):
            self.cl.enqueue_copy(self.queue, buffer, self._buffer(argument, pristine=True))
        return buffer

    def _buffer(self, spec: BufferArgument, *, pristine: bool = False) -> Any:
        """Return a device buffer, from a cache that drops the least recently used.

        Kernels share these buffers. A ``pristine`` one is never written, and serves to reset the
        others.
        """
        buffer = self.buffers.pop((spec, pristine), None)
        if buffer is None:
            room = min(_MAX_HELD_BYTES, self.device.global_mem_size // 2) - spec.bytes
            while (
                len(self.buffers) > _MIN_HELD and sum(held.bytes for held, _ in self.buffers) > room
            ):
                del self.buffers[next(iter(self.buffers))]
            buffer = self.cl.Buffer(
                self.context, self.cl.mem_flags.COPY_HOST_PTR, hostbuf=spec.contents()
            )
        self.buffers[spec, pristine] = buffer
        return buffer


def _seconds(event: Any) -> float:
    event.wait()
    return max(event.profile.end - event.profile.start, 1) * 1e-9


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve(Driver().answer)
