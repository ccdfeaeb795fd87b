"""What the ``opencl`` commands print."""

import json
from dataclasses import asdict

import pandas as pd

from evalkit._support.errors import listing
from evalkit._support.formatting import number, seconds, size
from evalkit.cli._console import reporting, say, show_table
from evalkit.hardware.device_file import CalibratedDevice, Copy
from evalkit.opencl.analysis import Analysis
from evalkit.opencl.launch import KernelLaunch
from evalkit.opencl.predict import predict, predict_table
from evalkit.opencl.session import DeviceInfo

_GIGA = 1e9


def show_devices(devices: list[DeviceInfo], default: DeviceInfo) -> None:
    header = ["#", "Device", "Kind", "Compute units", "Memory", "Driver", ""]
    rows = [
        (
            device.number,
            device.name,
            device.kind,
            device.compute_units,
            size(device.memory_bytes),
            device.driver,
            "default" if device == default else "",
        )
        for device in devices
    ]
    show_table(header, rows, right=["#", "Compute units", "Memory"])


def show_calibration(device: CalibratedDevice) -> None:
    say(f"{device.name} ({device.kind})", "bold")
    rows = []
    for name, cost in ({"base": device.costs.base} | device.costs.classes).items():
        repeat = f"{cost.repeat} ({cost.parameter:g})" if cost.parameter else cost.repeat
        rows.append((_words(name), _time(cost.per_item_s), repeat))
    show_table(["Class", "For one work item", "When repeated"], rows, right=["For one work item"])
    copies = f"{_copy_rate(device.copy_in)} in, {_copy_rate(device.copy_out)} out"
    say(f"Launch: {_time(device.costs.base.fixed_s)}. Large copies: {copies}.")
    say(f"Cache: {size(device.cache_bytes)}.")
    say(f"Noise: two measurements of a microbenchmark differ by {device.noise:.1%} (median).")
    say(f"Fit: the costs miss a microbenchmark by {device.fit_error:.1%} (median).")


def show_analysis(
    analysis: Analysis, launch: KernelLaunch, cache_bytes: float, as_json: bool
) -> None:
    notes = analysis.notes + analysis.overruns
    _warn(notes)
    if as_json:
        content = asdict(analysis) | {"notes": notes}
        del content["sampled"], content["overruns"]
        print(json.dumps(content, indent=1))
        return

    say(f"{analysis.kernel}: {launch}", "bold")
    counts = [(_words(name), number(count)) for name, count in analysis.counts.items() if count]
    show_table(["Class", "Per work item"], counts, right=["Per work item"])
    say()
    accesses = []
    for access in analysis.accesses:
        for name, count in access.counts.items():
            kind = f"local {access.verb}" if name == "local" else _words(name)
            accesses.append((access.place, access.buffer, kind, number(count)))
    show_table(["Where", "Buffer", "Class", "Per work item"], accesses, right=["Per work item"])
    sample = f"a sample of {analysis.sampled:,} of" if analysis.sampled < launch.items else "all"
    say(
        f"Means over {sample} the {launch.items:,} work items. "
        f"Reads within {size(cache_bytes)} count as cached."
    )


def show_prediction(
    analysis: Analysis, launch: KernelLaunch, device: CalibratedDevice, as_json: bool
) -> None:
    result = predict(device, analysis, launch)
    notes = analysis.notes + analysis.overruns
    if result.uncharged:
        classes = listing(map(_words, result.uncharged))
        notes.append(f"{device.name} has no cost for {classes}, so that work is left out.")
    _warn(notes)
    if as_json:
        content = {
            "kernel": analysis.kernel,
            "device": device.name,
            "copy_in_s": result.copy_in_s,
            "kernel_s": result.kernel_s,
            "copy_out_s": result.copy_out_s,
            "total_s": result.total_s,
            "causes": result.kernel,
            "notes": notes,
        }
        print(json.dumps(content, indent=1))
        return

    say(f"{analysis.kernel}: {launch}", "bold")
    rows = [
        ("Copy in", size(result.bytes_in), _time(result.copy_in_s)),
        ("Kernel", f"{launch.items:,} items", _time(result.kernel_s)),
    ]
    for cause in sorted(result.kernel, key=lambda cause: -result.kernel[cause]):
        amount = f"{number(analysis.counts[cause])} each" if cause in analysis.counts else ""
        rows.append((f"  {_words(cause)}", amount, _time(result.kernel[cause])))
    rows.append(("Copy out", size(result.bytes_out), _time(result.copy_out_s)))
    rows.append(("Total", "", _time(result.total_s)))
    show_table(["Part", "Amount", "Time"], rows, right=["Amount", "Time"])
    say(f"Predicted for {device.name} ({device.kind}): {device.origin}.")


def show_measured(
    rows: pd.DataFrame, hardware: DeviceInfo, device: CalibratedDevice | None
) -> None:
    if rows.empty:
        return
    say(f"Measured on {hardware.name} ({hardware.kind})", "bold")
    table = {
        "Kernel": rows["kernel"],
        "Launch": rows["config"],
        "Time": rows["time_s"].map(_time),
        "Noise": rows["time_noise"].map("{:.1%}".format),
    }
    if device:
        table["Predicted"] = predict_table(device, rows).map(_time)
    show_table(list(table), zip(*table.values(), strict=True), right=["Time", "Noise", "Predicted"])


def _warn(notes: list[str]) -> None:
    with reporting() as terminal:
        for note in notes:
            terminal.say(note, "warning")


def _words(name: str) -> str:
    return name.replace("_", " ")


def _time(value_s: float) -> str:
    return seconds(value_s, plain=True)


def _copy_rate(copy: Copy) -> str:
    largest_bytes, time_s = copy.measured[-1]
    return f"{largest_bytes / time_s / _GIGA:.3g} GB/s"
