"""The note, in an output folder's `.nanoloupe`, of which command wrote which files from which inputs."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from engine.storing.files import from_record, write_record
from engine.storing.fingerprint import file_digest

RECEIPTS = ".nanoloupe"
UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)
# Version 0.1's receipts name no command. The first of these endings among the outputs tells it.
_COMMAND_BY_ENDING = {
    ".drift.csv": "prepare",
    ".parquet": "segment",
    ".analysis.zip": "analyse",
    ".lafm.tif": "lafm",
    ".picks.csv": "particles",
}


@dataclass(frozen=True)
class RecordedInput:
    """An input as it was. `place` and `content` are digests, since results get shared; either may be unknown."""

    name: str
    place: str = ""
    content: str = ""

    @classmethod
    def of(cls, path: Path) -> "RecordedInput":
        return cls(path.name, place_of(path), file_digest(path))


@dataclass(frozen=True)
class OutputReceipt:
    """One result in a folder.

    Attributes
    ----------
    outputs : mapping
        Each file's digest, by its path within the folder. It is empty where none was recorded.
    task : str
        A fingerprint of the settings and the code, for a result that can be reused.
    summary
        What the task returned, as plain JSON values.
    """

    inputs: tuple[RecordedInput, ...]
    outputs: Mapping[str, str]
    task: str = ""
    summary: Any = None

    def inputs_missing_from(self, paths: Sequence[Path]) -> list[RecordedInput]:
        """An input is the same if it has changed in place, or has only moved. Files are read only if need be."""
        places, names = set(map(place_of, paths)), {path.name for path in paths}
        missing = [each for each in self.inputs if not (each.place in places if each.place else each.name in names)]
        if not any(each.content for each in missing):
            return missing
        contents = set()
        for path in paths:
            with suppress(OSError):
                contents.add(file_digest(path))
        return [each for each in missing if each.content not in contents]


def place_of(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def receipt_path(folder: Path, command: str, stem: str) -> Path:
    return folder / RECEIPTS / f"{stem}.{command}.json"


def write_receipt(receipt: OutputReceipt, command: str, stem: str, path: Path) -> None:
    write_record({"command": command, "stem": stem, **vars(receipt)}, path)


def find_receipt(folder: Path, command: str, stem: str) -> tuple[Path, OutputReceipt] | None:
    """The file and content of the receipt for what `command` wrote under `stem`."""
    for path in (receipt_path(folder, command, stem), folder / RECEIPTS / f"{stem}.json"):
        with suppress(*UNREADABLE):
            *owner, receipt = _read(path)
            if owner == [command, stem]:
                return path, receipt
    return None


def stems_by_place(folder: Path, command: str) -> dict[str, list[str]]:
    """The stems under which `command` has results in `folder`, for each input's `place_of`; the newest first."""
    found = []
    for path in (folder / RECEIPTS).glob("*.json"):
        with suppress(*UNREADABLE):
            owner, stem, receipt = _read(path)
            if owner == command and len(receipt.inputs) == 1:
                found.append((path.stat().st_mtime_ns, stem, receipt.inputs[0].place))
    stems: dict[str, list[str]] = {}
    for _, stem, place in sorted(found, reverse=True):
        stems.setdefault(place, []).append(stem)
    return stems


def _read(path: Path) -> tuple[str, str, OutputReceipt]:
    record = from_record(path.read_bytes())
    outputs = dict(record["outputs"])
    if "command" in record:
        command, stem = record["command"], record["stem"]
        inputs = tuple(RecordedInput(**each) for each in record["inputs"])
    else:
        stem, inputs = path.stem, (RecordedInput("", record["source"], record["content"]),)
        command = next((name for ending, name in _COMMAND_BY_ENDING.items() if stem + ending in outputs), "")
    if any(PurePath(name).anchor or ".." in PurePath(name).parts for name in (stem, *outputs)):
        raise ValueError("a receipt speaks only for its own folder")
    return command, stem, OutputReceipt(inputs, outputs, record["task"], record["summary"])
