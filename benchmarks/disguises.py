"""Recorded calls as other hosts would have made and answered them.

A disguise takes a step's number, its tool's name, the arguments and the result's text, and gives
the name, arguments and text of the same step elsewhere. The agent's behaviour does not change, so
neither should the loop guard's alarms.
"""

import json
import re
import uuid

_VIEW = re.compile(r"(?:open|goto|scroll_up|scroll_down)\b|cat [^\s|<>&]+$")
_EDIT = re.compile(r"(?:edit|insert) (\S+)\n(.*)\nend_of_\w+\s*", re.DOTALL)
_SHOWN = re.compile(r"\[File: (\S+) ")
_EXIT = re.compile(r"<returncode>(-?\d+)</returncode>\s*(?:<output>\n?)?(.*?)(?:</output>)?", re.S)
_REJECTED = "introduced new syntax error"


def _token(number):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))


def _status(text):
    found = _EXIT.fullmatch(text.strip())
    return (int(found[1]), found[2]) if found else (None, text)


def counters(number, name, arguments, text):
    footer = f"Remaining budget: ${9 - number / 37:.2f}\nYou have {500 - number} turns left."
    return name, arguments, f"OBSERVATION:\n[step {number + 1}/500]\n{text}\n\n{footer}"


def tagged(number, name, arguments, text):
    usage = f"<usage>{1200 + 731 * number:,} of 900,000 tokens</usage>"
    return name, arguments, f'<result id="{_token(number)}">\n{text}\n</result>\n{usage}'


def as_json(number, name, arguments, text):
    status, output = _status(text)
    reply = {"id": _token(number), "output": output, "error": None, "meta": {"turn": number}}
    return name, arguments, json.dumps(reply | ({} if status is None else {"exit_code": status}))


class Retooled:
    """One run with other tools to view, edit and run. It follows which file is open."""

    def __init__(self, view, edit, run, missed=None):
        self.view, self.edit, self.run, self.missed, self.path = view, edit, run, missed, "a.py"

    def __call__(self, number, name, arguments, text):
        command = arguments.get("command", "")
        if name not in ("bash", "execute_bash"):
            return name, arguments, text
        status, output = _status(text)
        if shown := _SHOWN.match(text):
            self.path = shown[1]
        if edit := _EDIT.fullmatch(command):
            old = f"the lines at {edit[1]}"
            if self.missed and _REJECTED in text:
                output = self.missed.format(path=self.path, new=edit[2], old=old)
            return *self.edit(self.path, old, edit[2]), output
        if _VIEW.match(command) and (shown or status == 0):
            line = re.search(r"(?m)^\d+", text) if shown else None
            path = self.path if shown else command.split()[1]
            return *self.view(path, int(line[0]) if line else 1), output
        return *self.run(command, number), f"Exit code {status}\n{output}" if status else output


def _editor(missed=None):
    def edit(path, old, new):
        change = {"command": "str_replace", "path": path, "old_str": old, "new_str": new}
        return "str_replace_editor", change

    return Retooled(
        lambda path, n: (
            "str_replace_editor",
            {"command": "view", "path": path, "view_range": [n]},
        ),
        edit,
        lambda command, _: ("execute_bash", {"command": command}),
        missed,
    )


def _claude():
    return Retooled(
        lambda path, n: ("Read", {"file_path": path, "offset": n}),
        lambda path, old, new: ("Edit", {"file_path": path, "old_string": old, "new_string": new}),
        lambda command, n: ("Bash", {"command": command, "description": f"Try number {n}"}),
    )


def _unknown():
    return Retooled(
        lambda path, n: ("peek", {"where": path, "from": n}),
        lambda path, old, new: ("amend", {"where": path, "was": old, "now": new}),
        lambda command, _: ("sandbox", {"do": command}),
    )


def disguises():
    """Each disguise by its name, fresh for one run."""
    return {
        "step counters and a budget": counters,
        "tags, ids and a token count": tagged,
        "JSON results": as_json,
        "OpenHands' tools": _editor(),
        "Claude Code's tools": _claude(),
        "errors that quote the call": _editor("Nothing was replaced: `{new}` did not fit {path}."),
        "unknown tools": _unknown(),
    }
