"""Run every benchmark, or the named ones, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

folder = Path(__file__).parent
modules = sorted(folder.glob("[a-z]*.py"))
found = [path.stem for path in modules if "\ndef main(" in path.read_text()]
failed = []
for name in sys.argv[1:] or found:
    print(f"\n## {name}\n\n| Measure | Figure | Target | Detail |\n|---|---|---|---|", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=folder.parent).returncode:
        failed.append(name)
sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
