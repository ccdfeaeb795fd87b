"""A benchmark's findings, and the notes and number formats that its captions and tables share."""

import pandas as pd

from evalkit._support.formatting import count, share
from evalkit.report.benchmark.view import ALL, ENOUGH_COVERAGE, SEALED, SEEN, BenchmarkView, Boards
from evalkit.report.text import join_names, join_sentences

SEEN_NOTE = f"{SEEN} marks a score that includes a dataset which the model was designed on."
TASKS_NOTE = "Tasks counts those of which it predicted every row."
FAMILY_NOTE = (
    "On each task, a family is its model with the most skill on the other development datasets, "
    f"of those that predict {ENOUGH_COVERAGE:.0%} of the rows or more. Where none does, it takes "
    "the baseline's score."
)


def skill_text(skill: float) -> str:
    """Format a skill, such as ``+0.42``. A missing one is empty."""
    if pd.isna(skill):
        return ""
    if abs(skill) < 0.005:
        return "0.00"
    return f"{skill:+.2f}" if abs(skill) < 9.995 else f"{skill:+.0f}"


def interval_text(low: float, high: float) -> str:
    """Format an interval, such as ``+0.31 to +0.50``. With one dataset there is none."""
    return "" if pd.isna(low) else f"{skill_text(low)} to {skill_text(high)}"


def with_interval(skill: float, low: float, high: float) -> str:
    interval = interval_text(low, high)
    return f"{skill_text(skill)} ({interval})" if interval else skill_text(skill)


def track_title(view: Boards, track: str) -> str:
    """Return a title such as ``new-gpu: 10 tasks on 10 datasets``."""
    tasks = view.tasks_in(track)
    tracks = tasks["track"].unique()
    name = "All tracks" if track == ALL and len(tracks) > 1 else tracks[0]
    return f"{name}: {count(len(tasks), 'task')} on {count(tasks['dataset'].nunique(), 'dataset')}"


def skill_note(view: Boards) -> str:
    return (
        f"Skill is one minus the geometric mean of a model's log error over {view.baseline}'s, "
        "which stands in wherever a model declines or fails. Each dataset weighs the same, and "
        "95% intervals resample datasets."
    )


def headlines(view: BenchmarkView) -> list[str]:
    """Say where the user's models stand, which family is best, and which model leads."""
    found = [standing(view, model) for model in view.own]
    found += filter(None, [_family_skills(view, ALL), _analytical_against_learned(view)])
    found.append(_leader(view.board(), "Over all the tasks"))
    if SEALED in view.groups:
        found.append(_leader(view.board(ALL, SEALED), "On the sealed datasets alone"))
    return found


def details(view: BenchmarkView) -> list[str]:
    """Compare the families in each track."""
    of_tracks = (_family_skills(view, track) for track in view.tracks[1:])
    return [finding for finding in of_tracks if finding]


def answer(view: BenchmarkView) -> str:
    """Say whether analytical or learned models are better. Empty unless two families ran."""
    return join_sentences(_family_skills(view, ALL), _analytical_against_learned(view))


def standing(view: Boards, model: str) -> str:
    """Give one model's rank and skill, overall and in each track."""
    rows = {track: view.board(track).set_index("model").loc[model] for track in view.tracks}
    row = rows.pop(ALL)
    in_tracks = [f"{some['rank']} in {track}" for track, some in rows.items()]
    did = f"It did {row['tasks']} of {count(len(view.tasks_in()), 'task')} whole"
    return join_sentences(
        f"{model} is number {row['rank']} of {len(view.board())}, with a skill of {_skill(row)}.",
        f"It is number {join_names(in_tracks)}." if in_tracks else "",
        f"{did}, and {share(row['coverage'])} of the rows." if row["coverage"] < 1 else "",
    )


def _skill(row: pd.Series) -> str:
    return with_interval(row["skill"], row["skill_low"], row["skill_high"])


def _leader(board: pd.DataFrame, where: str) -> str:
    leaders = board[board["rank"] == 1]
    verb = "has" if len(leaders) == 1 else "have"
    return (
        f"{where}, {join_names(leaders['model'])} {verb} the most skill: {_skill(board.iloc[0])}."
    )


def _family_skills(view: BenchmarkView, track: str) -> str:
    """Give the skill of each family's best, on all datasets and on the sealed ones alone."""
    rows = view.families[view.families["track"] == track]
    best_first = rows.sort_values("skill", ascending=False, kind="stable")
    overall = best_first[best_first["datasets"] == ALL]
    if len(overall) < 2:
        return ""
    skills = join_names(f"{row['family']} {_skill(row)}" for _, row in overall.iterrows())
    sealed = best_first[best_first["datasets"] == SEALED]
    if len(sealed):
        alone = join_names(sealed["family"] + " " + sealed["skill"].map(skill_text))
        skills += f"; on the sealed datasets alone, {alone}"
    where = "Over all the tasks" if track == ALL else f"In {track}"
    return f"{where}, the skill of each family's best against {view.baseline} is {skills}."


def _analytical_against_learned(view: BenchmarkView) -> str:
    """Name the tracks that each family wins: the interval of their error ratio excludes 1."""
    pairs = view.family_pairs
    is_pair = (pairs["family"] == "analytical") & (pairs["rival"] == "learned")
    rows = pairs[is_pair & (pairs["datasets"] == ALL) & (pairs["track"] != ALL)]
    rows = rows[rows["error_ratio_low"].notna()]
    if rows.empty:
        return ""
    analytical_wins = rows["error_ratio_high"] < 1
    learned_wins = rows["error_ratio_low"] > 1
    outcomes = {
        "analytical is clearly better": analytical_wins,
        "learned is clearly better": learned_wins,
        "neither is proven better": ~(analytical_wins | learned_wins),
    }
    parts = [
        f"{outcome} in {join_names(rows.loc[holds, 'track'])}"
        for outcome, holds in outcomes.items()
        if holds.any()
    ]
    return f"On the tasks that analytical and learned both did, {'; '.join(parts)}."
