"""Opening a field's folder that version 0.1.0 wrote. Its tables stay as they are; only records are written.

The decisions are converted first, each whole or not at all, and `dataset.json` comes last. So after a crash it is
simply done again.
"""

import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from engine.errors import InputError, reading
from engine.history import History, Origin
from engine.smlm.annotation.tracing import Tracing
from engine.smlm.field import Field, identity
from engine.smlm.preparation.settings import PREPARED as PREPARED_STEP
from engine.smlm.preparation.settings import PrepareSettings
from engine.storing.files import from_record
from engine.storing.records import as_plain, from_plain
from engine.workspace.datasets import READING, RECORD, Dataset, DatasetRecord, Need, Result, SourceFile, open_dataset
from engine.workspace.decisions import locked
from engine.workspace.library import name_and_id
from engine.workspace.smlm.fields import (
    ORIGINAL,
    PREPARED,
    example_records,
    field_facts,
    original_field,
    placing,
    placing_of,
    read_table,
)
from engine.workspace.smlm.preparations import PREPARATION, PreparationChoice
from engine.workspace.smlm.segmentation_migration import migrate_segmentation
from engine.workspace.smlm.tracings import SCRIBBLES, TRACING, version_for

_VERSION = "0.1.0"
_FIELD, _PREPARATION = "field.json", "prepare.json"
_REPLACED = (_FIELD, _PREPARATION, "segmented.json", "corrections.json", "condition.json")
_EXAMPLE_VERSIONS = {"original": f"simulated-{_VERSION}"}


def migrate(folder: Path) -> None:
    """Convert whatever is in `folder`: a field, work on a simulated one, or the tracing that a removed one left."""
    example = example_records().get(folder.name)
    if not (_released_sheets(folder) or any((folder / name).exists() for name in (_REPLACED if example else [_FIELD]))):
        return
    with locked(folder):
        if (folder / RECORD).exists():
            return
        if example is None and not (folder / _FIELD).exists():
            _convert_left_tracing(folder)
            return
        if example:
            released = _record(folder / _FIELD) or {"versions": _EXAMPLE_VERSIONS}
            dataset = Dataset(folder, replace(example, history=original_field(Dataset(folder, example)).history))
        else:
            try:
                with reading(folder / _FIELD, "a field's record"):
                    dataset = _field(folder, released := _record(folder / _FIELD))
            except InputError:
                _convert_left_tracing(folder)  # for when its file is added again
                raise
        dataset = _with_preparation(dataset, released)
        versions, preparation = released["versions"], dataset.record.results.get(PREPARED.id)
        traced_on = {versions["original"]: version_for(placing(dataset), None)}
        if preparation and "prepared" in versions:
            traced_on[versions["prepared"]] = version_for(placing(dataset), preparation.settings)
        _convert_sheets(folder, traced_on)
        dataset.rewritten(results={**dataset.record.results, **migrate_segmentation(dataset, released)})
        for name in _REPLACED:
            with suppress(OSError):
                (folder / name).unlink()


def _field(folder: Path, released: Mapping[str, Any]) -> Dataset:
    version, notes = released["versions"]["original"], released["notes"]
    options = {name: value for name, value in released["options"].items() if value}
    files, table = _source_files(folder.parents[1], released["source"]), _table(folder, "original", version)
    source = folder.parents[1] / files[0].path
    origin = Origin(PureWindowsPath(released["source"]).name, version, aliases=(identity(table),) if table else ())
    with suppress(InputError, OSError):  # so that it stays the same recording if it is read again with another unit
        if name_and_id([source])[1] == folder.name:
            origin = replace(origin, id=Origin.of_files([source]).id)
    history = _released(History.start(origin, options, notes=notes).with_outcome(rows=released["rows"]))
    if table:  # the file that was added may itself have been simulated or prepared here
        first, *later = table.history.main_line
        history = first if first.simulated else history.with_outcome(format=first.outcome["format"])
        for step in later:
            history = replace(step, inputs=(history,))
    facts = field_facts(len(table), table.bounds, notes) if table else {"summary": "", "notes": notes}
    record = DatasetRecord(_name(folder, released), history, files, options, as_plain(facts), added=released["added"])
    dataset = Dataset(folder, record)
    copy = Result(ORIGINAL.id, ORIGINAL.title, f"original-{version}.parquet", version, history, None, dataset.needs())
    return Dataset(folder, replace(record, results={ORIGINAL.id: copy}))


def _source_files(root: Path, source: str) -> tuple[SourceFile, ...]:
    """An upload is found within the workspace, even if that has been moved since, and with its YAML file."""
    parts = PureWindowsPath(source).parts  # which takes either kind of slash
    for start in (index for index in range(len(parts)) if parts[index] == "uploads"):
        if (root / (upload := Path(*parts[start:]))).is_file():
            sidecars = [upload.with_suffix(".yaml")] * (upload.suffix.lower() in (".hdf5", ".h5"))
            return tuple(SourceFile(path.as_posix()) for path in (upload, *sidecars) if (root / path).is_file())
    return (SourceFile(source),)


