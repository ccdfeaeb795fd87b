"""The distribution: its wheel, its declared dependencies, and what importing it costs."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import evalkit
from evalkit.spec.loader import shipped_specs

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
# Used without an import of ours: pandas reads workbooks with one, and the other is data alone.
NEVER_IMPORTED = {"openpyxl", "aiconfigurator-core"}
# Distributions that another one brings, with its name.
BROUGHT_BY = {"distributed": "dask", "mlflow-skinny": "mlflow", "xgboost-cpu": "xgboost"}


def canonical(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def imported_modules():
    """The top-level modules that the source imports."""
    found = set()
    for path in (ROOT / "evalkit").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                found.add(node.module.partition(".")[0])
    return found - {"evalkit"} - sys.stdlib_module_names


def test_what_is_imported_is_declared_and_nothing_else():
    extras = [some for name, some in PROJECT["optional-dependencies"].items() if name != "dev"]
    requirements = PROJECT["dependencies"] + [one for some in extras for one in some]
    declared = {canonical(re.match(r"[\w.-]+", requirement)[0]) for requirement in requirements}

    providers = metadata.packages_distributions()
    used = set()
    for module in imported_modules():
        names = {BROUGHT_BY.get(canonical(name), canonical(name)) for name in providers[module]}
        assert names & declared, f"{module} is imported, and not declared in pyproject.toml"
        used |= names
    assert declared - used - NEVER_IMPORTED == set()


def test_the_wheel_has_every_file_and_the_specs(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run([*build, "--directory", tmp_path], cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("gpu_evalkit-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)

    ours = [path.relative_to(ROOT) for path in (ROOT / "evalkit").rglob("*.*")]
    lost = [path for path in ours if path.suffix != ".pyc" and not (tmp_path / path).is_file()]
    assert lost == []

    show = "from evalkit.spec.loader import *; print(*shipped_specs().values(), sep='\\n')"
    printed = subprocess.check_output([sys.executable, "-c", show], cwd=tmp_path, text=True)
    found = [Path(line) for line in printed.splitlines()]
    assert [path.stem for path in found if path.is_relative_to(tmp_path)] == list(shipped_specs())


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "evalkit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "pandas", "sklearn", "mlflow", "matplotlib", "pydantic"})


def test_the_version_is_the_same_everywhere():
    assert f"\nversion: {evalkit.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"\n## {evalkit.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
