"""A benchmark's tables, for the page, the terminal and the docs."""

from collections.abc import Iterable

import pandas as pd

from evalkit._support.formatting import count, percent, seconds, share
from evalkit.report.benchmark import findings
from evalkit.report.benchmark.view import (
    ALL,
    DEVELOPMENT,
    FEW_RUNS,
    SEALED,
    SEEN,
    BenchmarkView,
    family_label,
)
from evalkit.report.styles import PARTIAL
from evalkit.report.tables.table import (
    Column,
    Table,
    leaderboard_columns,
    number_column,
    text_column,
)
from evalkit.report.text import capitalised, factor_text, join_sentences
from evalkit.results.leaderboard import p_value_text

_DECIMALS = 4  # in a table's CSV file
_NO_TASK = "n/a"
_PAIRS_NOTE = (
    "On just the tasks that both did. The error ratio is the geometric mean of the first's log "
    "error over the rival's: under 1, the first is the better."
)
_BEST_NOTE = (
    "The best model is the one with the least log error there, chosen in hindsight. "
    f"{findings.MAPE_NOTE} Click a heading to sort."
)


def for_the_docs(view: BenchmarkView) -> list[Table]:
    """Return the tables that ``docs/benchmark.md`` holds."""
    return [winners(view), leaderboard(view)]


# Verdicts


def winners(view: BenchmarkView) -> Table:
    """Say for each track who wins, by how much, how sure that is, and which baseline to use."""
    rows = pd.DataFrame(_verdict(view, track) for track in view.real_tracks)
    group = view.headline_group()
    return Table(
        title=f"Each track, on {findings.datasets_text(view, group)}",
        caption=join_sentences(
            *(
                f"{findings.track_name(view, track)} predicts {findings.TRACKS[track][0]}."
                for track in view.real_tracks
                if track in findings.TRACKS
            ),
            "The baseline to use is the best model over all the datasets that is not combined.",
            "Two families are compared on the tasks that both did.",
            "An adapted model is corrected by the timed runs." * (FEW_RUNS in view.real_tracks),
        ),
        data=rows.round(_DECIMALS),
        columns={
            "Track": _tracks(view, rows["track"]),
            "Winner": _models(view, rows["model"]),
            "Error (%)": number_column(rows["log_error"], percent),
            "By how much, and how sure": text_column(rows["verdict"]),
            "Baseline to use": text_column(rows["baseline"].map(view.labels).fillna("")),
            "Analytical or learned?": text_column(rows["families"]),
        },
    )


def _verdict(view: BenchmarkView, track: str) -> dict[str, object]:
    best, pair = findings.winner(view, track)
    baseline = findings.baseline_to_use(view, track)
    families = findings.analytical_against_learned(view, track, view.headline_group(track))
    row: dict[str, object] = {
        "track": track,
        **best[["model", "skill", "log_error", "mape"]],
        "verdict": "",
        "baseline": "" if baseline is None else baseline["model"],
        "families": "",
    }
    if pair is not None:
        rival = view.labels[pair["rival"]]
        row["verdict"] = f"{findings.margin(pair)} than {rival}; {findings.sureness(pair)}"
    if families is not None:
        lead = f"{families['family']} has {findings.margin(families)}"
        shared = count(int(families["n_datasets"]), "dataset")
        row["families"] = f"{lead} on {shared}; {findings.sureness(families)}"
    return row


def families(view: BenchmarkView) -> list[Table]:
    """Give the row of each family's representative in each track, for each group of datasets."""
    tables: list[Table] = []
    for group in _headline_first(view):
        rows = view.families[
            (view.families["datasets"] == group) & view.families["track"].isin(view.tracks)
        ]
        if rows.empty:
            continue
        columns = {
            "Track": _tracks(view, rows["track"]),
            "Family": text_column(rows["family"].map(family_label)),
            "Its best model": _models(view, rows["models"]),
            "Skill": _skill(rows),
            "95% interval": _skill_interval(rows),
            "Log error (%)": number_column(rows["log_error"], percent),
            "MAPE (%)": number_column(rows["mape"], percent),
            "Tasks": number_column(rows["tasks"], str),
        }
        tables.append(
            Table(
                title=f"Each family's best model, on {findings.datasets_text(view, group)}",
                caption=join_sentences(
                    findings.skill_note(view),
                    findings.MAPE_NOTE,
                    findings.family_note(view),
                    "Its numbers are over the tasks that it did, which may differ from a rival's.",
                    findings.SEEN_NOTE if rows["seen"].any() else "",
                ),
                data=rows.round(_DECIMALS),
                columns=columns,
                collapsed=bool(tables),
            )
        )
    return tables


