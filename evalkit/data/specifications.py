"""Join each row to its GPU's specifications, and to the peak rate for its precision."""

import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import GPU, SPECIFICATIONS
from evalkit.data.findings import Finding
from evalkit.hardware.catalogue import RATED_MEMORY_CLOCK, Catalogue
from evalkit.hardware.peaks import own_peak, peak_at, precisions_of
from evalkit.hardware.precisions import GIGA, PRECISIONS


def resolve_gpus(
    names: pd.Series, catalogue: Catalogue, aliases: dict[str, str]
) -> tuple[pd.Series, list[Finding]]:
    """Replace each GPU's name by its catalogue name, and report the names that changed.

    ``aliases`` is the spec's ``gpu_names``. A name that the catalogue lacks stays as it is.
    """
    codes, spellings = pd.factorize(names)
    resolved = {}
    for spelling in spellings:
        meant = aliases.get(spelling, spelling)
        resolved[spelling] = catalogue.resolve(meant) or meant

    findings = []
    changed = [f'"{old}" is {new}' for old, new in sorted(resolved.items()) if old != new]
    if changed:
        findings.append(Finding.of("gpu-names", "GPU names: {changes:60}.", changes=changed))
    gpus = pd.array(list(resolved.values()), dtype="str").take(codes, allow_fill=True)
    return pd.Series(gpus, index=names.index), findings


def with_specifications(
    frame: pd.DataFrame, catalogue: Catalogue
) -> tuple[pd.DataFrame, list[Finding]]:
    """Fill in the ``GPU`` columns, and report the GPUs and peaks that are not known.

    A value in the row overrides the catalogue's. The catalogue's peaks follow the row's core clock,
    and its bandwidth the row's memory clock, if the rated one is known.
    """
    listed = catalogue.lookup(frame["gpu"])
    gpu = {}
    for name in catalogue.table.columns.intersection(GPU):
        gpu[name] = frame[name].fillna(listed(name)) if name in frame else listed(name)
    if "memory_clock_mhz" in frame:
        share = frame["memory_clock_mhz"] / listed(RATED_MEMORY_CLOCK)
        scaled = listed("bandwidth_gb_s") * share.where(share > 0, 1.0)
        gpu["bandwidth_gb_s"] = column(frame, "bandwidth_gb_s").fillna(scaled)
    own_bandwidth = column(frame, "bandwidth_bytes_s") / GIGA
    gpu["bandwidth_gb_s"] = own_bandwidth.fillna(gpu["bandwidth_gb_s"])
    gpu["bandwidth_bytes_s"] = gpu["bandwidth_gb_s"] * GIGA
    gpu["cores"] = column(frame, "cores").fillna(gpu["sm_count"] * gpu["fp32_lanes_per_sm"])
    gpu["peak_fp32_flops"] = peak_at(frame, "fp32", catalogue)
    gpu["peak_fp64_flops"] = peak_at(frame, "fp64", catalogue)
    gpu["peak_flops"] = own_peak(frame, catalogue)

    rest = frame.drop(columns=list(SPECIFICATIONS), errors="ignore")
    if "precision" in rest:
        rest["precision"] = precisions_of(rest).where(rest["precision"].notna())
    table = pd.concat([rest, *(gpu[name].rename(name) for name in GPU)], axis=1)
    return table, _missing_peak_findings(table, catalogue)


def _missing_peak_findings(table: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    findings = []
    unspecified = table["peak_fp32_flops"].isna() | table["bandwidth_bytes_s"].isna()
    unknown = sorted(set(table.loc[unspecified, "gpu"].dropna()).difference(catalogue.table.index))
    if unknown:
        findings.append(
            Finding.of(
                "unknown-gpu",
                "Not in the GPU catalogue: {gpus}. Models that need specifications decline these "
                "rows.",
                "warning",
                advice="Name a known GPU with `gpu_names`, or describe them in a table given as "
                "`gpus`.",
                gpus=unknown,
            )
        )

    if "precision" not in table:
        if "flops" in table or "counted_flops" in table:
            wording = "There is no `precision` column, so peaks are those of fp32."
            findings.append(Finding.of("precision", wording))
        return findings

    unrated = table.loc[
        table["peak_flops"].isna() & ~unspecified, ["precision", "gpu"]
    ].drop_duplicates()
    if len(unrated):
        findings.append(
            Finding.of(
                "no-peak",
                "No peak is known for {pairs}, so models that need `peak_flops` decline these "
                "rows.",
                "warning",
                advice="Give a `peak_flops` column, or a rating in `gpus`. The precisions are "
                "{precisions:20}.",
                pairs=[f"{precision} on {gpu}" for precision, gpu in unrated.to_numpy()],
                precisions=list(PRECISIONS),
            )
        )
    return findings
