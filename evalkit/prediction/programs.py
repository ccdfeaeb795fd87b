"""A program that has run on no GPU, as rows of shapes: a CPU's trace, or a language model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path

import pandas as pd

from evalkit._support.errors import InputError, listing, unknown
from evalkit._support.formatting import count
from evalkit.data.columns import WORKLOAD
from evalkit.data.findings import Finding
from evalkit.data.profilers.pytorch import is_host_only_trace
from evalkit.data.profilers.pytorch_cpu import read_cpu_trace
from evalkit.data.readers.model_config import is_model_config, read_model_config
from evalkit.data.table import config_from
from evalkit.hardware.precisions import precision_name
from evalkit.operators.decoder import Decoder, WeightFormat
from evalkit.operators.operator import ELEMENT_BYTES
from evalkit.operators.shapes import DIMENSIONS, work_of

_PRECISIONS = ("fp64", "fp32", "tf32", "bf16", "fp16", "fp8", "int8", "fp4", "int4")
_MOST_TOKENS = 10**8  # for each of the batch, the prompt and the generated tokens
_BITS_PER_BYTE = 8


@dataclass(frozen=True)
class ProgramOptions:
    """How the user wants a program to run. None means that the option was not given."""

    precision: str | None = None
    batch: int | None = None
    prompt: int | None = None
    generate: int | None = None

    def lengths(self) -> dict[str, int]:
        """Return those of ``batch``, ``prompt`` and ``generate`` that were given."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return {name: value for name, value in given.items() if name != "precision"}


@dataclass(frozen=True)
class Generation:
    """A language model's work: ``batch`` prompts, and then ``generate`` steps of decoding."""

    decoder: Decoder
    batch: int = 1
    prompt: int = 1024
    generate: int = 128

    @property
    def longest_context(self) -> int:
        return self.prompt + self.generate

    @property
    def mean_context(self) -> int:
        """The keys that the middle step of decoding attends to, with its own."""
        return self.prompt + self.generate // 2 + 1


@dataclass(frozen=True)
class Program:
    """The kernels that a program would launch on a GPU.

    Attributes
    ----------
    paths
        The files that describe it.
    launches
        A row for each workload in each `phase`, with its shape, `flops`, `bytes` and `launches`. A
        language model's rows have `streamed_bytes` too: the weights and cache that a launch reads.
    findings
        What the user should know of how it was read.
    steps
        The number of a trace's steps that ``launches`` adds up.
    generation
        The language model and its requests, or None for a trace.
    """

    paths: list[str]
    launches: pd.DataFrame
    findings: list[Finding]
    steps: int = 1
    generation: Generation | None = None

    def shapes(self) -> pd.DataFrame:
        """List each workload once, with its launches in all phases, as a user's table would."""
        rows = self.launches.drop(columns=["phase", "streamed_bytes"], errors="ignore")
        rows["launches"] = rows.groupby(list(WORKLOAD))["launches"].transform("sum")
        return rows.drop_duplicates(list(WORKLOAD), ignore_index=True)


def read_program(names: Sequence[str], options: ProgramOptions) -> Program | None:
    """Read the configuration or the CPU's traces among these files, or return None."""
    files = [Path(name) for name in dict.fromkeys(names) if Path(name).is_file()]
    configs = [path for path in files if is_model_config(path)]
    traces = [path for path in files if path not in configs and is_host_only_trace(path)]
    if configs and len(configs + traces) > 1:
        raise InputError(f"{listing(configs + traces)}: each is a whole model. Give one at a time.")
    if options.lengths() and not configs:
        option = next(iter(options.lengths()))
        raise InputError(f"--{option} is for a language model's config.json. Remove it.")
    if options.precision is not None and not configs and not traces:
        raise InputError(
            "--precision is for a config.json, or a PyTorch trace with no GPU in it. A table gives "
            "its own, in a column `precision`."
        )
    precision = None if options.precision is None else precision_name(options.precision)
    if precision not in (None, *_PRECISIONS):
        raise InputError(f"--precision: {unknown('precision', options.precision, _PRECISIONS)}")

    if configs:
        return _language_model(configs[0], precision, options.lengths())
    return _traced_program(traces, precision) if traces else None


