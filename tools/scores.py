"""``make scores``: store the built-in models' scores, and rewrite the leaderboard in the docs."""

import argparse
import re
import sys
from pathlib import Path

from evalkit._support.errors import InputError, listing
from evalkit.benchmark.fold_scores import read_scores
from evalkit.benchmark.leaderboard import Leaderboard
from evalkit.benchmark.stored_scores import pending_fits, store_scores
from evalkit.cli._console import reporting
from evalkit.report.benchmark import tables
from evalkit.report.tables.table import markdown

PAGE = Path(__file__).parent.parent / "docs" / "benchmark.md"
START = "<!-- `make scores` writes from here -->"
END = "<!-- to here -->"


def with_leaderboard(page: str) -> str:
    """Put the stored leaderboard between the page's two markers."""
    text = "\n".join(map(markdown, tables.for_the_docs(Leaderboard(read_scores().finished()).view)))
    before, _, after = re.split(f"({re.escape(START)}.*{re.escape(END)})", page, flags=re.DOTALL)
    return f"{before}{START}\n\n{text}\n{END}{after}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="fit only these contestants")
    parser.add_argument(
        "--task", action="append", default=[], help="fit only on this task, dataset or track"
    )
    parser.add_argument("--pending", action="store_true", help="fit only what has no stored score")
    parser.add_argument("--jobs", type=int, help="the most workers")
    parser.add_argument("--docs-only", action="store_true", help="fit nothing")
    given = parser.parse_args()
    failed = {}
    try:
        if not given.docs_only:
            with reporting():
                failed = store_scores(
                    given.names, given.task, pending=given.pending, jobs=given.jobs
                )
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    PAGE.write_bytes(with_leaderboard(PAGE.read_text("utf-8")).encode())
    for model, reason in failed.items():
        print(f"{model} failed. First on {reason}", file=sys.stderr)
    if pending := pending_fits():
        print(f"Scores are missing on {listing(pending, 4)}. Add `--pending`.", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