def family_pairs(view: BenchmarkView) -> list[Table]:
    """Compare the analytical and the learned representative in each track and group of datasets."""
    pairs = [
        findings.analytical_against_learned(view, track, group)
        for group in _headline_first(view)
        for track in view.tracks
    ]
    rows = pd.DataFrame([pair for pair in pairs if pair is not None])
    if rows.empty:
        return []
    verdicts = [
        f"{row['family']} has {findings.margin(row)}; {findings.sureness(row)}"
        for _, row in rows.iterrows()
    ]
    columns = {
        "Track": _tracks(view, rows["track"]),
        "Datasets": text_column(rows["datasets"] + " (" + rows["n_datasets"].astype(str) + ")"),
        "Analytical": _models(view, rows["model"]),
        "Its error (%)": number_column(rows["log_error"], percent),
        "Learned": _models(view, rows["rival"]),
        "Learned's error (%)": number_column(rows["rival_log_error"], percent),
        "Verdict": text_column(verdicts),
    }
    caption = f"On just the datasets that both did, which the brackets count. {findings.P_NOTE}"
    title = "Analytical against learned"
    return [Table(title=title, caption=caption, data=rows.round(_DECIMALS), columns=columns)]


def rivals(view: BenchmarkView) -> list[Table]:
    """Compare the user's models, or else the leader, with each of the other models."""
    pairs = view.pairs[(view.pairs["track"] == ALL) & (view.pairs["datasets"] == ALL)]
    shown = view.shown(view.board())["model"]
    rows = pairs[pairs["model"].isin(view.own or shown[:1]) & pairs["rival"].isin(shown)]
    rows = rows.sort_values(["model", "error_ratio"], ascending=[True, False])
    if rows.empty:
        return []
    low = rows["error_ratio_low"]
    intervals = low.map(factor_text) + " to " + rows["error_ratio_high"].map(factor_text)
    columns = {
        "Model": _models(view, rows["model"]),
        "Rival": _models(view, rows["rival"]),
        "Error ratio": number_column(rows["error_ratio"], factor_text),
        "95% interval": number_column(low, intervals.where(low.notna(), "")),
        "Test": number_column(rows["p_value"], p_value_text),
        "Win rate": number_column(rows["win_rate"], share),
        "Tasks": number_column(rows["tasks"], str),
    }
    caption = join_sentences(_PAIRS_NOTE, findings.P_NOTE)
    data = rows.round(_DECIMALS)
    return [Table(title="Model against model", caption=caption, data=data, columns=columns)]


# Leaderboards


def leaderboard(view: BenchmarkView, track: str = ALL, *, collapsed: bool = False) -> Table:
    """Rank one track's models, best first, with their skill on each group of datasets."""
    board = view.shown(view.board(track))
    groups = {}
    for group in view.groups[1:]:
        of_group = view.board(track, group)
        if not of_group.empty:
            groups[capitalised(group)] = _skill(of_group.set_index("model").loc[board["model"]])
    return _ranking(view, findings.track_title(view, track), board, groups, collapsed)


def by_inputs(view: BenchmarkView) -> list[Table]:
    """Rank the models on just the tasks that offer each kind of inputs."""
    overall = view.by_inputs[view.by_inputs["track"] == ALL]
    tables = []
    for inputs, board in overall.groupby("inputs", sort=False):
        tasks = view.tasks_in()
        offering = tasks[tasks["task"].isin(view.offering[str(inputs)])]
        title = f"With {findings.INPUTS[str(inputs)]}: {findings.size_text(offering)}"
        tables.append(_ranking(view, title, view.shown(board), {}, collapsed=True))
    return tables


def _ranking(
    view: BenchmarkView, title: str, board: pd.DataFrame, groups: dict[str, Column], collapsed: bool
) -> Table:
    ranking = {"Skill": _skill(board), "95% interval": _skill_interval(board), **groups}
    ranking["Win rate"] = number_column(board["win_rate"], share)
    labelled = board.assign(family=board["family"].map(family_label))
    extra = {"Tasks": number_column(board["tasks"], str)}
    return Table(
        title=title,
        caption=join_sentences(
            findings.skill_note(view),
            findings.RANK_NOTE,
            "Development and Sealed are its skill on those datasets alone." if groups else "",
            "Win rate is the share of the other models that it beats on a task.",
            findings.MAPE_NOTE,
            findings.SEEN_NOTE if board["seen"].any() else "",
        ),
        data=board.round(_DECIMALS),
        columns=leaderboard_columns(labelled, _models(view, board["model"]), ranking, extra),
        collapsed=collapsed,
    )


