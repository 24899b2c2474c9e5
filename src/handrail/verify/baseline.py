"""Remember the check's result at the start, so that a second attempt does not wait for it."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from handrail.core.checkpoints import Checkpoint
from handrail.core.redact import redact, secrets_in
from handrail.verify.checker import Checker, Ran

# A check can also depend on things that we cannot see, such as a database that was down.
_KEEP_SECONDS = 3600


class _Stored(Struct, frozen=True):
    ran: Ran
    at: int


def take_baseline(checker: Checker, start: Checkpoint, state_folder: Path) -> tuple[Ran, bool]:
    """The run on `start`, and whether it was made just now. The checker watches from here on."""
    path = state_folder / "baselines" / checker.key(start)
    with contextlib.suppress(OSError, msgspec.DecodeError):
        stored = msgspec.msgpack.decode(path.read_bytes(), type=_Stored)
        if not _expired(path) and checker.unchanged_since(stored.at, stored.ran.roll.libraries):
            checker.watch()
            return stored.ran, False
    ran = checker.run(start)
    at = checker.watch()
    secrets, names = secrets_in(os.environ), "\n".join(ran.roll.results)
    # A test's name cannot be redacted and still be called.
    if ran.check.outcome != "inconclusive" and redact(names, secrets) == names:
        check = replace(ran.check, tail=redact(ran.check.tail, secrets))
        with contextlib.suppress(OSError, UnicodeError):
            _store(path, msgspec.msgpack.encode(_Stored(replace(ran, check=check), at)))
    return ran, True


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for old in filter(_expired, path.parent.iterdir()):
        old.unlink(missing_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    os.replace(file.name, path)


def _expired(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _KEEP_SECONDS
