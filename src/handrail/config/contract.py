"""Read and save contracts. One that cannot be used is an error, never an open lock."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from handrail.config.settings import read_text
from handrail.core.contract import Contract
from handrail.core.errors import UsageError

_MOST_BYTES = 1 << 20
_MOST_FILES = 2000
_LONGEST_PATH = 1024
_FIELDS = {name.replace("_", ""): name for name in Contract.__struct_fields__}


def find_contract(name: str, root: Path) -> Path:
    """The real path of a contract's file, named from the current folder or from the project's."""
    if not name.strip():
        raise UsageError("--contract: the file's name is empty.")
    folders = (Path.cwd(), root) if Path.cwd().is_relative_to(root) else (root, Path.cwd())
    for folder in folders:
        if os.path.isfile(path := folder / os.path.expanduser(name)):
            return path.resolve()
    raise UsageError(f"--contract: {name} is not a file. `handrail plan TASK` writes one.")


def read_contract(path: Path, root: Path) -> Contract:
    """The contract in a file that `handrail plan` or a person wrote."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UsageError(f"it is larger than {_MOST_BYTES >> 20} MiB")
        if not (text := read_text(path)).strip():
            raise UsageError("it is empty")
        return checked_contract(json.loads(text, object_pairs_hook=_fields), root)
    except UnicodeError:
        cause = "a path in it cannot be written in this locale's encoding"
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid JSON ({error})"
    except UsageError as error:
        cause = str(error).rstrip(".")
    raise UsageError(f"The contract {path} cannot be used: {cause}.")


def checked_contract(fields: Mapping[str, Any], root: Path) -> Contract:
    """A contract with each path in its one spelling. Raises UsageError."""
    if isinstance(fields, Mapping) and fields.get("version", 1) not in (1, "1"):
        raise UsageError("its version is not 1, the only one that this Handrail reads")
    try:
        contract = msgspec.convert(fields, Contract, strict=False)
    except ValueError as error:
        raise UsageError(f"{error}. Its keys are {', '.join(_FIELDS.values())}") from error
    if len(contract.files) > _MOST_FILES:
        raise UsageError(f"it names more than {_MOST_FILES} files. Use --scope for so many")
    contract = replace(
        contract,
        files_to_create=_files(contract.files_to_create, root),
        files_to_modify=_files(contract.files_to_modify, root),
    )
    if not contract.files:
        raise UsageError("it names no file in `files_to_create` or `files_to_modify`")
    return contract


def save_contract(contract: Contract, path: Path) -> None:
    """Write a contract for people to read and edit."""
    path.write_bytes(msgspec.json.format(msgspec.json.encode(contract)) + b"\n")


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """`filesToCreate` and `Files to create` are one key, and null is the same as no key."""
    fields = {_FIELDS.get(re.sub(r"[\s_-]", "", key.lower()), key): value for key, value in pairs}
    if len(fields) < len(pairs):
        raise UsageError("it has the same key twice")
    return {key: value for key, value in fields.items() if value is not None}


def _files(names: tuple[str, ...], root: Path) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_file(name.strip(), root) for name in names if name.strip()))


def _file(name: str, root: Path) -> str:
    shown = repr(name[:200])
    if len(name) > _LONGEST_PATH or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
        raise UsageError(f"{shown} is not a file's name")
    if "*" in name:
        raise UsageError(f"{shown} is a glob, and a contract's paths are literal. Name each file")
    if "\\" in name:
        raise UsageError(f"{shown}: separate folders with /, not \\")
    path = Path(os.path.realpath(root / os.path.expanduser(name)))
    if not path.is_relative_to(root):
        raise UsageError(f"{shown} is outside the project")
    if name.endswith("/") or os.path.isdir(path):
        raise UsageError(f"{shown} is a folder. Name each file")
    return path.relative_to(root).as_posix()
