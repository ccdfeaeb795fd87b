"""Run the benchmarks named on the command line, or all of them. Each prints a Markdown table."""

import subprocess
import sys
from pathlib import Path


def main() -> None:
    here = Path(__file__)
    scripts = {path.stem: path for path in sorted(here.parent.glob("[!_]*.py")) if path != here}
    if unknown := [name for name in sys.argv[1:] if name not in scripts]:
        sys.exit(f"No benchmark is named {unknown[0]}. There are: {', '.join(scripts)}.")
    failed = []
    for name in sys.argv[1:] or scripts:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, scripts[name]]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
