"""What a segmented field's history says: its corrections, its picks, and the cells that the field's edge cuts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.history import History
from engine.smlm.field import Field
from engine.smlm.segmentation.edits import CellEdit, Place
from engine.storing.records import from_plain

SEGMENT_STEP = "segmented"
_RELEASED_RECORD = "segment"  # where version 0.1.0 kept the step, among a table's settings
_RELEASED_OUTCOME = ("cells", "edge_cells", "picked_cells", "strays")


def edge_cells(field: Field) -> set[int] | None:
    """The cells that the field's edge cuts, or None if it was segmented elsewhere."""
    outcome = _outcome(field)
    return set(outcome["edge_cells"]) if "edge_cells" in outcome else None


def doubtful_cells(field: Field) -> set[int]:
    """The cells whose confidence fell short. They are analysed only if picked."""
    return set(_outcome(field).get("doubtful_cells", ()))


def footprint_cells(field: Field) -> set[int]:
    """The cells that show no rim, and so are analysed whole."""
    return set(_outcome(field).get("footprints", ()))


def picked_cells(field: Field) -> set[int] | None:
    """The cells that the user picked for analysis; None if they picked none, and empty if no pick lies in a cell."""
    outcome = _outcome(field)
    picked = set(outcome.get("picked_cells", ()))
    return picked if picked or outcome.get("missed_picks") else None


def stored_edits(field: Field) -> tuple[CellEdit, ...]:
    step = segment_step(field)
    try:
        return from_plain(step.settings.get("edits", []) if step else [], tuple[CellEdit, ...])
    except InputError as error:
        raise InputError(f"{field.source}: its stored cell edits are damaged.") from error


def segment_step(field: Field) -> History | None:
    """The step that made its `membrane` and `cell` columns, if that was taken here."""
    return with_released_step(field).history.last(SEGMENT_STEP)


def with_released_step(field: Field) -> Field:
    """The field, with a segmentation by version 0.1.0 moved from its settings into its history."""
    if not isinstance(record := field.settings.get(_RELEASED_RECORD), Mapping):
        return field
    asked = {name: value for name, value in record.items() if name not in _RELEASED_OUTCOME}
    found = {name: record[name] for name in _RELEASED_OUTCOME if name in record}
    edits = settled_picks(field, released_edits(record.get("edits", [])), record.get("picked_cells", ()))
    step = replace(field.history.then(SEGMENT_STEP, {**asked, "edits": edits}, **found), version="0.1.0", code="")
    others = {name: value for name, value in field.settings.items() if name != _RELEASED_RECORD}
    return replace(field, settings=others, recorded=field.history if field.history.last(SEGMENT_STEP) else step)


def released_edits(records: Any) -> list[CellEdit]:
    """Corrections as version 0.1.0 saved them."""
    edits = from_plain(records, list[CellEdit])
    return [replace(edit, action="toggle") if edit.action == "pick" else edit for edit in edits]


def settled_picks(segmented: Field, edits: Sequence[CellEdit], picked: Sequence[int]) -> list[CellEdit]:
    """The edits behind this table, with each toggle made a pick if its cell ended up `picked`, and else dropped."""

    def cell_at(place: Place) -> int:
        return int(segmented.table["cell"].iloc[int(np.hypot(*(segmented.xy - place).T).argmin())])

    if "cell" not in segmented.table or not len(segmented):
        return list(edits)
    kept = (edit for edit in edits if edit.action != "toggle" or cell_at(edit.at) in picked)
    return [replace(edit, action="pick") if edit.action == "toggle" else edit for edit in kept]


def _outcome(field: Field) -> Mapping[str, Any]:
    return step.outcome if (step := segment_step(field)) else {}
