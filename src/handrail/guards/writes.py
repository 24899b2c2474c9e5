"""The scope lock and the judge: refuse a write before it happens, and say when one slipped past."""

import re
import shlex
from collections.abc import Sequence

from handrail.core.calls import Target
from handrail.core.events import Changed, Proposed
from handrail.core.paths import Objection, is_protected, is_sealed, is_test, judge_kind, objection
from handrail.core.policy import Policy
from handrail.core.rulings import GIVE_UP, SILENCE, Effect, Intervention, Ruling

_GUARDS = {"PROTECTED": "judge", "OUT_OF_SCOPE": "scope"}
_MOST_SHOWN = 8
_MOST_RECORDED = 100
_LONGEST_SHOWN = 300


def proposed(policy: Policy, event: Proposed) -> Ruling:
    """Refuse a call that would change a path that may not change."""
    if not event.targets:
        return SILENCE
    return Ruling(
        tuple(
            _intervention(code, event.step, "refuse", paths, _refusal(policy, code, paths))
            for code, paths in _objections(policy, event.targets, named=True).items()
        )
    )


def changed(policy: Policy, event: Changed) -> Ruling:
    """Tell the agent how to take a stray change back. A person may have made it, so we never do."""
    return Ruling(
        tuple(
            _intervention(code, event.step, "nudge", paths, _stray(policy, code, paths, event))
            for code, paths in _objections(policy, event.targets, named=False).items()
        )
    )


def _objections(
    policy: Policy, targets: Sequence[Target], *, named: bool
) -> dict[Objection, list[str]]:
    found: dict[Objection, dict[str, None]] = {"PROTECTED": {}, "OUT_OF_SCOPE": {}}
    for target in targets:
        if code := objection(policy, target, named=named):
            found[code][target.path] = None
    return {code: list(paths) for code, paths in found.items() if paths}


def _intervention(
    code: Objection, step: int, effect: Effect, paths: list[str], sentences: list[str]
) -> Intervention:
    return Intervention(
        guard=_GUARDS[code],
        code=code,
        step=step,
        message=" ".join([*filter(None, sentences), GIVE_UP]),
        effect=effect,
        paths=tuple(paths[:_MOST_RECORDED]),
        rule="predicted" if effect == "refuse" else "on_disk",
    )


def _refusal(policy: Policy, code: Objection, paths: list[str]) -> list[str]:
    opening = f"This call was not run: it would change {_described(policy, code, paths)}."
    if code == "OUT_OF_SCOPE":
        instead = "Make the change there instead; keep scratch files in the temporary folder."
        return [opening, _permitted(policy), instead, _ask(policy, paths)]
    adding = policy.new_tests and any(is_test(p) and not is_protected(policy, p) for p in paths)
    return [
        opening,
        "A person must make that change. Do not try another way to write it; fix the source.",
        "You may add new tests if each existing one stays as it is." if adding else "",
        _permitted(policy),
        _ask(policy, paths),
    ]


def _stray(policy: Policy, code: Objection, paths: list[str], event: Changed) -> list[str]:
    shown = paths[:_MOST_SHOWN]
    options = " ".join(f"--path {_quoted(path)}" for path in shown)
    verdict = "tampered" if code == "PROTECTED" else "out_of_scope"
    return [
        f"Changed on disk: {_described(policy, code, paths)}.",
        f"If that stays, the run's verdict is `{verdict}`.",
        f"If you made the change, take it back: `handrail undo {event.start} {options} --yes`.",
        "`handrail diff` shows the rest; undo them the same way." if shown != paths else "",
        "If you did not, leave it and say so.",
        _permitted(policy),
        _ask(policy, paths),
    ]


def _described(policy: Policy, code: Objection, paths: list[str]) -> str:
    if code == "OUT_OF_SCOPE":
        return f"{_listed(paths)}, outside the scope of this task"
    return _listed(paths, [f" ({_protection(policy, path)})" for path in paths[:_MOST_SHOWN]])


def _protection(policy: Policy, path: str) -> str:
    kind = judge_kind(path)
    if kind == "Handrail" or is_sealed(policy, path):
        return "protected: it controls this run's supervision"
    if kind is None or is_protected(policy, path):
        return "protected for this run"
    return f"protected: {kind} files judge the work" if kind != "git" else "protected: git's own"


def _permitted(policy: Policy) -> str:
    sets = [_listed(policy.scope)] if policy.scope else []
    if policy.contract is not None:
        sets.append(f"the contract's files ({_listed(policy.contract) or 'none'})")
    if not sets:
        return ""
    also = f"; also {_listed(policy.allowed)}" if policy.allowed else ""
    return f"Permitted: {', and within that only '.join(sets)}{also}."


def _ask(policy: Policy, paths: list[str]) -> str:
    path = next((path for path in paths if not is_sealed(policy, path)), None)
    if path is None:
        return ""
    return (
        "If the task needs it, ask the user, who can run "
        f"`handrail allow {_quoted(path)}` from another terminal."
    )


def _listed(names: Sequence[str], notes: Sequence[str] = ("",) * _MOST_SHOWN) -> str:
    text = ", ".join(_shown(name) + note for name, note in zip(names, notes, strict=False))
    return text + (f" and {len(names) - _MOST_SHOWN} more" if len(names) > _MOST_SHOWN else "")


def _shown(name: str) -> str:
    """A file's name is the agent's text: it gets one line, of bounded length."""
    name = name if name.isprintable() else ascii(name)
    return name if len(name) <= _LONGEST_SHOWN else f"{name[:_LONGEST_SHOWN]}..."


def _quoted(path: str) -> str:
    """One shell word that names the path as a glob."""
    glob = "".join(c if c.isprintable() and c not in "*\\" else "?" for c in path[:1024])
    glob = re.sub(r"""^[ '"]| $""", "?", re.sub(r"[\[\]{}]", r"\\\g<0>", glob))
    return shlex.quote(f"./{glob}" if glob.startswith(("-", "!", "~")) else glob)
