"""A result of any dataclass as one NumPy archive: its arrays, and a JSON record of all else. Nothing is pickled."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from engine.afm.formats import Movie
from engine.afm.stack import Stack
from engine.errors import reading
from engine.storing.files import from_record, to_record, writing
from engine.storing.records import from_plain

T = TypeVar("T")

_ARRAY = "array in the archive"


def write_archive(result: Any, path: Path) -> None:
    arrays: dict[str, Any] = {}

    def packed(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := f"array_{len(arrays)}"] = value
            return {_ARRAY: name}
        if isinstance(value, Movie | Stack):
            value = (value.read() if isinstance(value, Movie) else value).with_history(value.history)
        if is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, Mapping):
            return {name: packed(each) for name, each in value.items()}
        return list(map(packed, value)) if isinstance(value, list | tuple) else value

    record = to_record({"result": packed(result)})
    with writing(path) as file:
        np.savez(file, **arrays, record=np.frombuffer(record.encode(), np.uint8))


def read_archive(kind: type[T], path: Path) -> T:
    """A field that `kind` has gained since takes its default, and one that it has lost is passed over."""
    with reading(path, "a saved result"), np.load(path, allow_pickle=False) as archive:
        from_record(record := archive["record"].tobytes())  # refuses a later format
        stored = json.loads(record, object_hook=lambda entry: archive[entry[_ARRAY]] if _ARRAY in entry else entry)
        result: T = _unpacked(stored["result"], kind)
    return result


def _unpacked(stored: Any, hint: Any) -> Any:
    if stored is None or isinstance(stored, np.ndarray):
        return stored
    kind: Any = next((each for each in (hint, *get_args(hint)) if is_dataclass(each)), None)
    if kind is None:
        return from_plain(stored, hint)
    if isinstance(stored, list):
        return tuple(_unpacked(each, kind) for each in stored)
    if kind is Movie:
        return Movie.of(_unpacked(stored, Stack))
    hints = get_type_hints(kind)
    return kind(**{name: _unpacked(value, hints[name]) for name, value in stored.items() if name in hints})
