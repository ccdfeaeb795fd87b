"""What was guessed about somebody's table, and why."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalkit.data.findings import Finding
from evalkit.data.readers.values import UNFILLED
from evalkit.spec.data import DataSpec


class Reason(NamedTuple):
    """Why something was guessed. A wrong guess that is ``risky`` would make every number wrong."""

    text: str
    risky: bool = False


@dataclass
class Guesses:
    """Keys of a spec's ``data``.

    ``reasons`` explains each guess, by its section and name. ``left_out`` says why each of the
    table's other columns has no role.
    """

    keys: dict[str, Any] = field(default_factory=dict)
    reasons: dict[tuple[str, str], Reason] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    following_time: list[str] = field(default_factory=list)

    def add(self, section: str, name: str, value: Any, reason: str, *, risky: bool = False) -> None:
        """Guess that ``name`` has this value, in a section such as ``columns``."""
        self.keys[section] = self.keys.get(section, {}) | {name: value}
        self.reasons[section, name] = Reason(reason, risky)

    def lacks_unit(self) -> bool:
        """Whether the user must still fill in the unit of the times."""
        times = self.keys.get("wide") or self.keys.get("columns", {}).get("time_s")
        return isinstance(times, dict) and times.get("unit") == UNFILLED

    def provisional_spec(self) -> DataSpec:
        """Make a spec that loads the table's layout, even before the user has filled in a unit.

        Such times are read as seconds. They may be compared with each other, but never shown.
        """
        spec = DataSpec(**self.keys)
        if self.lacks_unit():
            spec.drop = []
            if spec.wide:
                spec.wide.unit = "s"
            else:
                spec.columns["time_s"].unit = None
        return spec

    def findings(self) -> list[Finding]:
        """A notice of the guesses, for a command that acts on them."""
        columns = self.keys.get("columns", {})
        taken = [f'"{title}" as `{name}`' for name, title in columns.items() if name != "config"]
        taken += [f'"{name}" as static' for name in self.keys.get("roles", {})]
        taken += [f'"{name}" as measured, so no model sees it' for name in self.following_time]
        if not taken:
            return []
        advice = "`evalkit init` writes these into a spec that you can correct."
        return [Finding.of("guesses", "Guessed: {guesses:20}.", advice=advice, guesses=taken)]
