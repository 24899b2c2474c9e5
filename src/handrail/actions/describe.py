"""What a tool call means. One set of rules reads known hosts and unknown ones."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from msgspec.structs import replace

from handrail.actions import files
from handrail.actions.codemode import inner_calls
from handrail.actions.files import first_text
from handrail.actions.patches import ENVELOPE, joined, patch_writes
from handrail.actions.shell.script import shell_action
from handrail.core.calls import Action, Call, Write

_SHELL_WORDS = re.compile(r"\b(?:bash|sh|zsh|shell|terminal|exec|execute|command|cmd|run)\b")
_READS = re.compile(
    r"(?!.*\b(?:and|or|output|background)\b)"
    r"(?:(?:read|view|list|ls|glob|grep|search|find|cat|show|stat)\b.*|.* (?:read|search|tree))"
    r"|get file\b.*|open(?: file)?"
)
_NO_DISK = re.compile(
    r"todo ?(?:write|read)|(?:write|update) todos?(?: list)?|update (?:plan|topic|goal)|get goal"
    r"|web ?(?:fetch|search)|(?:google web|tool) search|ask user(?: question)?|question|think"
    r"|request user input(?: async)?|task (?:create|update|list|get)|enter plan mode"
)
_USES_TEXT = frozenset(
    {"run", "exec", "execute", "eval", "python", "check", "lint", "validate", "parse", "compile"}
    | {"compare", "diff", "review", "comment", "ask", "send", "post", "request", "http", "api"}
)
_EDITOR_COMMANDS = ("view", "create", "str_replace", "insert", "undo_edit")
_FOLDER = ("workdir", "cwd", "dirpath", "directory", "workingdirectory", "workingdir")
_ELSEWHERE = frozenset({"host", "hostname", "container", "containerid", "pod", "owner", "bucket"})
_REMARKS = frozenset(
    {"description", "justification", "explanation", "instruction", "thought", "reason"}
    | {"timeout", "timeoutms", "yieldtimems", "securityrisk", "summary"}
)
_LINE_EDITOR = re.compile(r"\s*(edit|insert)\b.*\nend_of_\1\s*", re.DOTALL)
_DEEPEST = 4
_UNKNOWN = Action(kind="other", may_write=True)


class _Name(NamedTuple):
    """What a tool's name says, without its server or namespace."""

    text: str
    words: frozenset[str]
    shell: bool
    reads: bool
    about_files: bool
    """False for a server's tool that is not named for files: its `path` may be a wiki page."""


def describe(call: Call, cwd: str) -> Action:
    """What `call` would do when run in `cwd`. When in doubt it may write, and names no file."""
    action = _meaning(call.name, call.arguments, cwd, 0)
    writes = tuple(write for write in action.writes if "\0" not in write.path)
    return replace(action, writes=writes, fingerprint=_fingerprint(call, action))


def _fingerprint(call: Call, action: Action) -> str:
    arguments = call.arguments
    if not isinstance(arguments, str):
        arguments = files.folded(arguments)
        if action.kind != "other" or "prompt" in arguments:
            arguments = {k: v for k, v in arguments.items() if k not in _REMARKS}
    try:
        text = json.dumps([call.name, arguments], sort_keys=True, default=str)
    except (RecursionError, TypeError, ValueError):
        text = f"{call.name} {call.id}"
    return blake2b(text.encode(), digest_size=16).hexdigest()


@lru_cache(maxsize=1024)
def _name(name: str) -> _Name:
    last = re.split(r"__|[.:/]", name)[-1]
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", last).lower())
    text, known = " ".join(words), frozenset(words)
    on_files = known <= files.WRITE_VERBS or not known.isdisjoint(("file", "files", "editor"))
    return _Name(
        text=text,
        words=known,
        shell=bool(_SHELL_WORDS.search(text)),
        reads=bool(_READS.fullmatch(text)) and known.isdisjoint(files.WRITE_VERBS),
        about_files=on_files or not name.startswith("mcp"),
    )


def _meaning(tool: str, given: Any, cwd: str, depth: int) -> Action:
    name = _name(tool[-200:])
    if depth > _DEEPEST or not isinstance(given, str | Mapping):
        return _UNKNOWN
    arguments = {} if isinstance(given, str) else files.folded(given)
    if f" {name.text}".endswith((" give up", " giveup")):
        reason = given if isinstance(given, str) else first_text(arguments, ("reason", *arguments))
        return Action(kind="other", may_write=False, give_up=(reason or "").strip())
    if _NO_DISK.fullmatch(name.text):
        return Action(kind="other", may_write=False)
    if isinstance(given, str):
        return _free_text(name, given, cwd, depth)
    if name.text == "memory" or not _ELSEWHERE.isdisjoint(arguments):
        return _UNKNOWN
    if name.text in ("tool call", "batch", "parallel"):
        return _together([_meaning(*call, cwd, depth + 1) for call in _batched(arguments)])
    if folder := first_text(arguments, _FOLDER):
        cwd = joined(cwd, folder)
    return _runs(name, arguments, cwd, depth) or _on_files(name, arguments, cwd)


