"""A field's tracing and scribbles, the labels that all fields share, and the table with its labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.errors import InputError, reading
from engine.smlm.annotation.edits import BACKGROUND, MEMBRANE, Edit
from engine.smlm.annotation.labels import apply_tracing
from engine.smlm.annotation.tracing import Tracing
from engine.smlm.field import Field
from engine.storing.files import from_record, write_record
from engine.storing.fingerprint import fingerprint
from engine.workspace.datasets import Dataset, Need
from engine.workspace.decisions import Decision, locked
from engine.workspace.smlm.fields import PREPARED, placing, prepared_field

TRACING = Decision("tracing", Tracing, handwork="tracing")
# A forest learns from a few strokes, which are kept apart so that they never pass for a full tracing.
SCRIBBLES = Decision("scribbles", Tracing, handwork="painted strokes")

LONGEST_LABEL = 40


@contextmanager
def changing_tracing(dataset: Dataset, sheet: Decision[Tracing] = TRACING) -> Iterator[Tracing]:
    """Yield the saved tracing to be changed, and save it, whole or not at all."""
    with dataset.changing():
        tracing = dataset.decision(sheet)
        if tracing.is_blank and tracing.traced_on != table_version(dataset):
            tracing.done, tracing.traced_on = False, table_version(dataset)
        yield tracing
        dataset.decide(sheet, lambda _: tracing)


def record_edits(dataset: Dataset, edits: Sequence[Edit]) -> Tracing:
    """Add edits to the saved tracing, each as a step that can be undone."""
    with changing_tracing(dataset) as tracing:
        for edit in edits:
            tracing.add(edit)
    return tracing


def mark_done(dataset: Dataset, *, done: bool = True) -> None:
    """Call the tracing finished on the table that `dataset` has, or take that back."""
    with changing_tracing(dataset) as tracing:
        if done != is_done(dataset):
            tracing.traced_on = table_version(dataset)
            tracing.mark(done=done)


def has_moved(dataset: Dataset) -> bool:
    """Whether the field was read or prepared again after it was traced, and nobody has checked the strokes since."""
    tracing = dataset.decision(TRACING)
    return not tracing.is_blank and tracing.traced_on != table_version(dataset)


def confirm_strokes(dataset: Dataset) -> None:
    """Say that the strokes still fit the table that `dataset` has. A field that was done is done again."""
    with changing_tracing(dataset) as tracing:
        tracing.traced_on = table_version(dataset)
        tracing.mark(done=tracing.done)


def is_done(dataset: Dataset) -> bool:
    """Whether the user has called the field finished. One that was read or prepared again since needs another look."""
    return _is_done(dataset, dataset.decision(TRACING))


def _is_done(dataset: Dataset, tracing: Tracing) -> bool:
    return tracing.done and tracing.traced_on == table_version(dataset)


def table_version(dataset: Dataset) -> str:
    """It changes with whatever moves the field's rows under a tracing: how it is read, and how it is prepared."""
    preparation = dataset.record.results.get(PREPARED.id)
    return version_for(placing(dataset), preparation and preparation.settings)


def version_for(placing: str, preparation: Any) -> str:
    """The `table_version` of a field with this `placing` that is prepared with these plain settings, or not at all."""
    return fingerprint(placing, preparation)[:16]


def labelled_field(dataset: Dataset, field: Field | None = None) -> Field:
    """The prepared table, or `field` if that is at hand already, with the saved tracing applied to its `gt_label`."""
    prepared, tracing = prepared_field(dataset) if field is None else field, dataset.decision(TRACING)
    return apply_tracing(prepared, replace(tracing, done=_is_done(dataset, tracing)), shared_labels(dataset))


def labelled_needs(dataset: Dataset) -> tuple[Need, ...]:
    """What a result made from `labelled_field` depends on."""
    return dataset.needs(PREPARED, TRACING)


def shared_labels(dataset: Dataset) -> list[str]:
    """The label names of all fields. Their order gives a name the same number in every field."""
    if not (path := _labels_path(dataset)).exists():
        return [MEMBRANE]
    with reading(path, "a list of labels"):
        return list(map(str, from_record(path.read_bytes())["labels"]))


def add_label(dataset: Dataset, name: str) -> None:
    """Offer one more label in every field."""
    name = " ".join(name.split())
    if not 0 < len(name) <= LONGEST_LABEL:
        raise InputError(f"A label's name has 1 to {LONGEST_LABEL} characters.")
    with locked(dataset.folder.parent):
        names = shared_labels(dataset)
        if name.casefold() in (known.casefold() for known in (BACKGROUND, *names)):
            raise InputError(f"There is a label called {name} already.")
        write_record({"labels": [*names, name]}, _labels_path(dataset))


def _labels_path(dataset: Dataset) -> Path:
    return dataset.folder.parent / "labels.json"
