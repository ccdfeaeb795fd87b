"""Describe what the evalkit on the path offers, through its public interface.

The tests call this on today's code. To pin a release, run it as a script with that release
installed: it rewrites ``interface.json``, and ``predictions.csv``, beside it.
"""

import contextlib
import inspect
import io
import json
import tempfile
from pathlib import Path

import pandas as pd
import typer
from pydantic.json_schema import GenerateJsonSchema

import evalkit
from evalkit import report
from evalkit.cli._main import build_app
from evalkit.spec.schema import Spec

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TABLE = HERE / "table.csv"  # simulated: four invented kernels on five GPUs
LISTS = ("models", "datasets", "gpus", "splits", "specs")
# Between them, these give every model a fold that it accepts.
PROTOCOLS = [
    {"name": "gpu", "split": "leave-one-gpu-out", "folds": ["GTX 980"]},
    {"name": "kernel", "split": "leave-one-kernel-out", "folds": ["tiled"]},
    {
        "name": "calibrated",
        "split": "leave-one-gpu-out",
        "folds": ["Tesla K40"],
        "counters": "own",
        "calibration": 1,
    },
]
WITH_OPTIONS = [
    {"name": "tuned", "model": "svr", "tune": {"C": [0.1, 10]}},
    {"name": "per-kernel", "model": "linear", "per_kernel": True},
    {"name": "scaled", "model": "roofline", "fit_scale": True},
    {"name": "few-features", "model": "linear", "features": ["flops", "bytes", "sm_count"]},
    {"name": "by-path", "model": "sklearn.neighbors.KNeighborsRegressor"},
    {"name": "swept", "model": "random-forest", "sweep": {"n_estimators": [3, 6]}},
]
DRAWN = {
    "models": ["roofline", "linear", "karami", "swept"],
    "protocols": ["calibrated"],
    "formats": ["svg"],
}


def output_of(*arguments):
    """What a command prints."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        build_app()([str(argument) for argument in arguments], standalone_mode=False)
    return printed.getvalue()


def commands(command=None, path="evalkit"):
    """Each command's flags, and its arguments by position."""
    command = command or typer.main.get_command(build_app())
    options = [one for one in command.params if one.param_type_name == "option"]
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    flags = [flag for option in options for flag in (*option.opts, *option.secondary_opts)]
    found = {path: flags + [f"argument {number + 1}" for number in range(len(arguments))]}
    for name, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{path} {name}")
    return found


class AnyTypeAllowed(GenerateJsonSchema):
    """Only the keys matter here, so a value that JSON cannot describe is no error."""

    def handle_invalid_for_json_schema(self, schema, error_info):
        return {}


def spec_keys():
    """The keys of each section of a spec."""
    schema = Spec.model_json_schema(schema_generator=AnyTypeAllowed)
    sections = {"Spec": schema} | schema["$defs"]
    return {name: list(section.get("properties", {})) for name, section in sections.items()}


def python_names():
    """Each public name's parameters, and for a class its public members too."""
    found = {}
    for module in (evalkit, report):
        for name in module.__all__:
            value = getattr(module, name)
            offered = []
            if inspect.isclass(value):
                ours = [base for base in value.__mro__ if base.__module__.startswith("evalkit")]
                members = {key for base in ours for key in vars(base) if key[0] != "_"}
                offered = sorted(members - {"set_score_request"})  # scikit-learn puts it there
            else:
                offered = [f"{parameter}=" for parameter in inspect.signature(value).parameters]
            found[f"{module.__name__}.{name}"] = offered
    return found


def listings():
    """The names that ``evalkit list`` gives, and the fields of its entries."""
    found = {}
    for what in LISTS:
        entries = json.loads(output_of("list", what, "--json"))
        found[what] = [entry["name"] for entry in entries]
        found[f"fields of {what}"] = list(entries[0])
    return found


def model_parameters(names):
    from evalkit.models.registry import find_class

    return {name: list(find_class(name, Path())().get_params(deep=False)) for name in names}


def run_models(names, folder):
    """A run of the named models, and of every option that wraps a model, on the small table."""
    rows = pd.read_csv(TABLE)
    outside = rows[["kernel", "config", "gpu"]].assign(predicted_s=rows["bytes"] * 1e-11)
    outside.to_csv(folder / "outside.csv", index=False)
    external = {"model": "external", "params": {"table": str(folder / "outside.csv")}}
    models = [external if name == "external" else name for name in names]
    spec = {"name": "pinned", "data": str(TABLE), "protocols": PROTOCOLS}
    return evalkit.run(
        spec | {"models": models + WITH_OPTIONS},
        out=folder / "run",
        jobs=1,
        tracking=False,
        report=False,
    )


def predictions_of(run):
    keys = ["protocol", "model", "kernel", "config", "gpu"]
    return run.predictions.set_index(keys)["predicted_s"].sort_index()


def output_columns(run, folder):
    """The columns, or keys, of every table that a command writes."""
    tables = ("summary", "metrics", "predictions", "causes", "measurements")
    found = {name: list(getattr(run, name)) for name in tables}
    found["run.json"] = list(run.info)
    for part in ("data", "protocols", "models"):
        found[f"run.json: {part}"] = list(run.info[part][0])
    found["audit.json"] = sorted({key for finding in run.audit["findings"] for key in finding})

    output_of("predict", ROOT / "examples/timings.csv", "--on", "B200", "-o", folder / "p.csv")
    output_of("import", HERE / "trace.csv", "--gpu", "T4", "-o", folder / "i.csv")
    found["predict -o"] = list(pd.read_csv(folder / "p.csv"))
    found["import -o"] = list(pd.read_csv(folder / "i.csv"))

    kernel = [ROOT / "examples/blur.cl", "--size", 64, "--global", "n,n", "--json"]
    found["opencl analyze"] = list(json.loads(output_of("opencl", "analyze", *kernel)))
    predicted = output_of("opencl", "predict", *kernel, "--device", "k4000")
    found["opencl predict"] = list(json.loads(predicted))

    report.write_report(run, folder / "report", **DRAWN)
    for table in sorted((folder / "report").rglob("*.csv")):
        found[table.relative_to(folder).as_posix()] = list(pd.read_csv(table))
    return found


def record():
    names = listings()
    with tempfile.TemporaryDirectory() as folder:
        run = run_models(names["models"], Path(folder))
        predictions_of(run).to_csv(HERE / "predictions.csv", float_format="%.9g")
        interface = {
            "commands": commands(),
            "spec keys": spec_keys(),
            "python": python_names(),
            "names": names,
            "model parameters": model_parameters(names["models"]),
            "columns": output_columns(run, Path(folder)),
        }
    (HERE / "interface.json").write_text(json.dumps(interface, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    record()
