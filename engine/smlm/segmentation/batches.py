"""Segmenting one file of a batch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from engine.errors import naming
from engine.running.progress import Progress, silent
from engine.smlm.field import Field
from engine.smlm.formats import write_field
from engine.smlm.segmentation.edits import CellEdit
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.pipeline import Segmenter
from engine.smlm.segmentation.recorded import stored_edits
from engine.smlm.segmentation.settings import SegmentSettings


def segment_file(
    source: Path,
    output: Path,
    *exports: Path,
    read: Callable[[Path], Field],
    model: Model,
    settings: SegmentSettings,
    regions: CellEdit | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """`regions` are imported ones. `exports`, if there are any, are the paths for the ROIs and the label image."""
    segmenter = Segmenter(field := read(source), model, progress)
    if regions:
        with naming(field.source):
            segmenter.require_rows_in(regions)
    edits = (regions,) if regions else stored_edits(field)
    write_field(segmented := segmenter.table(settings, edits), output)
    step = segmented.history
    if exports:
        from engine.smlm.segmentation.exchange import export_raster, write_labels, write_rois

        found = segmenter.regions(settings, segmenter.cells(settings, edits))
        for write, target in zip((write_rois, write_labels), exports, strict=True):
            write(found, export_raster(found, field.extent), step, target)
    return {**step.outcome, "label": model.label, "notes": [*segmented.notes, *step.notes]}
