"""What the tracing says, and which fields a model has seen."""

from collections.abc import Iterable, Sequence

import numpy as np

from engine.errors import InputError
from engine.smlm.annotation.labels import is_finished, label_mask, label_names
from engine.smlm.field import Field, identity


def digests_of(field: Field) -> frozenset[str]:
    """Two fields are one recording if these overlap, however each was prepared, named, stored or read."""
    return field.history.origins[0].digests | {identity(field)}


def by_origin(fields: Iterable[Field]) -> dict[str, str]:
    """The fields' names, as a model's `trained_on` holds them."""
    return {digest: field.source for field in fields for digest in sorted(digests_of(field))}


def traced_fields(fields: Sequence[Field], label: str) -> list[Field]:
    """The fields in which some localisations have this label and some do not. It is an error if there are none.

    Unfinished tracings count only if they are all that was given, and then `tracing_notes` says so.
    """
    traced = [field for field in fields if "gt_label" in field.table and 0 < label_mask(field, label).mean() < 1]
    if traced:
        return [field for field in traced if is_finished(field, label)] or traced
    start = f"{fields[0].source}: " if len(fields) == 1 else ""
    if any("gt_label" in field.table and label_mask(field, label).any() for field in fields):
        raise InputError(f"{start}every localisation is labelled {label}; some must be left as background.")
    others = {name for field in fields for name in label_names(field) if label_mask(field, name).any()}
    advice = f"choose one of {', '.join(sorted(others))}" if others else "trace it on the Annotate page first"
    raise InputError(f"{start}no localisation has the label {label} in the column gt_label; {advice}.")


def tracing_notes(given: Sequence[Field], traced: Sequence[Field], label: str) -> list[str]:
    """Which of the `given` fields are not among `traced_fields`, and which of those are unfinished."""
    notes = [
        f"{field.source} is left out: {label} is not traced throughout it." for field in given if field not in traced
    ]
    unfinished = (field.source for field in traced if not is_finished(field, label))
    return notes + [
        f"{name} is not marked Done; what is not traced in it counted as background." for name in unfinished
    ]


def truths(fields: Sequence[Field], label: str) -> np.ndarray:
    """Whether each of the fields' localisations has the label, end to end."""
    return np.concatenate([label_mask(field, label) for field in fields])
