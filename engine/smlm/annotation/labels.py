"""From edits to `gt_label`, for localisations and for pixels. 0 is background, and other numbers have names."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from engine.errors import InputError
from engine.smlm.annotation.coverage import topmost
from engine.smlm.annotation.edits import BACKGROUND, MEMBRANE, Brush, Clear, Edit, Mask, Polygon, Seed
from engine.smlm.annotation.tracing import Tracing
from engine.smlm.field import Field
from engine.smlm.rendering import Raster

TRACED = "traced"  # the step's name in a history


def label_values(field: Field, more: Sequence[str] = ()) -> dict[str, int]:
    """Each label's number in `gt_label`: the file's own, then `more`, which take 1, 2, 3... where those are free."""
    named = field.label_map or {1: MEMBRANE}
    present = pd.unique(file_labels(field)).tolist() if "gt_label" in field.table else []
    values = {BACKGROUND: 0}
    for number in sorted({*named, *present} - {0}):
        name = named.get(number, f"label {number}")
        values[name if _number_of(name, values) is None else f"{name} {number}"] = number
    for wish, name in enumerate(more, 1):
        if _number_of(name, values) is None:
            values[name] = next(number for number in itertools.count(wish) if number not in values.values())
    return values


def label_names(field: Field) -> list[str]:
    """The names of a field's labels, without the background; none if it has no `gt_label`."""
    return list(label_values(field))[1:] if "gt_label" in field.table else []


def label_mask(field: Field, name: str = MEMBRANE) -> np.ndarray:
    """Which rows have this label, in any letter case."""
    if "gt_label" not in field.table:
        raise InputError(f"{field.source}: it has no gt_label column; trace it first.")
    number = _number_of(name, label_values(field))
    return np.zeros(len(field), bool) if number is None else file_labels(field) == number


def is_finished(field: Field, name: str) -> bool:
    """Whether a model may take the rows without this label for background: the field was marked done here, or the
    label was traced elsewhere."""
    return name.casefold() not in (other.casefold() for other in field.unfinished)


def partial_labels(field: Field) -> list[str]:
    """The labels that some of its rows have and some do not."""
    return [name for name in label_names(field) if 0 < label_mask(field, name).mean() < 1]


def paint(labels: np.ndarray, xy: np.ndarray, edits: Sequence[Edit], values: Mapping[str, int]) -> np.ndarray:
    """The labels of the positions after the edits, starting from `labels`. `values` numbers the edits' names."""
    labels = labels.copy()
    marks = (edit for edit in edits if not isinstance(edit, Seed))
    for are_shapes, run in itertools.groupby(marks, lambda edit: isinstance(edit, Brush | Polygon)):
        if are_shapes:
            shapes = cast(list[Brush | Polygon], list(run))
            on_top = topmost(shapes, xy)
            covered = np.flatnonzero(on_top >= 0)
            labels[covered] = np.array([_number_of(shape.label, values) for shape in shapes])[on_top[covered]]
            continue
        for edit in run:
            if isinstance(edit, Clear):
                labels[:] = 0
            elif isinstance(edit, Mask):
                number = _number_of(edit.label, values)
                labels[labels == number] = 0
                labels[edit.raster.values_at(edit.image, xy)] = number
    return labels


def apply_tracing(field: Field, tracing: Tracing, labels: Sequence[str] = ()) -> Field:
    """The field with its `gt_label` edited. `labels` fixes the numbers of names that the file does not have.

    If nothing is labelled and the tracing is not done, the field is returned as it is. Until it is done, every label
    is `unfinished` but those that came finished with the file and have no prediction laid over them.
    """
    if not (tracing.labels or tracing.done or Clear() in tracing.edits):
        return field
    values = label_values(field, [*labels, *tracing.labels])
    painted = paint(file_labels(field), field.xy, tracing.edits, values)
    edits = tracing.counts()
    own = [] if tracing.done or Clear() in tracing.edits or edits["masks"] else partial_labels(field)
    finished = {BACKGROUND, *(name.casefold() for name in own if is_finished(field, name))}
    unfinished = () if tracing.done else tuple(name for name in values if name.casefold() not in finished)
    counts = {name: int(np.count_nonzero(painted == number)) for name, number in values.items() if number}
    history = field.history.then(
        TRACED,
        {"tracing": tracing.key, "done": tracing.done},
        rows=len(field),
        labelled={name: count for name, count in counts.items() if count},
        unfinished=unfinished,
        strokes=edits["strokes"],
        masks=edits["masks"],
    )
    label_map = {number: name for name, number in values.items()}
    return replace(field.with_columns(gt_label=painted), label_map=label_map, unfinished=unfinished, recorded=history)


def label_image(field: Field, tracing: Tracing, raster: Raster, labels: Sequence[str] = ()) -> np.ndarray:
    """The labels as an image. A pixel takes the label at its centre or, where no edit lies, its rows' highest."""
    values = label_values(field, [*labels, *tracing.labels])
    return paint(file_label_image(field, raster).ravel(), raster.centres(), tracing.edits, values).reshape(raster.shape)


def file_label_image(field: Field, raster: Raster) -> np.ndarray:
    """The highest `gt_label` among each pixel's rows, or 0."""
    image = np.zeros(np.prod(raster.shape) + 1, np.int64)  # the last element takes the rows outside
    if "gt_label" in field.table:
        np.maximum.at(image, raster.pixel_of(field.xy), file_labels(field))
    return image[:-1].reshape(raster.shape)


def file_labels(field: Field) -> np.ndarray:
    """The column `gt_label`, with 0 for a blank, or zeros if there is none."""
    if "gt_label" not in field.table:
        return np.zeros(len(field), np.int64)
    return field.table["gt_label"].to_numpy(np.int64, na_value=0)


def _number_of(name: str, values: Mapping[str, int]) -> int | None:
    return next((number for known, number in values.items() if known.casefold() == name.casefold()), None)
