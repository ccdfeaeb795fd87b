"""A benchmark's findings, and the definitions and number formats that its parts share."""

import pandas as pd

from evalkit._support.formatting import count, percent
from evalkit.report.benchmark.view import (
    ALL,
    ENOUGH_COVERAGE,
    FARTHEST_RATIO,
    FEW_RUNS,
    SEALED,
    SEEN,
    BenchmarkView,
)
from evalkit.report.styles import PARTIAL
from evalkit.report.text import capitalised, join_names, join_sentences
from evalkit.results.leaderboard import p_value_text
from evalkit.results.statistics import ALPHA

# What each shipped track predicts, and what a model is told beside its training rows.
TRACKS = {
    "new-gpu": (
        "a GPU that training lacks",
        "One GPU is held out. Training has the same workloads' times on the other GPUs.",
    ),
    "new-architecture": (
        "GPUs of an architecture that training lacks",
        "Every GPU of one architecture is held out. Training has the same workloads' times on "
        "the other GPUs.",
    ),
    "new-kernel": (
        "a kernel that was never timed",
        "A kernel is held out on every GPU, so no time of it is known. Its own profiler counters "
        "are shown, if the dataset has any.",
    ),
    "from-one-gpu": (
        "a GPU from the times on one other",
        "Training has one GPU alone, with the same workloads' times there.",
    ),
    FEW_RUNS: (
        "a new GPU after a few timed runs on it",
        "As for a new GPU, but training also has a few timed runs on it, the same for every model. "
        "It is not counted among all tracks.",
    ),
}
INPUTS = {"work": "FLOPs and bytes", "counters": "profiler counters"}

ERROR_NOTE = (
    "Error is log error: the typical gap between predicted and measured time, where twice and half "
    "both count as 100%."
)
MAPE_NOTE = "MAPE is the mean absolute error, in percent of the measured time."
SEALED_NOTE = "No built-in model was designed, tuned or pretrained on a sealed dataset."
SEEN_NOTE = f"{SEEN} marks a score that includes data which the model was designed on."
RANK_NOTE = (
    f"A model did a task if it predicted {ENOUGH_COVERAGE:.0%} of the rows, and the yardstick "
    "stands in for the rest. Its numbers are over the tasks that it did, and it is ranked if it "
    f"did {ENOUGH_COVERAGE:.0%} of them."
)
PARTIAL_NOTE = (
    f"{PARTIAL} marks a model that did under {ENOUGH_COVERAGE:.0%} of the tasks: it is unranked, "
    "and its score is over those that it did."
)
P_NOTE = (
    "p is the chance of so large a gap between two equally good models, by a paired t-test over "
    f"datasets. Under {ALPHA} is significant."
)
_GROUPS_NOTE = (
    "The built-in models were designed on the development datasets. None was designed, tuned or "
    "pretrained on the sealed datasets, so those give the verdict."
)
_NEITHER = "neither is proven better"
_FAMILIES_NOTE = (
    "An analytical model is an equation of the hardware, a learned one is fitted with no such "
    "equation, and a combined one has both."
)


def skill_text(skill: float) -> str:
    """Format a skill, such as ``+0.42``. A missing one is empty."""
    if pd.isna(skill):
        return ""
    return "0.00" if abs(skill) < 0.005 else f"{skill:+.2f}"


def interval_text(low: float, high: float) -> str:
    """Format an interval, such as ``+0.31 to +0.50``. With one dataset there is none."""
    return "" if pd.isna(low) else f"{skill_text(low)} to {skill_text(high)}"


def sureness(pair: pd.Series) -> str:
    """Say how sure a comparison is, such as ``not significant (p = 0.21)``."""
    p_value = pair["p_value"]
    if pd.isna(p_value):
        return "untested (one dataset)"
    verdict = "significant" if p_value < ALPHA else "not significant"
    return f"{verdict} ({p_value_text(p_value)})"


def margin(pair: pd.Series) -> str:
    """Say how much less error the better of two models has, such as ``25% less error``."""
    ratio = pair["error_ratio"]
    return f"{1 - min(ratio, 1 / ratio):.0%} less error"


def track_name(view: BenchmarkView, track: str) -> str:
    """Return a track's label, or "all tracks" if ``track`` covers several."""
    tracks = view.tasks_in(track)["track"].unique()
    return "all tracks" if len(tracks) > 1 else view.options.labels.get(tracks[0], str(tracks[0]))


