"""The ``report`` section of a spec."""

from pydantic import BaseModel, ConfigDict


class ReportSpec(BaseModel):
    """What the report shows, and how."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    figures: list[str] | None = None
    models: list[str] | None = None
    labels: dict[str, str] = {}
