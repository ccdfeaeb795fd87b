"""``evalkit predict``: parse the arguments, predict, and write the tables."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit._support.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_NOT_CSV = (".xlsx", ".xls", ".json", ".gz", ".parquet")

# The options for a program that has run on no GPU.
Precision = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="What a CPU trace or a config.json runs in, such as bf16."),
]
Batch = Annotated[
    int | None, typer.Option(metavar="N", help="A config.json's sequences at once. Default: 1.")
]
Prompt = Annotated[
    int | None, typer.Option(metavar="N", help="The tokens in each prompt. Default: 1024.")
]
Generate = Annotated[
    int | None, typer.Option(metavar="N", help="The tokens generated for each. Default: 128.")
]


def command(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...",
            help="Tables of times or shapes, a profiler's exports or their folder, a PyTorch trace "
            "from the CPU, a language model's config.json, or a spec.",
        ),
    ],
    on: Annotated[
        list[str] | None, typer.Option(metavar="GPU...", help="The GPUs to predict for.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="TABLE.csv", help="Write every row here.")
    ] = None,
    steps: Annotated[
        Path | None, typer.Option(metavar="STEPS.csv", help="Write the whole step on each GPU.")
    ] = None,
    price: Annotated[
        list[str] | None,
        typer.Option(metavar="GPU=PER_HOUR...", help="Rank the GPUs by cost, at your prices."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use a model that `evalkit fit` saved.")
    ] = None,
    public: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="DATASET", help="Public measurements to learn from too."),
    ] = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="NAME", help="The measured GPU, where DATA does not say.")
    ] = None,
    gpus: Annotated[
        Path | None, typer.Option(metavar="GPUS.csv", help="Specifications of your own GPUs.")
    ] = None,
    precision: Precision = None,
    batch: Batch = None,
    prompt: Prompt = None,
    generate: Generate = None,
) -> None:
    """Predict the times of kernels, steps and language models on GPUs that were not measured.

    It predicts time only. For power and energy, see docs/energy.md.
    """
    from evalkit.cli._console import reporting
    from evalkit.cli._predict_output import show_forecast
    from evalkit.prediction.forecast import forecast, forecast_with
    from evalkit.prediction.model import load_model
    from evalkit.prediction.programs import ProgramOptions
    from evalkit.prediction.workloads import make_request

    files, targets, prices = split_arguments(data, on or [], price or [])
    options = ProgramOptions(precision, batch, prompt, generate)
    outputs = {"-o": out, "--steps": steps}
    with reporting() as terminal:
        if model is None:
            request = make_request(files, gpu, gpus, options)
            check_outputs(outputs, [*request.paths(), *map(Path, files)])
            result = forecast(request, targets, public=public or (), prices=prices)
        elif public or gpu:
            option = "--with" if public else "--gpu"
            raise InputError(f"{option} does not go with --model. Remove one of them.")
        else:
            check_outputs(outputs, [*map(Path, files), *filter(None, [gpus])])
            result = forecast_with(load_model(model), files, targets, gpus, options, prices)
        for finding in result.findings:
            terminal.say(finding.message, finding.level)
    if steps is not None and result.steps is None:
        if model is not None:
            raise InputError("--steps does not go with --model and a table. Remove one of them.")
        raise InputError(
            "--steps: only a PyTorch trace or a config.json has steps. Give one, or remove --steps."
        )
    written = [write_table(result.table, out), write_table(result.steps, steps)]
    show_forecast(result, abridged=out is not None)
    _report_written(written)


def split_arguments(
    data: list[str], on: list[str], price: list[str]
) -> tuple[list[str], list[str], dict[str, float]]:
    """Sort the arguments into files, GPUs and prices.

    An option takes one word, so the parser leaves the B of ``--on A B`` among DATA.
    """
    files = data[:1]
    on = list(on)
    price = list(price)
    for word in data[1:]:
        if _is_data_path(word):
            files.append(word)
        elif price and "=" in word:
            price.append(word)
        else:
            on.append(word)
    targets = [name for word in on for name in _split_at_commas(word)]
    if not all(targets):
        raise InputError("--on: a GPU's name is empty. `evalkit list gpus` shows the names.")
    return files, targets, dict(_parse_price(one) for word in price for one in _split_prices(word))


def _is_data_path(word: str) -> bool:
    """Tell a file or a folder from a GPU's name. A folder that is named after a GPU is the GPU."""
    from evalkit.hardware.catalogue import built_in_catalogue

    path = Path(word)
    if word and path.is_dir():
        return word.endswith(("/", "\\")) or not built_in_catalogue().candidates(word)
    return path.is_file() or path.suffix[1:].isalpha()


def _split_at_commas(word: str) -> list[str]:
    """Split ``A,B`` into names. A word with brackets is one name, whatever commas it has."""
    return [word] if "(" in word else [name.strip() for name in word.split(",")]


def _split_prices(word: str) -> list[str]:
    return _split_at_commas(word) if word.count("=") > 1 else [word]


def _parse_price(word: str) -> tuple[str, float]:
    name, _, amount = word.rpartition("=")
    try:
        per_hour = float(amount)
    except ValueError:
        per_hour = math.nan
    if not name.strip() or not 0 < per_hour < math.inf:
        raise InputError(
            f'--price: "{word}" is not a GPU and the price of an hour. Write it as B200=5.50.'
        )
    return name.strip(), per_hour


def check_outputs(outputs: dict[str, Path | None], inputs: list[Path]) -> None:
    """Refuse an output that would overwrite an input or another output, or is not named as CSV."""
    taken = {path.expanduser().resolve(): "an input" for path in inputs if path.is_file()}
    for option, path in outputs.items():
        if path is None:
            continue
        if path.resolve() in taken:
            raise InputError(
                f"{path}: is {taken[path.resolve()]}, and would be overwritten. Give another name "
                f"after {option}."
            )
        if path.suffix.lower() in _NOT_CSV:
            raise InputError(f"{path}: the table is written as CSV. End its name in .csv.")
        taken[path.resolve()] = f"the file after {option}"


def write_table(table: "pd.DataFrame | None", path: Path | None) -> str | None:
    """Write a table if a path was given, and return the line that reports it."""
    from evalkit._support.formatting import count
    from evalkit._support.storage import output_file
    from evalkit._support.text import write_csv

    if table is None or path is None:
        return None
    with output_file(path) as temporary:
        write_csv(table, temporary)
    return f"Wrote {count(len(table), 'row')} to {path}."


def _report_written(lines: list[str | None]) -> None:
    from evalkit.cli._console import say

    for line in filter(None, lines):
        say(line)
