"""``evalkit check``, which audits a spec or a table and lists what the data supports."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit._support.errors import InputError, listing
from evalkit._support.formatting import count

if TYPE_CHECKING:
    from evalkit.data.table import Measurements


def command(
    given: Annotated[
        list[str],
        typer.Argument(
            metavar="SPEC_OR_DATA...", help="A spec, a dataset's name, or tables and exports."
        ),
    ],
    gpu: Annotated[
        str | None, typer.Option(metavar="NAME", help="The GPU, where a file does not say.")
    ] = None,
) -> None:
    """Validate a spec or some data, and audit it, without fitting."""
    from evalkit import pipeline
    from evalkit.cli._console import reporting, say

    with reporting():
        bare = _load_without_spec(given, gpu)
        plan = None if bare else pipeline.prepare(given[0])
    tables = plan.data if plan else bare
    findings = [finding for data in tables for finding in data.findings]
    findings = list(dict.fromkeys([*findings, *plan.findings] if plan else findings))
    warnings = [finding for finding in findings if finding.level == "warning"]
    for finding in findings:
        if finding.level != "warning":
            say(finding.message, "dim")
    for finding in warnings:
        say(f"Warning: {finding.message}", "yellow")
    for data in tables:
        _show_support(data)
    valid = f"The spec is valid, and plans {count(len(plan.fits), 'fit')}. " if plan else ""
    total = count(len(warnings), "warning") if warnings else "no warnings"
    say(f"\n{valid}The audit has {total}.")


def _load_without_spec(given: list[str], gpu: str | None) -> list["Measurements"]:
    """Load and audit data files or a named dataset. For a spec, return an empty list."""
    from evalkit.advice.default_spec import is_data_file
    from evalkit.advice.guesses import guess_data_spec
    from evalkit.data.datasets import dataset_names
    from evalkit.data.load import load_measurements
    from evalkit.spec.loader import shipped_specs
    from evalkit.spec.schema import DataSpec

    paths = [Path(name) for name in given]
    if len(paths) > 1 or is_data_file(paths[0]):
        guesses = guess_data_spec(paths, gpu)
        data = load_measurements(DataSpec(**guesses.keys))
        data.findings[:0] = guesses.findings()
        return [data]
    is_spec = paths[0].is_file() or given[0] in shipped_specs()
    is_dataset = not is_spec and given[0] in dataset_names()
    if gpu and (is_spec or is_dataset):
        raise InputError("`--gpu` is for a table or an export. In a spec, set `gpu` under `data`.")
    return [load_measurements(DataSpec(source=given))] if is_dataset else []


def _show_support(data: "Measurements") -> None:
    from evalkit.advice.support import missing_for_models, missing_for_splits
    from evalkit.cli._console import say

    rows = count(len(data.frame), "row")
    kernels = count(data.frame["kernel"].nunique(), "kernel")
    say(f"\n{rows} of {kernels}, on {listing(sorted(data.frame['gpu'].unique()))}.")
    for title, missing in (
        ("Splits that this data supports", missing_for_splits(data)),
        ("Models whose inputs it has", missing_for_models(data)),
    ):
        by_advice: dict[str, list[str]] = {}
        for name, advice in missing.items():
            by_advice.setdefault(advice, []).append(name)
        say(f"\n{title}: {', '.join(by_advice.pop('', ['none']))}.", "bold")
        for advice, names in by_advice.items():
            say(f"  For {', '.join(names)}: {advice.rstrip('.')}.")