def track_title(view: BenchmarkView, track: str) -> str:
    """Return a title such as ``new-gpu: 10 tasks on 10 datasets``."""
    name = track_name(view, track)
    if name == "all tracks":
        has_runs = len(view.tasks_in()) < len(view.sizes)
        name = "All tracks without timed runs" if has_runs else "All tracks"
    return f"{name}: {size_text(view.tasks_in(track))}"


def size_text(tasks: pd.DataFrame) -> str:
    """Count a table of tasks, as in ``10 tasks on 3 datasets``."""
    return f"{count(len(tasks), 'task')} on {count(tasks['dataset'].nunique(), 'dataset')}"


def datasets_text(view: BenchmarkView, group: str, track: str = ALL) -> str:
    """Name a group of datasets, as in ``the 4 sealed datasets`` or ``all 14 datasets``."""
    n_datasets = view.tasks_in(track, group)["dataset"].nunique()
    if n_datasets == 1:
        return "one dataset" if group == ALL else f"one {group} dataset"
    return f"all {n_datasets} datasets" if group == ALL else f"the {n_datasets} {group} datasets"


def skill_note(view: BenchmarkView) -> str:
    return (
        f"Skill is the share of the yardstick's log error that a model removes: 0 is as good as "
        f"{view.yardstick}, 0.5 has half its error, and -1 twice. It is a geometric mean in which "
        f"each dataset weighs the same, and no task counts beyond a factor of {FARTHEST_RATIO}."
    )


def family_note(view: BenchmarkView) -> str:
    where = "on the development datasets" if SEALED in view.groups else "on these same tasks"
    return (
        f"In each track, one model represents a family: the one with the most skill {where}, of "
        "those that did most of the tasks."
    )


def known_note(view: BenchmarkView, group: str) -> str:
    """Say which datasets and folds were scored, and what the models were told, for a paper."""
    tasks = pd.concat(view.tasks_in(track, group) for track in view.real_tracks)
    tracks = [track for track in tasks["track"].unique() if track in TRACKS]
    n_folds = sum(view.sizes[task][1] for task in tasks["task"])
    datasets = join_names(tasks["dataset"].unique(), most=len(view.datasets))
    pretrained = view.shown(pd.DataFrame({"model": list(view.models)}))["model"]
    pretrained = [
        name for name in pretrained if "pretraining" in (view.models[name]["inputs"] or ())
    ]
    return join_sentences(
        f"The scores are from {count(n_folds, 'fold')} of {datasets}.",
        *(f"{track_name(view, track)}: {TRACKS[track][1]}" for track in tracks),
        f"{join_names(map(view.labels.__getitem__, pretrained))} could pretrain on other datasets, "
        "less the task's own source and whatever was held out."
        if pretrained
        else "",
    )


def introduction(view: BenchmarkView) -> str:
    """Say what is predicted, and define the terms that the findings use."""
    rule = ", a simple estimate from the GPUs' specifications" * (view.yardstick == "rule-of-thumb")
    return join_sentences(
        view.description,
        "Each model predicts how long a GPU kernel runs, in cases that it was not trained on.",
        "A track is one kind of new case, and a task is one track on one dataset.",
        _GROUPS_NOTE if SEALED in view.groups else "",
        ERROR_NOTE,
        f"The yardstick to beat is {view.yardstick}{rule}.",
    )


def method(view: BenchmarkView) -> str:
    """Define the terms that the findings leave open."""
    return join_sentences(_FAMILIES_NOTE, P_NOTE, family_note(view))


def headlines(view: BenchmarkView) -> list[str]:
    """Say where the user's models stand, which model leads, and which family is better."""
    found = [standing(view, model) for model in view.own]
    return [*found, *filter(None, [_overall_leader(view), _family_verdict(view)])]


def verdicts(view: BenchmarkView) -> list[str]:
    """Say which model leads each track, and whether analytical or learned models are better."""
    return list(
        filter(None, [*(_leader(view, track) for track in view.tracks), _family_verdict(view)])
    )


def answer(view: BenchmarkView) -> str:
    """Say which model leads, and whether analytical or learned models are better."""
    return join_sentences(_overall_leader(view), _family_verdict(view))


def winner(view: BenchmarkView, track: str) -> tuple[pd.Series, pd.Series | None]:
    """Return a track's best row on the headline's datasets, and its comparison with a rival.

    The rival is the yardstick, or the runner-up if the yardstick wins.
    """
    group = view.headline_group(track)
    ranked = view.board(track, group).dropna(subset="rank")
    best = ranked.iloc[0]
    others = list(ranked["model"][1:])
    if not others:
        return best, None
    rival = view.yardstick if view.yardstick in others else others[0]
    return best, view.pair(best["model"], rival, track, group)


