"""Looking over a finished table for what would make a comparison wrong."""

from evalkit.data.columns import KEY
from evalkit.data.table import Finding, Measurements
from evalkit.errors import listing


def audit(data: Measurements) -> list[Finding]:
    """What is odd about these measurements."""
    return _gaps(data)


def _gaps(data: Measurements) -> list[Finding]:
    shown = [name for name in data.frame if name not in KEY and data.roles[name] != "timing"]
    partial = [name for name in shown if 0 < data.frame[name].count() < len(data.frame)]
    if not partial:
        return []
    message = (
        f"Missing on some rows: {listing(partial, 6)}. Learned models fill a gap with the training rows' median "
        "and mark it. Analytical models leave the row unpredicted."
    )
    return [Finding("missing-values", message)]
