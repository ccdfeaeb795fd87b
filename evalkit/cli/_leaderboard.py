"""A run's leaderboard, in the terminal."""

from evalkit._support.formatting import count
from evalkit.cli._console import say, show_table
from evalkit.results.folder import LEFT_OUT, Run
from evalkit.results.leaderboard import board_of, legend, notes_on, number_headings


def show_leaderboard(run: Run) -> None:
    """Print each protocol's models, best first, and why any of them has no rank."""
    for protocol, lines in run.summary.groupby("protocol", sort=False):
        say()
        say(str(protocol), "bold")
        say(lines["knew"].iloc[0], "dim")
        board = board_of(lines, run.scores, run.rank_by)
        if not board.empty:
            show_table(list(board), board.itertuples(index=False), right=number_headings(board))
        for label, note in notes_on(lines).items():
            say(note, "red" if lines.loc[label, "status"] == "failed" else "dim")
    say()
    say(legend(run.rank_by), "dim")
    if not run.left_out.empty:
        reasons = ", ".join(f"{name}: {n:,}" for name, n in run.left_out["reason"].value_counts().items())
        say(
            f"The scores leave out {count(len(run.left_out), 'row')} ({reasons}), listed in "
            f"{run.path / LEFT_OUT}. `drop: []` under `data` keeps every row."
        )
