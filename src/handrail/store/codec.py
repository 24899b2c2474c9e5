"""Stored values as one line of JSON each."""

import json
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from handrail.core.records import Record

T = TypeVar("T")


def encode(value: object) -> bytes:
    """JSON. msgspec refuses a lone surrogate, which hosts send and odd file names become."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value)).encode()


def decode(line: str | bytes, decoder: "msgspec.json.Decoder[T]") -> T:
    """The reverse of `encode`. Raises ValueError for what is not of the decoder's type."""
    try:
        return decoder.decode(line)
    except msgspec.DecodeError:
        value: T = msgspec.convert(json.loads(line), decoder.type)
        return value


def decode_records(lines: Iterable[str | bytes]) -> list[Record]:
    """The records, without those of a kind that a later release added."""
    decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Record)
    records = []
    for line in lines:
        try:
            records.append(decode(line, decoder))
        except ValueError:
            continue
    return records
