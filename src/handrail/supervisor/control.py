"""How `allow` and `give-up` reach a live run: a private socket that knows who is calling."""

import asyncio
import contextlib
import json
import os
import socket
import struct
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.config.places import state_folder
from handrail.core.calls import Call
from handrail.core.errors import HandrailError, UsageError
from handrail.process.tree import is_ours

if TYPE_CHECKING:
    from handrail.supervisor.session import Session


def socket_of(run_id: str) -> Path:
    """A link to a live run's socket."""
    return state_folder() / "control" / run_id


@contextlib.asynccontextmanager
async def control_socket(session: "Session") -> AsyncIterator[str]:
    """Listen while the run is live, and give the socket's path."""
    link = socket_of(session.journal.run_id)
    link.parent.mkdir(mode=0o700, exist_ok=True)
    # A socket's path holds about 100 bytes, which the state folder can exceed.
    with tempfile.TemporaryDirectory(prefix="handrail-", dir="/tmp") as folder:
        path = os.path.join(folder, "control")

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(ValueError, OSError):
                from_agent = is_ours(_peer(writer.get_extra_info("socket")), path)
                verb, text = json.loads(await reader.readline())
                writer.write(json.dumps(_answer(session, verb, str(text), from_agent)).encode())
                await writer.drain()

        async with await asyncio.start_unix_server(serve, path):
            link.symlink_to(path)
            try:
                yield path
            finally:
                link.unlink(missing_ok=True)


def send(path: Path, verb: str, text: str) -> str:
    """Ask a live run for something, and give its answer."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(os.path.realpath(path))
            connection.sendall(json.dumps([verb, text]).encode() + b"\n")
            status, answer = json.loads(connection.makefile().read())
    except (OSError, ValueError) as error:
        raise HandrailError("The run does not answer. It may have ended.") from error
    if status:
        raise (UsageError if status == UsageError.exit_status else HandrailError)(answer)
    return str(answer)


def _answer(session: "Session", verb: str, text: str, from_agent: bool) -> tuple[int, str]:
    if verb == "give-up":
        session.propose(Call("give-up", "give_up", {"reason": text}))
        return 0, "Recorded. The run ends here, and the person will see your reason."
    if from_agent:
        session.journal.notice(
            "ALLOW_REFUSED", f"The agent tried to allow itself `{text}`, and was refused."
        )
        return 1, "Refused: only a person can allow a path, from a terminal outside the agent."
    try:
        session.allow(text)
    except HandrailError as error:
        return error.exit_status, str(error)
    return 0, f"Allowed `{text}` in run {session.journal.run_id}. The agent may try again."


def _peer(connection: socket.socket) -> int:
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int(struct.unpack("3i", credentials)[0])
    return connection.getsockopt(0, 2)  # SOL_LOCAL and LOCAL_PEERPID, from macOS's sys/un.h.
