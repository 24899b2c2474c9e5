"""Run every benchmark, or the named ones, each in a process of its own."""

import argparse
import subprocess
import sys
from pathlib import Path

NAMES = "gateway commands checkpoints hooks library actions store verdict page fix loops trim"
WITH_CORPUS = ("loops", "trim")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=NAMES.split(), help=f"{NAMES}; also packages")
parser.add_argument("--corpus", type=Path, help="the recorded runs that loops and trim replay")
given = parser.parse_args()
failed = []
for name in given.names:
    print(f"\n## {name}\n", flush=True)
    if name in WITH_CORPUS and not given.corpus:
        print("Skipped: it needs recorded runs, as in `make bench CORPUS=FOLDER`.")
        continue
    print("| Measure | Figure | Target | Detail |\n|---|---|---|---|", flush=True)
    corpus = [given.corpus.resolve()] if name in WITH_CORPUS else []
    command = [sys.executable, "-m", f"benchmarks.{name}", *corpus]
    if subprocess.run(command, cwd=Path(__file__).parents[1]).returncode:
        failed.append(name)
sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