def baseline_to_use(view: BenchmarkView, track: str) -> pd.Series | None:
    """Return the row of a track's best ranked model that is neither combined nor the user's."""
    board = view.board(track).dropna(subset="rank")
    simple = board[(board["family"] != "hybrid") & ~board["model"].isin(view.own)]
    return simple.iloc[0] if len(simple) else None


def analytical_against_learned(view: BenchmarkView, track: str, group: str) -> pd.Series | None:
    """Compare the two families' representatives, with the better one's name as ``family``."""
    analytical = view.representative("analytical", track)
    learned = view.representative("learned", track)
    pair = view.pair(analytical, learned, track, group) if analytical and learned else None
    if pair is None:
        return None
    return pd.Series({**pair, "family": "analytical" if pair["error_ratio"] < 1 else "learned"})


def standing(view: BenchmarkView, model: str) -> str:
    """Give one model's rank and skill overall, and its rank wherever else it has one."""
    board = view.board()
    row = board.set_index("model").loc[model]
    label = view.labels[model]
    did = f"did {row['tasks']} of {count(len(view.tasks_in()), 'task')}"
    interval = interval_text(row["skill_low"], row["skill_high"])
    scores = (
        f"a skill of {skill_text(row['skill'])}{f' ({interval})' if interval else ''} "
        f"and an error of {percent(row['log_error'])}%"
    )
    if pd.notna(row["rank"]):
        overall = f"{label} is number {row['rank']} of {board['rank'].count()}, with {scores}."
    else:
        overall = f"{label} {did}, so it has no overall rank."
        overall += f" On those it has {scores}." if row["tasks"] else ""

    of_inputs = view.by_inputs[view.by_inputs["track"] == ALL]
    boards = {
        f"on the tasks with {INPUTS[str(inputs)]}": rows
        for inputs, rows in of_inputs.groupby("inputs", sort=False)
    }
    if len(view.real_tracks) > 1:
        boards |= {f"in {track}": view.board(track) for track in view.real_tracks}
    places = []
    for where, rows in boards.items():
        rank = rows.set_index("model").loc[model, "rank"]
        if pd.notna(rank):
            places.append(f"{rank} of {rows['rank'].count()} {where}")
    return join_sentences(overall, f"It is number {join_names(places)}." if places else "")


def _leader(view: BenchmarkView, track: str) -> str:
    best, pair = winner(view, track)
    name = track_name(view, track)
    datasets = datasets_text(view, view.headline_group(track), track)
    lead = (
        f"{'Over' if name == 'all tracks' else 'In'} {name}, on {datasets}, the model "
        f"{view.labels[best['model']]} is best, with an error of {percent(best['log_error'])}%"
    )
    if pair is None:
        return f"{lead}."
    rival = f"{view.labels[pair['rival']]} has {percent(pair['rival_log_error'])}%"
    return f"{lead} where {rival}. That gap is {sureness(pair)}."


def _overall_leader(view: BenchmarkView) -> str:
    """Say which model leads over all tracks, and which of those tracks another model leads."""
    leader = winner(view, ALL)[0]["model"]
    others: dict[str, list[str]] = {}
    for track in view.tasks_in()["track"].unique():
        if (model := winner(view, track)[0]["model"]) != leader:
            others.setdefault(view.labels[model], []).append(track_name(view, track))
    leads = "; ".join(f"{label} leads {join_names(tracks)}" for label, tracks in others.items())
    return join_sentences(_leader(view, ALL), f"But {leads}." if leads else "")


def _family_verdict(view: BenchmarkView) -> str:
    """Name the tracks that each pure family wins, first on the sealed datasets and then on all."""
    sentences = []
    for group in dict.fromkeys([view.headline_group(), ALL]):
        outcomes: dict[str, list[str]] = {}
        for track in view.real_tracks:
            pair = analytical_against_learned(view, track, group)
            if pair is not None:
                is_proven = pair["p_value"] < ALPHA
                outcome = f"{pair['family']} is better" if is_proven else _NEITHER
                outcomes.setdefault(outcome, []).append(track_name(view, track))
        parts = [
            f"{outcome} in {join_names(tracks)}" for outcome, tracks in sorted(outcomes.items())
        ]
        if len(outcomes.get(_NEITHER, ())) == len(view.real_tracks) > 1:
            parts = [f"{_NEITHER} in any track"]
        if parts:
            sentences.append(capitalised(f"on {datasets_text(view, group)}, {'; '.join(parts)}."))
    return join_sentences("Analytical or learned?", *sentences) if sentences else ""