def _free_text(name: _Name, text: str, cwd: str, depth: int) -> Action:
    if text.lstrip().startswith('{"'):  # arguments that did not parse
        return _UNKNOWN
    if "patch" in name.words or text.lstrip().startswith(ENVELOPE):
        return _edit(patch_writes(text, cwd), cwd)
    if name.text == "exec" and re.search(r"\btools\b|\bawait\b|\btext\(", text):
        script = inner_calls(text)
        inner = [_meaning(tool, value, cwd, depth + 1) for tool, value in script.calls]
        action = _together(inner if script.complete else [*inner, _UNKNOWN])
        return replace(action, give_up=None) if script.conditional else action
    return _shell(text, cwd) if name.shell and _is_shell_code(name, {}) else _UNKNOWN


def _runs(name: _Name, arguments: Mapping[str, Any], cwd: str, depth: int) -> Action | None:
    """The meaning of a call that runs something; None for any other call."""
    if name.text == "write stdin" or (name.shell and arguments.get("isinput") in (True, "true")):
        return shell_action(first_text(arguments, ("chars", "command")) or "", cwd, typed=True)
    if name.text == "exec" and (code := first_text(arguments, ("input", "code"))):
        return _free_text(name, code, cwd, depth)
    command = arguments.get("command") or arguments.get("cmd") or arguments.get("commandline")
    if command in _EDITOR_COMMANDS or not _is_shell_code(name, arguments):
        return None
    if name.shell and not command:
        command = first_text(arguments, ("script", "input", "code")) if _is_shell(name) else None
        if isinstance(several := arguments.get("commands"), list):
            return _together([_shell(str(one), cwd) for one in several])
    if isinstance(command, str) and isinstance(arguments.get("args"), list):
        command = f"{command} {shlex.join(map(str, arguments['args']))}"
    if isinstance(command, list) and command:
        command = shlex.join(map(str, command)) if len(command) > 1 else str(command[0])
    if not isinstance(command, str):
        return None
    action = _shell(command, cwd)
    return action if name.shell else replace(action, may_write=True)


def _is_shell(name: _Name) -> bool:
    return not name.words.isdisjoint(("bash", "sh", "zsh", "shell", "terminal"))


def _is_shell_code(name: _Name, arguments: Mapping[str, Any]) -> bool:
    """In any other language, `a > b` is a comparison."""
    other = re.search(r"python|sql|query|redis|node|\bjs\b|script|browser|power|ssh", name.text)
    return (_is_shell(name) and "power" not in name.words) or not (other or "language" in arguments)


def _shell(command: str, cwd: str) -> Action:
    if command.lstrip().startswith(ENVELOPE):
        return _edit(patch_writes(command, cwd), cwd)
    if found := _LINE_EDITOR.fullmatch(command):  # SWE-agent's editor: its lines are not shell
        return Action(kind="edit", may_write=True, subject=found[1])
    action = shell_action(command, cwd)
    return action if command.strip() else replace(action, may_write=True)  # waiting for a job


def _on_files(name: _Name, arguments: Mapping[str, Any], cwd: str) -> Action:
    path = first_text(arguments, files.PATH)
    command = first_text(arguments, ("command", "action", "operation", "mode")) or ""
    verbs = name.words | set(command.lower().split("_", 3))
    spelled_out = bool(path) and files.spells_an_edit(arguments)
    if (name.reads or command in ("view", "read")) and not spelled_out:
        about = path or first_text(arguments, ("pattern", "query", *_FOLDER)) or ""
        return Action(kind="read", may_write=False, subject=_inside(about, cwd))
    makes_folder = not verbs.isdisjoint(("directory", "dir", "folder")) and "create" in verbs
    stores = bool(path) and files.holds_a_file(arguments) and verbs.isdisjoint(_USES_TEXT)
    writes = spelled_out or stores or not verbs.isdisjoint(files.WRITE_VERBS)
    if writes and name.about_files and not makes_folder:
        return _edit(files.file_writes(verbs, arguments, cwd), cwd)
    return Action(kind="other", may_write=True, subject=_inside(path or "", cwd))


def _edit(writes: Sequence[Write], cwd: str) -> Action:
    if not writes:
        return _UNKNOWN
    subject = ", ".join(dict.fromkeys(_inside(write.path, cwd) for write in writes[:20]))
    return Action(kind="edit", may_write=True, writes=tuple(writes), subject=subject)


def _inside(path: str, cwd: str) -> str:
    return path.removeprefix(f"{cwd}/") if cwd else path


def _batched(arguments: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The calls inside a tool that only calls other tools."""
    listed = arguments.get("toolcalls") or arguments.get("tooluses")
    entries = listed if isinstance(listed, list) else [arguments]
    return [
        (
            first_text(entry, ("name", "tool", "recipientname")) or "",
            entry.get("arguments", entry.get("parameters")),
        )
        for entry in (files.folded(entry) if isinstance(entry, dict) else {} for entry in entries)
    ]


def _together(actions: Sequence[Action]) -> Action:
    if not actions:
        return _UNKNOWN
    kinds = {action.kind for action in actions}
    return Action(
        kind=kinds.pop() if len(kinds) == 1 else "other",
        may_write=any(action.may_write for action in actions),
        writes=tuple(write for action in actions for write in action.writes),
        subject="; ".join(action.subject for action in actions if action.subject),
        give_up=next((action.give_up for action in actions if action.give_up is not None), None),
    )
