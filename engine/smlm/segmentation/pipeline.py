"""From a field to its membrane and cell columns. The page keeps each stage, so that a slider redoes only the last."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from engine.errors import InputError, naming
from engine.running.progress import Progress, part, silent
from engine.smlm.field import Field
from engine.smlm.formats import write_field
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.cells import Cells, apply_edits, find_cells, outlines_from_membrane
from engine.smlm.segmentation.edits import CellEdit
from engine.smlm.segmentation.model import Model, Outlines, Prediction
from engine.smlm.segmentation.model_files import open_model, shipped_model
from engine.smlm.segmentation.regions import Regions, stored_edits

_MEMBRANE_OVERHANG_NM = 600.0


@dataclass(frozen=True)
class SegmentSettings:
    """`threshold` None takes the model's own. Cells are outlined by the shipped `network`, whichever model finds the
    membrane, or from that model's `membrane` alone."""

    threshold: float | None = None
    outlines: Literal["network", "membrane"] = "network"
    smallest_cell_um2: float = 4.0

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"the threshold must be between 0 and 1, got {self.threshold}.")
        if self.outlines not in ("network", "membrane"):
            raise InputError(f"outlines come from the network or the membrane, not from {self.outlines}.")
        if not self.smallest_cell_um2 >= 0:
            raise InputError(f"the smallest cell's area cannot be {self.smallest_cell_um2}.")

    def threshold_for(self, model: Model) -> float:
        return model.threshold if self.threshold is None else self.threshold


def segment(
    field: Field,
    model: Model | str | Path | None = None,
    settings: SegmentSettings | None = None,
    *,
    edits: Sequence[CellEdit] | None = None,
    progress: Progress = silent,
) -> Field:
    """Add `membrane_probability`, `membrane` and `cell` (0 outside every cell) to a field.

    Parameters
    ----------
    model : Model, model file, "shipped" or "otsu"
        The shipped U-Net by default.
    edits : sequence of CellEdit
        Corrections to the cells; by default those that the field already carries.
    """
    model, settings = open_model(model), settings or SegmentSettings()
    with naming(field.source):
        if not len(field):
            raise InputError("there are no localisations to segment.")
        maps = model.predict(field, part(progress, 0, 0.7))
        progress(0.7, "Finding cells")
        cells = find_cells(outlines_for(field, maps, model, settings), settings.smallest_cell_um2)
        edits = stored_edits(field) if edits is None else edits
        return label_field(field, maps, apply_edits(cells, edits), model, settings, edits)


def outlines_for(field: Field, maps: Prediction, model: Model, settings: SegmentSettings) -> Outlines:
    if maps.outlines and maps.outlines.cells is not None:
        return maps.outlines
    if settings.outlines == "membrane":
        return outlines_from_membrane(field, maps.at(field) >= settings.threshold_for(model))
    outlines = maps.outlines or shipped_model().predict(field).outlines
    assert outlines is not None
    return outlines


def resample(image: np.ndarray, source: Raster, target: Raster) -> np.ndarray:
    """The image on another raster, by its nearest pixels."""
    centres = source.to_pixels(target.to_nm(np.arange(max(target.shape))[:, None] + np.full(2, 0.5)))
    rows = centres[: target.shape[0], 1].astype(int).clip(0, source.shape[0] - 1)
    columns = centres[: target.shape[1], 0].astype(int).clip(0, source.shape[1] - 1)
    return image.take(rows, axis=0).take(columns, axis=1)


def regions_of(maps: Prediction, cells: Cells, threshold: float) -> Regions:
    """Membrane that overhangs a cell's outline goes with the nearest cell."""
    membrane = maps.probability >= threshold
    image = resample(cells.image, cells.raster, maps.raster)
    if cells.seeds:
        outside = (cells.image == 0).view(np.uint8)
        distance, nearest = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
        near = cells.image[cells.image > 0][nearest - 1] * (distance * cells.raster.pixel_nm <= _MEMBRANE_OVERHANG_NM)
        image = np.where(membrane, resample(near, cells.raster, maps.raster), image)
    return Regions(maps.raster, image, membrane)


def label_field(
    field: Field, maps: Prediction, cells: Cells, model: Model, settings: SegmentSettings, edits: Sequence[CellEdit]
) -> Field:
    """Carry the images back to the rows, and record how they were made."""
    threshold = settings.threshold_for(model)
    regions, pixel = regions_of(maps, cells, threshold), maps.raster.pixel_of(field.xy)
    record = {
        **asdict(settings),
        "threshold": threshold,
        "model": model.name,
        "method": model.method,
        "pixel_nm": model.pixel_nm,
        "label": model.label,
        "edits": [asdict(edit) for edit in edits],
        "cells": len(cells.seeds),
        "edge_cells": sorted(cells.cut_by_edge),
        "picked_cells": sorted(cells.picked),
    }
    images = {"membrane_probability": maps.probability, "membrane": regions.membrane, "cell": regions.cells}
    columns = {name: image.take(pixel) * (pixel >= 0) for name, image in images.items()}
    record["strays"] = int(np.count_nonzero(pixel < 0))
    return _making_room(field, columns).with_columns(**columns).with_step("segment", record)


def _making_room(field: Field, names: Iterable[str]) -> Field:
    """Rename the user's own columns of these names. Those of an earlier segmentation are to be replaced."""
    table = field.table
    for name in () if "segment" in field.settings else names:
        free = name
        while free in table:
            free += " (as in the file)"
        table = table if free == name else table.rename(columns={name: free})
    return replace(field, table=table)


def summarise(segmented: Field) -> dict[str, Any]:
    record = segmented.settings["segment"]
    strays = f"Rows far from all the others were left as background: {record['strays']}."
    return {
        "rows": len(segmented),
        "label": record["label"],
        "notes": [*segmented.notes, strays] if record["strays"] else segmented.notes,
        "membrane_share": float(segmented.table["membrane"].mean()),
        "cells": record["cells"],
        "edge_cells": len(record["edge_cells"]),
    }


def segment_file(
    source: Path,
    output: Path,
    *,
    read: Callable[[Path], Field],
    model: Model,
    settings: SegmentSettings,
    progress: Progress = silent,
) -> dict[str, Any]:
    """The task of a batch."""
    segmented = segment(read(source), model, settings, progress=progress)
    write_field(segmented, output)
    return summarise(segmented)
