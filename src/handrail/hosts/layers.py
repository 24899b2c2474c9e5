"""Settings as Gemini CLI and its fork, Qwen Code, find them."""

from pathlib import PurePosixPath

from handrail.hosts.invocation import Invocation, Json


def folder_is_trusted(run: Invocation, rules: Json) -> bool:
    """The nearest rule decides. An untrusted project must not choose where the key goes."""
    verdicts = {
        PurePosixPath(path).parent if rule == "TRUST_PARENT" else PurePosixPath(path): rule
        for path, rule in rules.items()
    }
    nearest = (verdicts[place] for place in (run.cwd, *run.cwd.parents) if place in verdicts)
    return next(nearest, None) in ("TRUST_FOLDER", "TRUST_PARENT")


def env_files(
    run: Invocation, folder: PurePosixPath, name: str, local: bool
) -> list[PurePosixPath]:
    """Where the host looks for `.env`, in order. `local` takes in the project and its parents."""
    places = (run.cwd, *run.cwd.parents) if local else ()
    nearby = [path for place in places for path in (place / name / ".env", place / ".env")]
    return [*nearby, folder / ".env", run.home / ".env"]
