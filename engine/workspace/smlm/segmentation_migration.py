"""What version 0.1.0 kept in a field's folder about its cells: the segmented table, corrections and condition."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.errors import InputError, reading
from engine.smlm.field import Field
from engine.smlm.segmentation.edits import CellEdit
from engine.smlm.segmentation.recorded import SEGMENT_STEP, released_edits, settled_picks, with_released_step
from engine.storing.files import from_record
from engine.storing.records import as_plain, from_plain
from engine.workspace.datasets import Dataset, Result
from engine.workspace.smlm.fields import PREPARED, read_table
from engine.workspace.smlm.segmentations import (
    CONDITION,
    CORRECTIONS,
    FORMER_IDENTITIES,
    SEGMENT_CHOICE,
    SEGMENTED,
    Condition,
    Corrections,
    FormerIdentities,
    SegmentChoice,
    bounds_of,
    segmented_needs,
)
from engine.workspace.smlm.tracings import TRACING


def migrate_segmentation(dataset: Dataset, released: Mapping[str, Any]) -> dict[str, Result]:
    """Write the decisions, and return the results to add to the record before that is first written.

    `dataset` has its preparation and tracing already; `released` is its `field.json`. The old files stay.
    """
    folder, versions = dataset.folder, released.get("versions", {})
    if record := _record(folder / "condition.json"):
        CONDITION.write(folder, Condition(str(record.get("condition", ""))))
    FORMER_IDENTITIES.write(folder, FormerIdentities(dataset.record.history.origins[0].aliases))

    file, table = f"segmented-{versions.get('segmented')}.parquet", None
    with suppress(InputError):  # without its table, it is out of date and can be made again
        table = read_table(folder / file) if "segmented" in versions else None
    holds_corrections = _migrate_corrections(dataset, table)
    if "segmented" not in (*versions, *released.get("outdated", ())):
        return {}

    choice = _choice(folder, table, versions.get("segmented"))
    SEGMENT_CHOICE.write(folder, choice)
    prepared = dataset.record.results.get(PREPARED.id)
    before = prepared.history if prepared else dataset.record.history
    step = with_released_step(table).history if table else before.then(SEGMENT_STEP, choice)
    history = replace(step, inputs=(before,), version="0.1.0", code="")
    stale = "" if table and holds_corrections else CORRECTIONS.path(Path()).name if table else PREPARED.id
    needs = tuple(replace(need, version="0.1.0") if need.part == stale else need for need in segmented_needs(dataset))
    version = versions.get("segmented", "")
    return {SEGMENTED.id: Result(SEGMENTED.id, SEGMENTED.title, file, version, history, as_plain(choice), needs)}


def _migrate_corrections(dataset: Dataset, table: Field | None) -> bool:
    """Return whether the table holds them all, which a large one did not until it was saved again."""
    if not (record := _record(dataset.folder / "corrections.json")):
        return True
    edits, undone = (released_edits(record.get(name, [])) for name in ("edits", "undone"))
    step = table.settings.get("segment", {}) if table else {}
    seeded = _seed_edits(dataset)
    applied = [edit for edit in released_edits(step.get("edits", [])) if edit not in seeded]
    holds_all = applied == edits
    if table and edits[: len(applied)] == applied:
        edits = [*settled_picks(table, applied, step.get("picked_cells", ())), *edits[len(applied) :]]
    CORRECTIONS.write(dataset.folder, Corrections(tuple(edits), tuple(undone), bounds_of(dataset)))
    return holds_all


def _seed_edits(dataset: Dataset) -> set[CellEdit]:
    """All that the tracing's seeds may have put before the corrections."""
    tracing = dataset.decision(TRACING)
    seeds = [(x, y) for kind in ("cell", "background") for x, y in tracing.seeds(kind).tolist()]
    return {CellEdit("add", seed) for seed in seeds} | {CellEdit("erase", seed) for seed in seeds}


def _choice(folder: Path, table: Field | None, version: str | None) -> SegmentChoice:
    """The receipt says what was asked. A table whose receipt is lost says what was used."""
    with suppress(InputError, KeyError):
        receipt = _record(folder / "segmented.json")
        if table is None or receipt["version"] == version:
            return from_plain({**receipt["settings"], "model": receipt["model"]}, SegmentChoice)
    return from_plain(table.settings.get("segment", {}) if table else {}, SegmentChoice)


def _record(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with reading(path, "saved decisions"):
        return from_record(path.read_bytes())
