"""``evalkit opencl``."""

from itertools import product
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Measure an OpenCL device, and predict a kernel from its source.", no_args_is_help=True
)

_SIZE = (
    "The size n. It is the value of a parameter called n, and other numbers may use it, "
    "as in n*n or n/4."
)
_LOCAL = "The work-group size, such as 256 or 16,16."
_DEVICE = "A file from `calibrate`, or gt-650m or k4000."
_NOT_GIVEN = (None,)

File = Annotated[Path, typer.Argument(metavar="KERNEL.cl", help="A file of OpenCL C.")]
Kernel = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which kernel, if the file has several.")
]
Size = Annotated[str | None, typer.Option(metavar="N", help=_SIZE)]
Global = Annotated[
    str | None,
    typer.Option("--global", metavar="SHAPE", help="Work items, such as n,n. [default: n]"),
]
Local = Annotated[
    str | None, typer.Option(metavar="SHAPE", help=f"{_LOCAL} [default: up to 256 items]")
]
Arguments = Annotated[
    list[str] | None,
    typer.Option("--arg", metavar="NAME=VALUE", help="A scalar's value, or a buffer's length."),
]
Defines = Annotated[
    list[str] | None, typer.Option("-D", "--define", metavar="NAME[=VALUE]", help="Define a macro.")
]
Trips = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="Iterations to assume where data ends a loop."),
]
On = Annotated[
    str | None,
    typer.Option(
        metavar="DEVICE",
        help="A number or name from `devices`. [default: the first GPU, or else device 0]",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def devices() -> None:
    """List the OpenCL devices."""
    from evalkit.cli._opencl_output import show_devices
    from evalkit.opencl.session import Session

    with Session() as session:
        show_devices(session.devices, session.device)


@app.command()
def calibrate(
    out: Annotated[
        Path, typer.Option("-o", "--out", metavar="FILE", help="The device file.")
    ] = Path("device.json"),
    on: On = None,
) -> None:
    """Measure what copies, launches, operations and accesses cost on a device."""
    from evalkit.cli._console import reporting, say
    from evalkit.cli._opencl_output import show_calibration
    from evalkit.hardware.device_file import write_device
    from evalkit.opencl import calibrate
    from evalkit.opencl.session import Session

    calibrate.check_device_file(out)
    with reporting() as terminal, Session(on) as session:
        terminal.say(f"Calibrating {session.device.name} ({session.device.kind}).")
        device = calibrate.calibrate(session).device
    write_device(device, out)
    show_calibration(device)
    say(f"Device file: {out}")


@app.command()
def analyze(
    file: File,
    kernel: Kernel = None,
    size: Size = None,
    grid: Global = None,
    local: Local = None,
    arguments: Arguments = None,
    defines: Defines = None,
    trips: Trips = None,
    device: Annotated[
        str | None, typer.Option(metavar="FILE", help=f"{_DEVICE} It sets the cache's size.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Count a kernel's operations, and class its accesses. With no size, n is 2**20."""
    from evalkit.cli._opencl_output import show_analysis
    from evalkit.opencl.analysis import analyze_file
    from evalkit.opencl.launch import parse_launch
    from evalkit.opencl.predict import cache_size_of, find_device

    if not size and not grid:
        size = "2**20"
    launch = parse_launch(size, grid, local, arguments or (), trips)
    cache_bytes = cache_size_of(find_device(device) if device else None)
    analysis = analyze_file(file, defines or (), kernel, launch, cache_bytes)
    show_analysis(analysis, launch, cache_bytes, as_json)


@app.command()
def predict(
    file: File,
    device: Annotated[str, typer.Option(metavar="FILE", help=_DEVICE)],
    kernel: Kernel = None,
    size: Size = None,
    grid: Global = None,
    local: Local = None,
    arguments: Arguments = None,
    defines: Defines = None,
    trips: Trips = None,
    as_json: Json = False,
) -> None:
    """Predict a kernel's time and its copies, without running it."""
    from evalkit.cli._opencl_output import show_prediction
    from evalkit.opencl.analysis import analyze_file
    from evalkit.opencl.launch import parse_launch
    from evalkit.opencl.predict import find_device

    launch = parse_launch(size, grid, local, arguments or (), trips)
    costs = find_device(device)
    analysis = analyze_file(file, defines or (), kernel, launch, costs.cache_bytes)
    show_prediction(analysis, launch, costs, as_json)


@app.command()
def measure(
    files: Annotated[list[Path], typer.Argument(metavar="KERNEL.cl...", help="Files of OpenCL C.")],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", help="The table.")] = Path(
        "measurements.csv"
    ),
    kernels: Annotated[
        list[str] | None, typer.Option("--kernel", metavar="NAME", help="[default: all]")
    ] = None,
    sizes: Annotated[
        list[str] | None, typer.Option("--size", metavar="N", help=f"{_SIZE} Repeatable.")
    ] = None,
    grid: Global = None,
    groups: Annotated[
        list[str] | None, typer.Option("--local", metavar="SHAPE", help=f"{_LOCAL} Repeatable.")
    ] = None,
    arguments: Arguments = None,
    defines: Defines = None,
    trips: Trips = None,
    device: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file from `calibrate`, to compare with.")
    ] = None,
    on: On = None,
    timeout: Annotated[
        int, typer.Option(min=1, max=10**6, metavar="SECONDS", help="For one build or launch.")
    ] = 60,
) -> None:
    """Time kernels into a measurements table. Run it again to resume, or to add sizes."""
    from evalkit.cli._console import reporting, say
    from evalkit.cli._opencl_output import show_measured
    from evalkit.opencl import measure
    from evalkit.opencl.cases import plan_cases
    from evalkit.opencl.launch import parse_launch
    from evalkit.opencl.predict import cache_size_of, find_device
    from evalkit.opencl.session import Session

    shapes = product(sizes or _NOT_GIVEN, groups or _NOT_GIVEN)
    launches = [parse_launch(size, grid, group, arguments or (), trips) for size, group in shapes]
    costs = find_device(device) if device else None
    measure.check_writable(out, ".csv")
    cases, unreadable = plan_cases(files, defines or (), kernels or (), launches)
    with reporting() as terminal, Session(on, timeout) as session:
        try:
            done = measure.measure(session, cases, out, cache_size_of(costs))
        except KeyboardInterrupt:
            terminal.say(
                f"Interrupted. Finished rows are in {out}: run the same command to resume."
            )
            raise
        if costs and costs.name != session.device.name:
            terminal.say(
                f"{device} describes {costs.name}, which is not the device measured.", "warning"
            )
        failures = unreadable + done.failures
        for failure in failures:
            terminal.say(failure, "warning")
    show_measured(done.rows, session.device, costs)
    measured = len(done.rows) - done.kept
    say(f"{measured:,} measured, {done.kept:,} already in {out}, {len(failures):,} failed.")
    if failures:
        raise typer.Exit(1)
