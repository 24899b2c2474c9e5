import resource
import subprocess
import sys

import pytest

from handrail.workspace.scanner import MOST_FILES


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_project_past_the_file_limit_is_refused_under_a_memory_cap(project):
    blob = project.git("rev-parse", "HEAD:README.md").strip()
    entries = "".join(f"100644 {blob}\tz/{number:07}\n" for number in range(MOST_FILES))
    command = ["git", "update-index", "--index-info"]
    subprocess.run(command, input=entries, text=True, cwd=project.root, check=True)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))

    done = project.handrail("run", "--", "touch", "started", preexec_fn=cap)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert f"more than {MOST_FILES:,} files" in done.stderr
    assert not (project.root / "started").exists()