def _traced_program(paths: list[Path], precision: str | None) -> Program:
    """Read traces of one program. Each further trace adds its steps."""
    traces = [read_cpu_trace(path, precision) for path in paths]
    rows = _with_work(pd.concat([trace.launches for trace in traces], ignore_index=True))
    key = ["phase", *WORKLOAD]
    rows["launches"] = rows.groupby(key)["launches"].transform("sum")
    return Program(
        list(map(str, paths)),
        rows.drop_duplicates(key, ignore_index=True),
        [finding for trace in traces for finding in trace.findings],
        steps=sum(trace.steps for trace in traces),
    )


def _language_model(path: Path, precision: str | None, lengths: dict[str, int]) -> Program:
    for name, value in lengths.items():
        if not isinstance(value, Integral) or not 1 <= value <= _MOST_TOKENS:
            raise InputError(
                f"--{name}: {value!r} is not a whole number from 1 to {_MOST_TOKENS:,}."
            )
    decoder, findings = read_model_config(path, precision)
    run = Generation(decoder, **{name: int(value) for name, value in lengths.items()})
    passes = {
        "prefill": (decoder.layers(run.batch, run.prompt, run.prompt), 1),
        "decode": (decoder.layers(run.batch, 1, run.mean_context), run.generate),
    }
    rows = _with_work(
        pd.DataFrame(
            {
                "phase": phase,
                "kernel": layer.name,
                "operator": layer.operator,
                **layer.dimensions,
                "precision": layer.precision,
                "launches": layer.launches * repeats,
                "streamed_bytes": layer.streamed_bytes,
                "saved_bytes": layer.saved_bytes,
            }
            for phase, (layers, repeats) in passes.items()
            for layer in layers
        )
    )
    saved_bytes = rows.pop("saved_bytes")
    rows["bytes"] = (rows["bytes"] - saved_bytes).round()
    bits = _BITS_PER_BYTE * decoder.feed_forward_format.element_bytes
    rows.loc[saved_bytes > 0, "config"] += f" weight_bits={bits:.3g}"

    findings.insert(0, _description(path, decoder))
    if 0 < decoder.longest_context < run.longest_context:
        wording = (
            "{path}: the model has {longest:,} positions, and --prompt with --generate takes "
            "{tokens:,}. It is predicted as if it had enough."
        )
        longest, tokens = decoder.longest_context, run.longest_context
        findings.append(
            Finding.of(
                "long-context", wording, "warning", path=path, longest=longest, tokens=tokens
            )
        )
    return Program([str(path)], rows, findings, generation=run)


def _with_work(rows: pd.DataFrame) -> pd.DataFrame:
    """Add each shape's `flops` and `bytes`, and a `config` that spells it out."""
    dimensions = [name for name in DIMENSIONS if name in rows]
    return rows.assign(config=config_from(rows, [*dimensions, "precision"]), **work_of(rows))


def _description(path: Path, decoder: Decoder) -> Finding:
    """Say what model was read, so that the user can tell that it is theirs."""

    def in_words(weights: WeightFormat) -> str:
        if weights.element_bytes == ELEMENT_BYTES[weights.precision]:
            return f"are in {weights.precision}"
        bits = _BITS_PER_BYTE * weights.element_bytes
        return f"take {bits:.3g} bits a weight, and are multiplied in {weights.precision}"

    parts = [f"{decoder.name}, {decoder.parameters() / 1e9:,.4g} billion parameters"]
    parts.append(count(decoder.blocks, "block"))
    if decoder.experts:
        parts.append(f"{decoder.experts.topk} of {decoder.experts.total} experts for each token")
    formats = f"in {decoder.precision}."
    if decoder.feed_forward_format != WeightFormat.of(decoder.precision):
        which = "Its" if decoder.attention_format == decoder.feed_forward_format else "Feed-forward"
        formats += f" {which} projections {in_words(decoder.feed_forward_format)}."
    return Finding.of(
        "language-model",
        "{path}: {model}, {formats}",
        path=path,
        model=", ".join(parts),
        formats=formats,
        parameters=decoder.parameters(),
    )