def by_track(view: BenchmarkView, group: str = ALL) -> Table:
    """Tabulate each model's skill and error in each track, for a paper."""
    metric = view.options.metric or "skill"
    boards = {track: view.board(track, group) for track in view.tracks}
    boards = {track: board for track, board in boards.items() if len(board)}
    rows = view.shown(pd.concat(boards.values()))
    models = rows["model"].drop_duplicates()
    columns = {"Model": _models(view, models).with_bold([False] * len(models))}
    data = pd.DataFrame({"model": list(models)})
    for track, board in boards.items():
        board = board.set_index("model").loc[models]
        texts = board[metric].map(percent)
        if metric == "skill":
            texts = (
                board["skill"].map(findings.skill_text)
                + " ("
                + board["log_error"].map(percent)
                + ")"
            )
        texts += _marks(board["seen"], SEEN) + _marks(board["rank"].isna(), PARTIAL)
        column = number_column(board[metric], texts.where(board["tasks"] > 0, _NO_TASK))
        ranked = board[metric].where(board["rank"].notna())
        best = ranked.max() if metric == "skill" else ranked.min()
        columns[findings.track_name(view, track)] = column.with_bold(ranked == best)
        data[track] = board[metric].to_numpy()
    data["tasks"] = view.board(ALL, group).set_index("model").loc[models, "tasks"].to_numpy()

    title, definition = {
        "skill": ("Skill, with log error in percent in brackets,", findings.skill_note(view)),
        "log_error": ("Log error in percent", findings.ERROR_NOTE),
        "mape": ("MAPE in percent", findings.MAPE_NOTE),
    }[metric]
    texts_shown = " ".join(text for column in columns.values() for text in column.texts)
    return Table(
        title=f"{title} on {findings.datasets_text(view, group)}",
        caption=join_sentences(
            definition,
            "The best of each column is in bold.",
            findings.PARTIAL_NOTE if PARTIAL in texts_shown else "",
            f"{_NO_TASK} marks a track in which it did no task." if _NO_TASK in texts_shown else "",
            findings.SEEN_NOTE if rows["seen"].any() else "",
            findings.known_note(view, group),
        ),
        data=data.round(_DECIMALS),
        columns=columns,
        collapsed=group != view.headline_group(),
    )


# The best model on each dataset and GPU


def by_dataset(view: BenchmarkView) -> Table:
    """Name the best model and the runner-up on each task."""
    rows = _best_two(view.shown(view.tasks), ["dataset", "track", "task"])
    keys = {"Dataset": text_column(rows["dataset"]), "Track": _tracks(view, rows["track"])}
    return _best_table(view, "The best model on each dataset", rows, keys, collapsed=False)


def by_gpu(view: BenchmarkView) -> list[Table]:
    """Name the best model and the runner-up on each held-out GPU, with a table for each track."""
    best = _best_two(view.shown(view.by_gpu), ["dataset", "track", "task", "gpu"])
    tables: list[Table] = []
    for track, rows in best.groupby("track", sort=False):
        title = f"The best model on each held-out GPU, in {findings.track_name(view, str(track))}"
        keys = {"Dataset": text_column(rows["dataset"]), "GPU": text_column(rows["gpu"])}
        tables.append(_best_table(view, title, rows, keys, collapsed=bool(tables)))
    return tables


