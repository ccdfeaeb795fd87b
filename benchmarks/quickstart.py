"""`evalkit run quickstart` and its report, against a git revision. It needs the git history."""

import argparse
import compileall
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from _measure import EVALKIT, Cost, measure, print_header, print_row

LAST_RELEASE = "987ba67"
COMMAND = [*EVALKIT, "run", "quickstart"]
_REPORT = "import evalkit.report as r; r.write_report('runs/quickstart', 'jobs-{0}', jobs={0})"


def unpack(revision: str, folder: Path) -> None:
    """Unpack a revision's code, and compile it as an installed copy is."""
    command = ["git", "archive", revision, "evalkit", "experiments"]
    archive = subprocess.run(command, cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"git cannot unpack {revision}. Name a revision that this clone has.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as opened:
        opened.extractall(folder, filter="data")
    compileall.compile_dir(folder, quiet=1)


def cold_runs(folder: Path, code: Path | None = None) -> tuple[Cost, Cost]:
    """Measure a cold run, and one that is cold in all but its fits."""
    whole = measure(COMMAND, folder, code=code)
    shutil.rmtree(folder / "runs")
    shutil.rmtree(folder / "cache" / "datasets")
    return whole, measure(COMMAND, folder, code=code)


def print_comparison(work: str, now: Cost, before: Cost, revision: str, target: str) -> None:
    ratios = f"{now.seconds / before.seconds:.2f} ({now.cpu_s / before.cpu_s:.2f} in CPU time)"
    print_row(work, f"{now}; at {revision} {before}", ratios, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", nargs="?", default=LAST_RELEASE, help="default: %(default)s")
    revision = parser.parse_args().revision
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "now")
        code = Path(temporary, "code")
        unpack(revision, code)
        print_header()
        old_cold, old_rest = cold_runs(Path(temporary, "before"), code)
        cold, rest = cold_runs(folder)
        print_comparison("`quickstart`, cold", cold, old_cold, revision, "35 s or less")
        target = f"0.7 of {LAST_RELEASE} or less"
        print_comparison("all but its fits", rest, old_rest, revision, target)
        again = measure(COMMAND, folder)
        print_row("the same again", str(again), f"{again.seconds / cold.seconds:.0%}", "15%")
        one, every = (
            measure([sys.executable, "-c", _REPORT.format(jobs)], folder) for jobs in (1, None)
        )
        speed_up = f"{one.seconds / every.seconds:.2f} times as fast"
        print_row("its report, on every core", f"{every}; on one {one}", speed_up, "over 1")


if __name__ == "__main__":
    main()
