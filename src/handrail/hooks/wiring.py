"""Point one host at one run, leaving the user's own settings as they are."""

import contextlib
import glob
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from handrail.hooks.private import private_folder
from handrail.hosts.host import Doors
from handrail.hosts.invocation import Invocation
from handrail.hosts.known import recognise, split_assignments
from handrail.hosts.routes import Routes, no_proxy
from handrail.process.command import run_command

_HERE = Path(__file__).resolve().parent
_URL_FILE = "hook-url"


class Launch(NamedTuple):
    """The agent's command and its whole environment."""

    argv: list[str]
    env: dict[str, str]


class Wiring:
    """Settings are read once, here. The gateway has no URL yet, so a token stands in for it."""

    def __init__(
        self, argv: Sequence[str], environ: Mapping[str, str], root: Path, upstream: str | None
    ) -> None:
        assigned, argv = split_assignments(argv)
        self.known, named = recognise(argv)
        self._program, self._environ = list(argv[:named]), {**environ, **assigned}
        self._token = f"handrail-{os.urandom(8).hex()}"
        self._folder = Path(tempfile.gettempdir()).resolve() / f"handrail-{os.urandom(8).hex()}"
        self.routes = Routes(self._token, upstream)
        client, plugin = _HERE / "client.py", _HERE / "plugin.js"
        command = [sys.executable, "-I", "-S", str(client), str(self._folder / _URL_FILE)]
        doors = Doors(
            routes=self.routes,
            hook_url=f"{self._token}/hook",
            hook_command=shlex.join(command),
            plugin=plugin.as_uri(),
            folder=str(self._folder),
        )
        self._plan = self.known.plan(self._invocation(argv[named:], root), doors)
        self._files = {**self._plan.files, _URL_FILE: doors.hook_url}
        ours = (client, plugin, *(self._folder / name for name in self._files))

        self.host = self.known.name if self.known.package else Path(argv[0]).name
        self.headless = self._plan.headless
        self.upstreams = self.routes.upstreams
        self.exempt = _with_real_paths(self._plan.exempt)
        self.host_writes = _with_real_paths(self._plan.host_writes)
        self.sealed = _with_real_paths(self._plan.sealed)
        if self.known.hooks:
            self.sealed += tuple(glob.escape(str(path)) for path in ours)

    @contextlib.contextmanager
    def launch(self, url: str, hook_url: str) -> Iterator[Launch]:
        """Start the agent with this. The URLs are the gateway's."""

        def filled(texts: Mapping[str, str]) -> dict[str, str]:
            return {
                name: text.replace(f"{self._token}/hook", hook_url).replace(self._token, url)
                for name, text in texts.items()
            }

        self.routes.gateway = url
        args = [arg.replace(self._token, url) for arg in self._plan.args]
        env = self._environ | no_proxy(self._environ) | filled(self._plan.env)
        with private_folder(self._folder, filled(self._files), self._plan.mirrors):
            yield Launch([*self._program, *args], env)

    def _invocation(self, args: Sequence[str], root: Path) -> Invocation:
        return Invocation(
            args=tuple(args),
            environ=self._environ,
            home=PurePosixPath(self._environ.get("HOME") or Path.home()),
            cwd=PurePosixPath(Path.cwd()),
            root=PurePosixPath(root),
            read=_read,
            ask=self._ask,
        )

    def _ask(self, args: Sequence[str]) -> str:
        return run_command([*self._program, *args], env=self._environ, timeout=60).tail()


def prepare(
    argv: Sequence[str], environ: Mapping[str, str], root: Path, upstream: str | None
) -> Wiring:
    """Work out how to start `argv` under supervision. Nothing is written until it is launched."""
    return Wiring(argv, environ, root, upstream)


def _read(path: PurePosixPath) -> str | None:
    try:
        return Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return None


def _with_real_paths(globs: Sequence[str]) -> tuple[str, ...]:
    """Targets have their links resolved, and settings are often links into a dotfiles folder."""
    real = [os.path.realpath(pattern) for pattern in globs]
    links = (path for pattern in globs for path in glob.glob(pattern) if os.path.islink(path))
    return tuple(dict.fromkeys([*globs, *real, *(glob.escape(os.path.realpath(p)) for p in links)]))
