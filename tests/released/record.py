"""Describe what the evalkit on the path offers, through its public interface.

The tests call this on today's code. To pin a release, run it as a script with a checkout of that
release on PYTHONPATH. It rewrites ``interface.json`` with the names that the release's docs show.
"""

import contextlib
import inspect
import io
import json
import re
import tempfile
from pathlib import Path

import pandas as pd
import typer
from pydantic.json_schema import GenerateJsonSchema

import evalkit
from evalkit import report
from evalkit.cli._main import build_app
from evalkit.models.registry import built_in_models, find_class
from evalkit.spec.schema import Spec

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TABLE = HERE / "table.csv"  # simulated: four invented kernels on five GPUs
LISTS = ("models", "datasets", "gpus", "splits", "specs")
PROTOCOL = {
    "name": "calibrated",
    "split": "leave-one-gpu-out",
    "folds": ["Tesla K40"],
    "counters": "own",
    "calibration": 1,
}
MODELS = ["roofline", "hybrid"]  # between them, they give causes and an interval
# The docs use these words, but not for a parameter of a model.
NOT_MODEL_PARAMETERS = ("params", "objective")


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
    """The keys of a spec, and all the keys that are nested anywhere under each."""
    schema = Spec.model_json_schema(schema_generator=AnyTypeAllowed)

    def sections_in(part):
        return set(re.findall(r'"#/\$defs/(\w+)"', json.dumps(part)))

    found = {}
    for key, part in schema["properties"].items():
        sections = sections_in(part)
        while more := sections_in([schema["$defs"][name] for name in sections]) - sections:
            sections |= more
        nested = (schema["$defs"][name].get("properties", {}) for name in sections)
        found[key] = sorted(set().union(*nested))
    return found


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


def model_parameters():
    """The parameters of each built-in model, as a spec spells them."""
    found = {}
    for name in built_in_models():
        parameters = find_class(name, Path())().get_params()
        found[name] = [key.rstrip("_") for key in parameters if key not in NOT_MODEL_PARAMETERS]
    return found


def output_columns(folder):
    """The columns, or keys, of every table that a command writes."""
    spec = {"name": "pinned", "data": str(TABLE), "protocols": [PROTOCOL], "models": MODELS}
    run = evalkit.run(spec, out=folder / "run", jobs=1, tracking=False, report=False)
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
    return found


def documented(offered, text):
    """Keep the names that the docs mention, in the places that have any or are mentioned too."""

    def is_mentioned(name):
        word = re.escape(name.rstrip("=").rpartition("evalkit.")[2].removeprefix("report."))
        return name.startswith("argument ") or re.search(rf"(?<![\w-]){word}(?![\w-])", text)

    kept = {place: list(filter(is_mentioned, names)) for place, names in offered.items()}
    return {place: names for place, names in kept.items() if names or is_mentioned(place)}


def record():
    release = Path(evalkit.__file__).parents[1]
    pages = [release / "README.md", *sorted((release / "docs").glob("*.md"))]
    text = "\n".join(page.read_text("utf-8") for page in pages if page.name != "contributing.md")
    code = "\n".join(re.findall(r"```.*?```|`[^`]+`", text, flags=re.DOTALL))
    with tempfile.TemporaryDirectory() as folder:
        offered = {
            "commands": commands(),
            "spec keys": spec_keys(),
            "python": python_names(),
            "model parameters": model_parameters(),
            "columns": output_columns(Path(folder)),
        }
    interface = {part: documented(names, code) for part, names in offered.items()}
    interface["names"] = listings()
    (HERE / "interface.json").write_text(json.dumps(interface, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    record()
