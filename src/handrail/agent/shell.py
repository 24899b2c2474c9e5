"""Run one of the agent's commands, and leave nothing of it behind."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from handrail import Result
from handrail.agent.model import KEY_VARIABLES, Model
from handrail.process.tree import process_tree
from handrail.run.live import agent_environment

_LAUNCH = 'cd "$0" && exec "$@" </dev/null 2>&1'
_MOST_OUTPUT_BYTES = 256 << 20
_LOOK_SECONDS = 0.25


def environment(model: Model, control: str) -> dict[str, str]:
    """Ours, without the provider's key under any name."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in KEY_VARIABLES and not (len(model.key) > 8 and model.key in value)
    }
    return agent_environment(kept, control)


def in_shell(command: str) -> list[str]:
    """Models write for bash."""
    return [shutil.which("bash") or "/bin/sh", "-c", command]


async def run(
    argv: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float, most: int
) -> tuple[int | None, str]:
    """The exit status, or None if a limit ended it; and about `most` characters of the output."""
    loop = asyncio.get_running_loop()
    deadline, launch = loop.time() + seconds, ["/bin/sh", "-c", _LAUNCH, str(folder), *argv]
    with tempfile.TemporaryFile() as output:
        async with process_tree(launch, env, stdout=output.fileno()) as exited:
            while not exited.done() and loop.time() < deadline:
                await asyncio.wait([exited], timeout=_LOOK_SECONDS)
                if os.fstat(output.fileno()).st_size > _MOST_OUTPUT_BYTES:
                    break
            status = exited.result() if exited.done() else None
        size = output.seek(0, os.SEEK_END)
        output.seek(0)
        content = output.read(most if size <= most else most // 3)
        if size > most:
            output.seek(size - (most - most // 3))
            content += b"\n[%d bytes are left out.]\n%b" % (size - most, output.read())
    return status, content.decode(errors="replace")


def result_of(status: int | None, output: str, seconds: float) -> Result:
    """A command's outcome, for the model."""
    if status == 0:
        return Result(output or "[No output.]", failed=False)
    limits = f"ran longer than {seconds:g} s or printed more than {_MOST_OUTPUT_BYTES >> 20} MiB"
    ending = f"[Ended: it {limits}.]" if status is None else f"[Exit status {status}.]"
    return Result(f"{output.rstrip()}\n{ending}".lstrip("\n"), failed=True)