def _name(folder: Path, released: Mapping[str, Any]) -> str:
    """Fields of one name were numbered in the order in which they were added. That holds whichever opens first."""
    name, taken, earlier = released["name"], set(), 0
    for other in folder.parent.glob("[!.]*/"):
        record: Mapping[str, Any] = {}
        with suppress(InputError):
            record = _record(other / _FIELD)  # before its successor is looked for, which may be written meanwhile
        with suppress(InputError):
            if converted := open_dataset(other):
                taken.add(converted.name.casefold())
            elif str(record.get("name")).casefold() == name.casefold():
                earlier += (record.get("added", 0), other.name) < (released["added"], folder.name)
    choices = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    return str(next(itertools.islice((choice for choice in choices if choice.casefold() not in taken), earlier, None)))


def _with_preparation(dataset: Dataset, released: Mapping[str, Any]) -> Dataset:
    version = released["versions"].get("prepared", "")
    if not version and "prepared" not in released.get("outdated", ()):
        return dataset
    table, reading_ = _table(dataset.folder, "prepared", version), dataset.record.history
    settings, needs = _saved_preparation(dataset.folder)[1], dataset.needs()
    if table is None:
        needs = (Need(dataset.place, READING, _VERSION),)
        settings = settings if version else replace(settings, crop_nm=None)  # it was drawn under another unit
        history = _released(reading_.then(PREPARED_STEP, settings))
    else:
        reading_ = _with_alias(reading_, identity(table))  # by which models that learnt from it know the field
        step = table.history.last(PREPARED_STEP) or _released(reading_.then(PREPARED_STEP, settings, rows=len(table)))
        settings, history = from_plain(step.settings, PrepareSettings), replace(step, inputs=(reading_,))
    PREPARATION.write(dataset.folder, PreparationChoice(settings, placing(dataset)))
    file = f"prepared-{version}.parquet"
    results = {id_: replace(result, history=reading_) for id_, result in dataset.record.results.items()}
    results[PREPARED.id] = Result(PREPARED.id, PREPARED.title, file, version, history, as_plain(settings), needs)
    return Dataset(dataset.folder, replace(dataset.record, history=reading_, results=results))


def _with_alias(history: History, alias: str) -> History:
    if history.origin is None:
        return replace(history, inputs=(_with_alias(history.inputs[0], alias),))
    return replace(history, origin=replace(history.origin, aliases=(*history.origin.aliases, alias)))


def _saved_preparation(folder: Path) -> tuple[str, PrepareSettings]:
    """The version of the last table that was prepared, and its settings."""
    with suppress(InputError, KeyError):
        record = _record(folder / _PREPARATION)
        return record["table"], from_plain(record["settings"], PrepareSettings)
    return "", PrepareSettings()


def _convert_left_tracing(folder: Path) -> None:
    """How the field was read went with its record. If it needs answers when it is added again, it is not done."""
    as_stated = placing_of(History.start(Origin("", "")))
    if (folder / _PREPARATION).exists():
        version, settings = _saved_preparation(folder)
        _convert_sheets(folder, {version: version_for(as_stated, as_plain(settings))})
    else:
        versions = (sheet["traced_on"] for sheet in _released_sheets(folder).values())
        _convert_sheets(folder, dict.fromkeys(versions, version_for(as_stated, None)))


def _released_sheets(folder: Path) -> dict[str, dict[str, Any]]:
    """A damaged one is left as it is, and is named when it is wanted."""
    sheets = {}
    for sheet in (TRACING, SCRIBBLES):
        with suppress(InputError):
            if "traced_on" in (record := _record(sheet.path(folder))):
                sheets[sheet.name] = record
    return sheets


def _convert_sheets(folder: Path, traced_on: Mapping[str, str]) -> None:
    numbers = itertools.count()
    for name, record in _released_sheets(folder).items():
        sheet = replace(TRACING, name=name)
        with reading(sheet.path(folder), "a tracing"):
            tracing = Tracing.from_record(record)
        for edits in (tracing.edits, tracing.undone):
            edits[:] = [replace(edit, id=f"earlier{next(numbers)}") for edit in edits]
        tracing.traced_on, tracing.key = traced_on.get(tracing.traced_on, _VERSION), tracing.key or _VERSION
        sheet.write(folder, tracing)


def _table(folder: Path, step: str, version: str) -> Field | None:
    with suppress(InputError):
        return read_table(folder / f"{step}-{version}.parquet")
    return None


def _released(history: History) -> History:
    return replace(history, version=_VERSION, code="")


def _record(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with reading(path, "a field's record"):
        return from_record(path.read_bytes())