def _best_two(scores: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the two models with the least log error in each group, side by side."""
    scores = scores.dropna(subset="log_error")[[*keys, "model", "log_error", "mape"]]
    place = scores.groupby(keys)["log_error"].rank(method="first")
    second = scores[place == 2].rename(columns={"model": "runner_up"})
    best = scores[keys].drop_duplicates().merge(scores[place == 1], on=keys)
    return best.merge(second, on=keys, how="left", suffixes=("", "_runner_up"))


def _best_table(
    view: BenchmarkView, title: str, rows: pd.DataFrame, keys: dict[str, Column], collapsed: bool
) -> Table:
    columns = keys | {
        "Best model": _models(view, rows["model"]),
        "Log error (%)": number_column(rows["log_error"], percent),
        "MAPE (%)": number_column(rows["mape"], percent),
        "Runner-up": _models(view, rows["runner_up"]),
        "Its log error (%)": number_column(rows["log_error_runner_up"], percent),
        "Its MAPE (%)": number_column(rows["mape_runner_up"], percent),
    }
    data = rows.round(_DECIMALS)
    return Table(title=title, caption=_BEST_NOTE, data=data, columns=columns, collapsed=collapsed)


# What was scored


def datasets(view: BenchmarkView) -> Table:
    """Describe each dataset in a line."""
    rows = view.tasks.drop_duplicates("dataset")[["dataset", "sealed"]]
    rows["about"] = rows["dataset"].map(view.datasets)
    return Table(
        title="The datasets",
        caption=f"{findings.SEALED_NOTE} The others are for development.",
        data=rows,
        columns={
            "Dataset": text_column(rows["dataset"]),
            "It is": text_column(rows["sealed"].map({True: SEALED, False: DEVELOPMENT})),
            "It holds": text_column(rows["about"], share=0.6),
        },
    )


def tasks(view: BenchmarkView) -> Table:
    """List each task with its size and the yardstick's error on it."""
    rows = view.tasks[view.tasks["model"] == view.yardstick].reset_index(drop=True)
    rows[["rows", "folds"]] = [view.sizes[task] for task in rows["task"]]
    rows = rows[["task", "track", "dataset", "sealed", "rows", "folds", "log_error"]]
    return Table(
        title="The tasks",
        caption="A fold is one choice of rows to hold out. A task's score is a mean over folds.",
        data=rows.round(_DECIMALS),
        columns={
            "Task": text_column(rows["task"]),
            "Rows": number_column(rows["rows"], "{:,}".format),
            "Folds": number_column(rows["folds"], str),
            "Yardstick's log error (%)": number_column(rows["log_error"], percent),
        },
        collapsed=True,
    )


def models(view: BenchmarkView) -> Table:
    """Describe each model: its inputs, its cost, and how often its intervals hold."""
    rows = view.shown(
        pd.DataFrame(
            {
                "model": name,
                "family": info["family"],
                "inputs": "not recorded" if info["inputs"] is None else ", ".join(info["inputs"]),
                "summary": info["summary"].replace("``", ""),
            }
            for name, info in view.models.items()
        )
    )
    overall = view.board().set_index("model")
    rows = rows.join(overall[["fit_s", "predict_s", "interval_coverage"]], on="model")
    return Table(
        title="The models",
        caption=(
            "Every model also knows the GPUs' specifications. Work is FLOPs and bytes, shapes are "
            "an operator's dimensions, and counters come from a profiler. Other GPUs' times are "
            "those of the same workload, and timed runs are on the target GPU. Times are for one "
            "fold, over the tasks on which they were recorded."
        ),
        data=rows.round(_DECIMALS),
        columns={
            "Model": _models(view, rows["model"]),
            "Family": text_column(rows["family"].map(family_label)),
            "Inputs": text_column(rows["inputs"]),
            "Time to fit": number_column(rows["fit_s"], seconds),
            "Time to predict": number_column(rows["predict_s"], seconds),
            "Inside its interval": number_column(rows["interval_coverage"], share),
            "Method": text_column(rows["summary"], share=0.3),
        },
    )


def _headline_first(view: BenchmarkView) -> list[str]:
    return list(dict.fromkeys([view.headline_group(), *view.groups]))


def _models(view: BenchmarkView, names: pd.Series) -> Column:
    """Make a column of models' labels, with the user's own in bold."""
    return text_column(names.map(view.labels).fillna("")).with_bold(names.isin(view.own))


def _tracks(view: BenchmarkView, tracks: Iterable[str]) -> Column:
    names = {track: findings.track_name(view, track) for track in [ALL, *view.real_tracks]}
    return text_column(names[track] for track in tracks)


def _marks(is_marked: pd.Series, mark: str) -> pd.Series:
    return is_marked.map({True: mark, False: ""})


def _skill(board: pd.DataFrame) -> Column:
    """Format skills, marking those that include data which the model was designed on."""
    skills = zip(board["skill"], board["seen"], strict=True)
    texts = [findings.skill_text(skill) + (SEEN if seen else "") for skill, seen in skills]
    return number_column(board["skill"], texts)


def _skill_interval(board: pd.DataFrame) -> Column:
    texts = map(findings.interval_text, board["skill_low"], board["skill_high"])
    return number_column(board["skill_low"], texts)
