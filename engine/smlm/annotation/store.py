"""Tracings in the workspace. Every change reads the file afresh under a lock, so two tabs merge."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from engine.errors import InputError, naming, reading
from engine.smlm.annotation.edits import BACKGROUND, MEMBRANE, Clear, Edit
from engine.smlm.annotation.labels import apply_tracing, is_finished, label_mask, label_names
from engine.smlm.annotation.tracing import Tracing
from engine.smlm.field import Field
from engine.smlm.library import LibraryField, locked
from engine.storing.files import from_record, to_record, write_record, writing

# A forest learns from a few strokes, which are kept apart so that they never pass for a full tracing.
Sheet = Literal["tracing", "scribbles"]

_LABELS = "labels.json"
LONGEST_LABEL = 40


def read_tracing(entry: LibraryField, sheet: Sheet = "tracing") -> Tracing:
    """The field's tracing as it is saved now; an empty one if there is none."""
    if not (path := entry.folder / f"{sheet}.json").exists():
        return Tracing()
    with naming(entry.name), reading(path, "a tracing"):
        saved = _parse(path.read_bytes())
    return replace(saved, edits=list(saved.edits), undone=list(saved.undone), received=list(saved.received))


@functools.lru_cache(maxsize=64)
def _parse(content: bytes) -> Tracing:
    return Tracing.from_record(from_record(content))


@contextmanager
def changing_tracing(entry: LibraryField, sheet: Sheet = "tracing") -> Iterator[Tracing]:
    """Yield the saved tracing to be changed, and save it, whole or not at all."""
    with locked(entry.folder):
        tracing = read_tracing(entry, sheet)
        key = tracing.key
        yield tracing
        if tracing.key != key or tracing.done:
            tracing.traced_on = entry.version("prepared")
        with writing(entry.folder / f"{sheet}.json") as file:
            file.write(to_record(tracing.as_record()).encode())


def record_edits(entry: LibraryField, edits: Sequence[Edit]) -> Tracing:
    """Add edits to the saved tracing, each as a step that can be undone."""
    with changing_tracing(entry) as tracing:
        for edit in edits:
            tracing.add(edit)
    return tracing


def labelled_field(entry: LibraryField, field: Field | None = None) -> Field:
    """The prepared table, or `field` if that is at hand already, with the saved tracing applied to its `gt_label`."""
    prepared, tracing = entry.read("prepared") if field is None else field, read_tracing(entry)
    traced = apply_tracing(prepared, tracing, shared_labels(entry))
    if traced is prepared:
        return prepared
    own = [] if Clear() in tracing.edits else _partial_labels(prepared)
    whole = {name.casefold() for name in own if is_finished(prepared, name)}
    unfinished = [] if is_done(entry) else [name for name in label_names(traced) if name.casefold() not in whole]
    return replace(traced, unfinished=tuple(unfinished))


def is_done(entry: LibraryField) -> bool:
    """Whether the user has called the field finished. One that was prepared again since needs another look."""
    tracing = read_tracing(entry)
    return tracing.done and tracing.traced_on == entry.version("prepared")


def traced_labels(entry: LibraryField) -> dict[str, bool]:
    """The labels that some of the field's rows have, and whether each `is_finished`."""
    field = labelled_field(entry)
    return {name: is_finished(field, name) for name in _partial_labels(field)}


def _partial_labels(field: Field) -> list[str]:
    return [name for name in label_names(field) if 0 < label_mask(field, name).mean() < 1]


def shared_labels(entry: LibraryField) -> list[str]:
    """The label names of the field's library. Their order gives a name the same number in every field."""
    if not (path := _labels_path(entry)).exists():
        return [MEMBRANE]
    with reading(path, "a list of labels"):
        return list(map(str, from_record(path.read_bytes())["labels"]))


def add_label(entry: LibraryField, name: str) -> None:
    """Offer one more label in every field of the library."""
    name = " ".join(name.split())
    if not 0 < len(name) <= LONGEST_LABEL:
        raise InputError(f"A label's name has 1 to {LONGEST_LABEL} characters.")
    with locked(entry.folder.parent):
        names = shared_labels(entry)
        if name.casefold() in (known.casefold() for known in (BACKGROUND, *names)):
            raise InputError(f"There is a label called {name} already.")
        write_record({"labels": [*names, name]}, _labels_path(entry))


def _labels_path(entry: LibraryField) -> Path:
    return entry.folder.parent / _LABELS
