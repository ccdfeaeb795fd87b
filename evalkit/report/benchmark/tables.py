"""A benchmark's tables, for the page, the terminal and the docs."""

import pandas as pd

from evalkit._support.formatting import percent, share
from evalkit.report.benchmark import findings
from evalkit.report.benchmark.view import (
    ALL,
    DEVELOPMENT,
    ENOUGH_COVERAGE,
    SEALED,
    SEEN,
    BenchmarkView,
    Boards,
)
from evalkit.report.tables.table import (
    Column,
    Table,
    leaderboard_columns,
    number_column,
    text_column,
)
from evalkit.report.text import capitalised, factor_text, join_sentences

_DECIMALS = 4  # in a table's CSV file
_DECLINED = "n/a"
_DECLINED_NOTE = f"{_DECLINED} marks a track that it declined, which counts as a skill of 0."
_PAIRS = (
    f"On just the tasks of which both predicted {ENOUGH_COVERAGE:.0%} of the rows or more. The "
    "error ratio is the geometric mean of the first's log error over the rival's: under 1, the "
    "first is the better."
)


def leaderboard(view: Boards, track: str = ALL) -> Table:
    """Rank one track's models, best first."""
    board = view.board(track)
    intervals = map(findings.interval_text, board["skill_low"], board["skill_high"])
    ranking = {"Skill": _skill(board), "95% interval": number_column(board["skill_low"], intervals)}
    for group in view.groups[1:]:
        of_group = view.board(track, group)
        if not of_group.empty:
            ranking[capitalised(group)] = _skill(of_group.set_index("model").loc[board["model"]])
    ranking["Win rate"] = number_column(board["win_rate"], share)
    models = text_column(board["model"]).with_bold(board["model"].isin(view.own))
    extra = {"Tasks": number_column(board["tasks"], str)}
    return Table(
        title=findings.track_title(view, track),
        caption=join_sentences(
            findings.skill_note(view),
            findings.TASKS_NOTE,
            findings.SEEN_NOTE if board["seen"].any() else "",
        ),
        data=board.round(_DECIMALS),
        columns=leaderboard_columns(board, models, ranking, extra),
    )


def by_track(view: Boards) -> Table:
    """Tabulate each model's skill in each track, for a paper."""
    overall = view.board()
    models = overall["model"]
    boards = {track: view.board(track).set_index("model").loc[models] for track in view.tracks}
    columns = {"Model": text_column(models)}
    for track, board in boards.items():
        took_part = board["coverage"] > 0
        column = number_column(board["skill"], _skill_texts(board).where(took_part, _DECLINED))
        columns[track] = column.with_bold(took_part & (board["rank"] == 1))
    columns["Tasks"] = number_column(overall["tasks"], str)
    data = pd.DataFrame({track: board["skill"] for track, board in boards.items()}).reset_index()
    any_declined = any(board["coverage"].min() == 0 for board in boards.values())
    return Table(
        title="Skill in each track",
        caption=join_sentences(
            findings.skill_note(view),
            "The best of each track is in bold.",
            findings.TASKS_NOTE,
            _DECLINED_NOTE if any_declined else "",
            findings.SEEN_NOTE if overall["seen"].any() else "",
        ),
        data=data.assign(tasks=overall["tasks"]).round(_DECIMALS),
        columns=columns,
    )


def families(view: Boards) -> list[Table]:
    """Tabulate the skill of each family's best in each track, once for each group of datasets."""
    tables = []
    for group, rows in _of_shown_tracks(view, view.families).groupby("datasets", sort=False):
        tracks = rows["track"].unique()
        columns = {"Track": text_column(tracks)}
        for family, own in rows.groupby("family", sort=False):
            own = own.set_index("track").reindex(tracks)
            texts = map(findings.with_interval, own["skill"], own["skill_low"], own["skill_high"])
            columns[capitalised(str(family))] = number_column(own["skill"], texts)
        title = f"The skill of each family's best, on {_datasets(str(group))}"
        data = rows.round(_DECIMALS)
        tables.append(Table(title=title, caption=findings.FAMILY_NOTE, data=data, columns=columns))
    return tables


def family_pairs(view: BenchmarkView) -> list[Table]:
    """Compare each two families on the tasks that both did, for each group of datasets."""
    pairs = _of_shown_tracks(view, view.family_pairs)
    once = pairs[pairs["family"] < pairs["rival"]]
    return [
        _pairs(f"Family against family, on {_datasets(str(group))}", rows, ["track", "family"])
        for group, rows in once.groupby("datasets", sort=False)
    ]


def rivals(view: BenchmarkView) -> list[Table]:
    """Compare the user's models, or else the leader, with each of the other models."""
    overall = view.pairs[view.pairs["track"] == ALL]
    rows = overall[overall["model"].isin(view.own or view.board()["model"][:1])]
    hardest_first = rows.sort_values(["model", "error_ratio"], ascending=[True, False])
    return [] if rows.empty else [_pairs("Model against model", hardest_first, ["model"])]


def tasks(view: BenchmarkView) -> Table:
    """List each task with its size and the baseline's error on it."""
    rows = view.tasks[view.tasks["model"] == view.baseline].reset_index(drop=True)
    rows[["rows", "folds"]] = [view.sizes[task] for task in rows["task"]]
    rows = rows[["task", "track", "dataset", "sealed", "rows", "folds", "log_error"]]
    return Table(
        title="The tasks",
        caption=f"The baseline is {view.baseline}.",
        data=rows.round(_DECIMALS),
        columns={
            "Task": text_column(rows["task"]),
            "Dataset is": text_column(rows["sealed"].map({True: SEALED, False: DEVELOPMENT})),
            "Rows": number_column(rows["rows"], "{:,}".format),
            "Folds": number_column(rows["folds"], str),
            "Baseline's log error (%)": number_column(rows["log_error"], percent),
        },
    )


def _of_shown_tracks(view: Boards, table: pd.DataFrame) -> pd.DataFrame:
    return table[table["track"].isin(view.tracks)]


def _datasets(group: str) -> str:
    return "all the datasets" if group == ALL else f"the {group} datasets"


def _skill_texts(board: pd.DataFrame) -> pd.Series:
    """Format skills, marking those that include a dataset which the model was designed on."""
    return board["skill"].map(findings.skill_text) + board["seen"].map({True: SEEN, False: ""})


def _skill(board: pd.DataFrame) -> Column:
    return number_column(board["skill"], _skill_texts(board))


def _pairs(title: str, rows: pd.DataFrame, keys: list[str]) -> Table:
    """Tabulate head-to-head results. ``keys`` are the columns that come before the rival."""
    low = rows["error_ratio_low"]
    intervals = low.map(factor_text) + " to " + rows["error_ratio_high"].map(factor_text)
    columns = {capitalised(name): text_column(rows[name]) for name in [*keys, "rival"]}
    columns |= {
        "Error ratio": number_column(rows["error_ratio"], factor_text),
        "95% interval": number_column(low, intervals.where(low.notna(), "")),
        "Win rate": number_column(rows["win_rate"], share),
        "Tasks": number_column(rows["tasks"], str),
    }
    return Table(title=title, caption=_PAIRS, data=rows.round(_DECIMALS), columns=columns)
