"""What tuners and benchmark harnesses share. A launch is one setting of their parameters.

Its time is a mean over repeats. How many there were follows from the time, so that count is never
taken for ``launches``, which models may see.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

from evalkit.data.columns import FULL_NAME, KNOWN_ROLES
from evalkit.data.profilers._document import number, sequence
from evalkit.data.profilers._export import Export
from evalkit.data.profilers._launch import Labels, LaunchShape, ProfiledLaunch, sides
from evalkit.data.readers.numbers import to_number

FAILED = "configurations that failed or have no time"
UNNAMED = "unnamed kernel"

_BLOCK_PARAMETERS = ("block_size_x", "block_size_y", "block_size_z")  # by the tuners' convention
_CLOCK_PARAMETERS = ("nvml_gr_clock", "tegra_gr_clock")  # Kernel Tuner sets these, in MHz


def mean_of(times: Any) -> float | None:
    """The mean of the numbers in a JSON list, if it has any."""
    numbers = [value for value in map(number, sequence(times)) if value is not None]
    return sum(numbers) / len(numbers) if numbers else None


def own_column(name: str, prefix: str) -> str:
    """A column for something that the user named. It gets the prefix if evalkit has that name."""
    return prefix + name if name in KNOWN_ROLES or name == FULL_NAME else name


def labels_of(parameters: Mapping[str, Any], prefix: str = "axis_", mark: str = ".") -> Labels:
    """Parameters as columns, with numbers as numbers. ``mark`` is their decimal mark."""
    return tuple(
        (own_column(name, prefix), _number_or_text(value, mark))
        for name, value in parameters.items()
    )


def tuned_shape(parameters: dict[str, Any], problem_size: Any = None) -> LaunchShape:
    """The shape of a tuner's configuration. Its grid is not stored."""
    block: tuple[int, ...] = ()
    if parameters.keys() & _BLOCK_PARAMETERS:
        block = sides(number(parameters.get(name, 1)) for name in _BLOCK_PARAMETERS)
    labels = labels_of(dict(sorted(parameters.items())), "tuned_")
    lengths = problem_size if isinstance(problem_size, list) else [problem_size]
    if size := sides(map(number, lengths))[:3]:
        labels = (("problem_size", float(prod(size))), *labels)
    # The peaks of a row follow its clock, so the one that the tuner set is passed on.
    clocks_mhz = filter(None, (number(parameters.get(name)) for name in _CLOCK_PARAMETERS))
    details = tuple(("clock_mhz", clock_mhz) for clock_mhz in clocks_mhz)
    return LaunchShape(block=block, labels=labels, details=details)


def summary_launches(
    profiles: list[list[ProfiledLaunch]], export: Export
) -> Iterator[ProfiledLaunch]:
    """Yield the rows of a file's summaries, labelled so that no two become one workload.

    Rows of one summary that share a name are different kernels whose names were cut alike, or
    different layers. All but the first get a ``variant``. Several summaries each get a ``profile``.
    """
    if len(profiles) > 1:
        export.note(
            "several-profiles",
            "it holds {profiles} profiles, numbered in the column `profile`. Totals add them all.",
            "warning",
            advice="Keep one in the file, to see it alone.",
            profiles=len(profiles),
        )
    for profile, launches in enumerate(profiles, 1):
        seen: Counter[tuple[str, LaunchShape]] = Counter()
        for launch in launches:
            seen[launch.symbol, launch.shape] += 1
            labels = launch.shape.labels
            if (variant := seen[launch.symbol, launch.shape]) > 1:
                labels += (("variant", float(variant)),)
            if len(profiles) > 1:
                labels += (("profile", float(profile)),)
            yield launch._replace(shape=launch.shape._replace(labels=labels))


def _number_or_text(value: Any, mark: str) -> float | str:
    if isinstance(value, bool):
        return float(value)
    text = str(value)
    # A list such as "128,256" is no number with its thousands marked.
    parsed = None if mark == "." and "," in text else to_number(text, mark)
    return text if parsed is None else parsed
