"""Reach the runners through the environment, so that `make test` needs no rewriting."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from handrail.process.command import run_command

_PROBES = Path(__file__).with_name("probes")
_NOT_INHERITED = re.compile(
    r"GIT_(?:DIR|WORK_TREE|INDEX_FILE|PREFIX|COMMON_DIR|OBJECT_DIRECTORY)"
    r"|GITHUB_(?:STEP_SUMMARY|OUTPUT|ENV|PATH|STATE)|HANDRAIL_(?:ROLL_TAKEN|STORE|ALERT\w*|RUN)"
    r"|PYTEST_(?:CURRENT_TEST|XDIST_(?:WORKER|TESTRUN)\w*)|NODE_TEST_CONTEXT|PYTHONPYCACHEPREFIX"
    r"|CARGO(?:_BUILD)?_TARGET_DIR|OLDPWD|PWD|SHLVL|_"
)
# A script may set NODE_OPTIONS itself, and each `--test-reporter` must have a destination.
_NODE = """#!/bin/sh
ours={options}
case "$NODE_OPTIONS" in *"$ours"*) ;; *) NODE_OPTIONS="$ours $NODE_OPTIONS" ;; esac
case "$*" in
  *--test-reporter-destination*) ;;
  *--test-reporter*) case "$NODE_OPTIONS" in
    *=stdout) ;;
    *) NODE_OPTIONS="$NODE_OPTIONS --test-reporter-destination=stdout" ;;
  esac ;;
esac
export NODE_OPTIONS
exec {node} "$@"
"""


class Plan(Struct, frozen=True, kw_only=True):
    """How one run departs from the plain check. The probes read it."""

    only: tuple[str, ...] | None = None
    """Run no other test files, where the runner can be narrowed."""
    also: tuple[str, ...] = ()
    """Files for pytest to collect besides those that the command names."""
    canary: str = ""
    witnesses: tuple[str, ...] = ()
    """The tests to run before the canary."""
    titles: tuple[str, ...] = ()
    """The witnesses, as their runner names them."""
    pattern: str = ""
    """Matches the titles and the canary."""
    append: dict[str, str] = {}
    replace: dict[str, str] = {}
    """Text to add to files, and whole files to write, when the runner starts."""


class Instruments:
    """The probes in a scratch folder, and the environment that puts them to work."""

    def __init__(self, scratch: Path, live: Path, copy: Path, *, node: bool) -> None:
        self.env = {k: v for k, v in os.environ.items() if not _NOT_INHERITED.fullmatch(k)}
        self.reports = scratch / "reports"
        self._scratch, self._live, self._copy = scratch, live, copy
        self._probes = scratch / "probes"
        self._node_flags = self._ask_node() if node else ""

    def prepare(self, plan: Plan, installed: Sequence[str], *, bytecode: bool) -> dict[str, str]:
        """Write the probes afresh. `bytecode` says that no compiled Python is to be trusted."""
        programs = self._scratch / "bin"
        for folder in (self._probes, self.reports, programs):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for probe in _PROBES.glob("[!_]*.*"):
            shutil.copyfile(probe, self._probes / probe.name)
        os.replace(self._probes / "handrail_pytest.py", self._scratch / "conftest.py")
        places = {"live": self._live, "copy": self._copy, "reports": self.reports}
        details = {**places, "cache": self._scratch / "cache", "installed": installed}
        plan_text = json.dumps(msgspec.to_builtins(plan) | details, default=str)
        (self._probes / "plan.json").write_text(plan_text)
        env = {name: self.in_copy(value, installed) for name, value in self.env.items()}
        self._write_programs(programs, env, plan)
        _prepend(env, "PATH", str(programs), os.pathsep, os.defpath)
        _prepend(env, "PYTHONPATH", str(self._probes), os.pathsep)
        _prepend(env, "PYTEST_ADDOPTS", shlex.quote(f"--confcutdir={self._scratch}"), " ")
        if bytecode:
            env["PYTHONPYCACHEPREFIX"] = str(self._scratch / "cache")
            shutil.rmtree(f"{self._scratch}/cache{self._scratch}", ignore_errors=True)
        if any((self._live / name / "pyvenv.cfg").exists() for name in installed):
            env["UV_NO_SYNC"] = "1"  # A sync would aim the user's environment at the copy.
        return env | {"PWD": str(self._copy)}

    def in_copy(self, text: str, installed: Sequence[str]) -> str:
        """`text`, with the project's absolute paths aimed at the copy."""

        def twin(found: re.Match[str]) -> str:
            name = (found[1] or "").lstrip("/")
            if name in installed or not os.path.lexists(self._copy / name):
                return found[0]
            return f"{self._copy}{found[1] or ''}"

        return re.sub(rf"(?<![\w./-]){re.escape(str(self._live))}(/[\w.-]+)?(?![\w.-])", twin, text)

    def _write_programs(self, folder: Path, env: dict[str, str], plan: Plan) -> None:
        scripts = {}
        for name in ("go", "cargo"):
            if real := shutil.which(name, path=env.get("PATH")):
                probe = str(self._probes / "handrail_compiled.py")
                command = shlex.join([sys.executable, "-I", "-S", probe, real])
                scripts[name] = f'#!/bin/sh\nexec {command} "$@"\n'
        if self._node_flags and (real := shutil.which("node", path=env.get("PATH"))):
            options = self._node_options(plan)
            _prepend(env, "NODE_OPTIONS", options, " ")
            scripts["node"] = _NODE.format(options=shlex.quote(options), node=shlex.quote(real))
        for name, script in scripts.items():
            (folder / name).write_text(script)
            (folder / name).chmod(0o700)

    def _node_options(self, plan: Plan) -> str:
        def quoted(value: object) -> str:
            return '"' + re.sub(r'(["\\])', r"\\\1", str(value)) + '"'

        options = []
        if "--test-reporter" in self._node_flags:
            for reporter in ("spec", quoted(self._probes / "node-test.cjs")):
                options += [f"--test-reporter={reporter}", "--test-reporter-destination=stdout"]
        if plan.canary and "--test-name-pattern" in self._node_flags:
            options.append(f"--test-name-pattern={quoted(plan.pattern)}")
        return " ".join([*options, f"--require={quoted(self._probes / 'preload.cjs')}"])

    def _ask_node(self) -> str:
        """An option that this Node does not allow would stop every Node process."""
        node = shutil.which("node", path=self.env.get("PATH"))
        if node is None:
            return ""
        ask = [node, "-p", "[...process.allowedNodeEnvironmentFlags].join()"]
        return run_command(ask, cwd=self._live, env=self.env, timeout=30).stdout.decode()


def _prepend(env: dict[str, str], name: str, value: str, between: str, default: str = "") -> None:
    env[name] = between.join(filter(None, (value, env.get(name, default))))
