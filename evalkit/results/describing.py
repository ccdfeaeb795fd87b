"""What a run folder says beside its scores: the data, the findings, and what models learned."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import pandas as pd

from evalkit.data.findings import Finding
from evalkit.engine.fit import Outcome
from evalkit.engine.plan import Plan
from evalkit.results.scoring import Fit


def model_tables(fits: list[Fit]) -> dict[str, pd.DataFrame]:
    """A model's own tables by name, each row with the seed and fold that it came from."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for task, outcome in fits:
        for name, table in outcome.tables.items():
            labelled = table.rename(columns={"seed": "model_seed", "fold": "model_fold"})
            labelled.insert(0, "seed", task.seed)
            labelled.insert(1, "fold", task.fold.name)
            parts.setdefault(name, []).append(labelled)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def audit_of(plan: Plan, outcomes: list[Outcome], of_scores: list[Finding]) -> dict[str, Any]:
    """The content of ``audit.json``."""
    warned = Counter(
        (task.recipe.name, warning)
        for task, outcome in zip(plan.tasks, outcomes, strict=True)
        for warning in outcome.warnings
    )
    of_models = [
        Finding.of(
            "model-warning",
            "{model} warned in {fits:,} fits.",
            measured="{warning}",
            model=model,
            fits=n_fits,
            warning=warning,
        )
        for (model, warning), n_fits in warned.items()
    ]
    of_data = [finding for data in plan.data for finding in data.findings]
    findings = dict.fromkeys([*of_data, *plan.findings, *of_models, *of_scores])
    return {"findings": [asdict(finding) for finding in findings]}


def describe_data(plan: Plan) -> list[dict[str, Any]]:
    """For ``run.json``: the source, size, roles and credits of each table."""
    sources = {}
    for protocol, described in zip(plan.spec.protocols, plan.protocols, strict=True):
        data_spec = protocol.data or plan.spec.data
        assert data_spec is not None
        sources[described["data_id"]] = data_spec.model_dump(mode="json")["source"]
    return [
        {
            "source": sources[data_id],
            "hash": data.digest,
            "rows": len(data.frame),
            "kernels": int(data.frame["kernel"].nunique()),
            "gpus": int(data.frame["gpu"].nunique()),
            "roles": data.roles,
            "credits": [asdict(credit) for credit in data.credits],
        }
        for data_id, data in enumerate(plan.data)
    ]
