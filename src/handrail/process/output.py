"""Where this process's own output ends up."""

import contextlib
import os


def output_files() -> list[str]:
    """The files that stdout and stderr are sent to: by `>`, by `nohup`, or through `| tee`."""
    if os.isatty(1) and os.isatty(2):
        return []
    import psutil

    found = [file.path for file in psutil.Process().open_files() if file.fd in (1, 2)]
    for pid in psutil.pids():
        # A shell puts the commands of one pipeline in one process group.
        with contextlib.suppress(OSError, psutil.Error):
            if os.getpgid(pid) == os.getpgrp() and (other := psutil.Process(pid)).name() == "tee":
                found += [file.path for file in other.open_files()]
    return found
