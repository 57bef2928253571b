"""Results that have no receipt, because version 0.1 wrote them or `.nanoloupe` was lost.

Their own files say which command and input they came from, though not whether they have been edited. So they have no
digests here, and a rerun sets them aside instead of deleting them.
"""

import csv
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.storing.files import from_record
from engine.storing.receipts import UNREADABLE, OutputReceipt, RecordedInput, find_receipt


def without_digests(inputs: Iterable[RecordedInput], names: Iterable[str]) -> OutputReceipt:
    return OutputReceipt(tuple(inputs), dict.fromkeys(names, ""))


def unrecorded_result(folder: Path, command: str, names: Iterable[str]) -> OutputReceipt | None:
    """Those of `names` that the folder's settings.json shows to be `command`'s, and the inputs behind them."""
    key, inputs_of = _SIGNS[command]
    with suppress(*UNREADABLE, csv.Error):
        record = from_record((folder / "settings.json").read_bytes())
        if key in record and (inputs := inputs_of(folder, record)):
            if command == "cluster":  # its files vary, and it lists them
                names = ["settings.json", *(path.name for path in folder.iterdir() if path.name in record["files"])]
            return without_digests(inputs, names)
    return None


def _fields(folder: Path) -> list[str]:
    with (folder / "fields.csv").open(encoding="utf-8", newline="") as file:
        return [row["field"].removeprefix("'") for row in csv.DictReader(file)]


def _analysed(folder: Path, record: dict[str, Any]) -> list[RecordedInput]:
    found = [find_receipt(folder / "fields", "analyse", name) for name in _fields(folder)]
    return [each[1].inputs[0] for each in found if each] if all(found) else []


# For each command: the key that only its settings.json has, and how its inputs are found.
_SIGNS: dict[str, tuple[str, Callable[[Path, dict[str, Any]], list[RecordedInput]]]] = {
    "cluster": ("clustering", lambda folder, record: [RecordedInput(record["source"])]),
    "quality-map": ("survey", lambda folder, record: list(map(RecordedInput, record["files"]))),
    "evaluate": ("evaluate", lambda folder, record: list(map(RecordedInput, _fields(folder)))),
    "analyse": ("settings", _analysed),
}
