"""From a field to its membrane and cell columns: predict, outline, find the cells, correct them, label the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from engine.errors import InputError, naming
from engine.running.progress import Progress, part, silent
from engine.smlm.field import Field
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.cells import Cells, apply_edits, find_cells, outlines_from_membrane
from engine.smlm.segmentation.edits import CellEdit, Shape
from engine.smlm.segmentation.model import Model, Outlines, Prediction
from engine.smlm.segmentation.model_files import open_model, shipped_model
from engine.smlm.segmentation.mosaic import resample
from engine.smlm.segmentation.recorded import SEGMENT_STEP, segment_step, stored_edits, with_released_step
from engine.smlm.segmentation.settings import SegmentSettings
from engine.smlm.segmentation.shapes import enclosed, paint
from engine.smlm.segmentation.verdicts import verdicts

_MEMBRANE_OVERHANG_NM = 600.0  # for cells of the paper's size


@dataclass(frozen=True, eq=False)
class Regions:
    """The images that the `cell` and `membrane` columns are read from, and the shapes that were drawn over them."""

    raster: Raster
    cells: np.ndarray
    membrane: np.ndarray
    drawn: Sequence[tuple[int, Shape]] = ()

    def cells_at(self, xy: np.ndarray) -> np.ndarray:
        numbers = self.raster.values_at(self.cells, xy)
        if self.drawn:
            heights = xy[order := np.argsort(xy[:, 1]), 1]
            for number, shape in self.drawn:
                y = np.vstack(shape)[:, 1]
                rows = order[np.searchsorted(heights, y.min()) : np.searchsorted(heights, y.max(), "right")]
                numbers[rows[enclosed(shape, xy[rows])]] = number
        return numbers

    def on(self, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
        """The images of the cells and of the membrane on a plain raster."""
        cells, membrane = (resample(image, self.raster, raster, extend=False) for image in (self.cells, self.membrane))
        for number, shape in self.drawn:
            paint(cells, raster, shape, number)
        return cells, membrane


def segment(
    field: Field,
    model: Model | str | Path | None = None,
    settings: SegmentSettings | None = None,
    *,
    edits: Sequence[CellEdit] | None = None,
    progress: Progress = silent,
) -> Field:
    """Add `membrane_probability`, `membrane`, `cell` (0 outside every cell) and `cell_confidence` to a field.

    Parameters
    ----------
    model : Model, model file, "shipped" or "otsu"
        The shipped U-Net by default.
    edits : sequence of CellEdit
        Corrections to the cells; by default those that the field already carries.
    """
    segmenter = Segmenter(field, open_model(model), part(progress, 0, 0.7))
    progress(0.7, "Finding cells")
    return segmenter.table(settings or SegmentSettings(), stored_edits(field) if edits is None else edits)


class Segmenter:
    """One model's prediction for one field. It keeps the latest cells, so a slider or a click redoes only its part."""

    def __init__(self, field: Field, model: Model, progress: Progress = silent) -> None:
        self.field, self.model = field, model
        with naming(field.source):
            if not len(field):
                raise InputError("there are no localisations to segment.")
            self.prediction = model.predict(field, progress)
        self._found: tuple[object, Cells] | None = None

    def cells(self, settings: SegmentSettings, edits: Sequence[CellEdit] = ()) -> Cells:
        key = settings.outlines == "membrane" and (settings.threshold_for(self.model),), settings.smallest_cell_um2
        if (found := self._found) is None or found[0] != key:
            with naming(self.field.source):
                found = self._found = key, find_cells(self._outlines(settings), settings.smallest_cell_um2)
        return apply_edits(found[1], edits)

    def membrane(self, settings: SegmentSettings) -> np.ndarray:
        """The pixels of the prediction that reach the threshold."""
        return self.prediction.probability >= settings.threshold_for(self.model)

    def regions(self, settings: SegmentSettings, cells: Cells) -> Regions:
        """Membrane that overhangs a cell's outline goes with the nearest cell."""
        raster, membrane = self.prediction.raster, self.membrane(settings)
        image = _onto(cells.image, cells, self.prediction)
        if cells.seeds:
            outside = (cells.image == 0).view(np.uint8)
            distance, nearest = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
            overhangs = distance * cells.raster.pixel_nm <= _MEMBRANE_OVERHANG_NM * cells.zoom
            near = cells.image[cells.image > 0][nearest - 1] * overhangs
            image = np.where(membrane, _onto(near, cells, self.prediction), image)
        return Regions(raster, image, membrane, cells.drawn)

    def table(self, settings: SegmentSettings, edits: Sequence[CellEdit], field: Field | None = None) -> Field:
        """Carry the images back to the rows of the field, or of `field`, which is the same one with other columns."""
        field, model = with_released_step(self.field if field is None else field), self.model
        cells = self.cells(settings, edits)
        regions, xy = self.regions(settings, cells), field.xy
        probability, membrane = (
            regions.raster.values_at(each, xy) for each in (self.prediction.probability, regions.membrane)
        )
        cell, confidence = regions.cells_at(xy), np.ones(max(cells.numbers, default=0) + 1, np.float32)
        confidence[[0, *cells.confidence]] = [0, *cells.confidence.values()]
        columns = {
            "membrane_probability": probability,
            "membrane": membrane,
            "cell": cell,
            "cell_confidence": confidence[cell],
        }
        asked = {
            "outlines": settings.outlines,
            "smallest_cell_um2": settings.smallest_cell_um2 and float(settings.smallest_cell_um2),
            "least_confidence": float(settings.least_confidence),
            "threshold": settings.threshold_for(model),
            **{name: getattr(model, name) for name in ("method", "pixel_nm", "label")},
            "model": model.name,
            "model_key": model.key,
            "edits": edits,
        }
        outcome = self.outcome(settings, cells, cell, membrane)
        history = field.history.then(SEGMENT_STEP, asked, notes=verdicts(outcome), **outcome)
        history = replace(history, inputs=(field.history, *filter(None, [model.history])))
        return _making_room(field, columns).with_columns(**columns).with_history(history)

    def require_rows_in(self, regions: CellEdit) -> None:
        if not any(enclosed(shape, self.field.xy).any() for shape in regions.shapes):
            raise InputError(
                "no localisation lies in these regions; check their pixel size, and that they are this field's."
            )

    def outcome(
        self, settings: SegmentSettings, cells: Cells, cell: np.ndarray, membrane: np.ndarray
    ) -> dict[str, Any]:
        """What was found, given each row's `cell` and `membrane`."""
        (left, right, top, bottom), (x, y), own = self.field.extent, self.field.xy.T, self.prediction.outlines
        rimless = {*cells.flat, *(number for number, _ in cells.drawn)} & set(cells.numbers)
        return {
            "rows": len(cell),
            "labelled": int(np.count_nonzero(membrane)),
            "cells": len(cells.numbers),
            "edge_cells": sorted(cells.cut_by_edge),
            "doubtful_cells": sorted(cells.doubtful(settings.least_confidence)),
            "footprints": sorted(rimless - set(np.flatnonzero(np.bincount(cell[membrane])).tolist())),
            "picked_cells": sorted(cells.picked),
            "missed_picks": len(cells.picks_in(0)),
            "strays": int(np.count_nonzero((x < left) | (x > right) | (y < top) | (y > bottom))),
            "own_cells": bool(own and own.cells is not None),
            "unfamiliar": cells.unfamiliar,
            "scale_pixel_nm": round(cells.raster.pixel_nm) if own and own.findings and own.inside.any() else None,
        }

    def _outlines(self, settings: SegmentSettings) -> Outlines:
        own = self.prediction.outlines
        if own and own.cells is not None:
            return own
        if settings.outlines == "membrane":
            is_membrane = self.prediction.at(self.field) >= settings.threshold_for(self.model)
            return outlines_from_membrane(self.field, is_membrane)
        outlines = own or shipped_model().predict(self.field).outlines
        assert outlines is not None
        return outlines


def _onto(image: np.ndarray, cells: Cells, prediction: Prediction) -> np.ndarray:
    """An image on the cells' raster, on the prediction's."""
    if (
        prediction.outlines
        and prediction.outlines.raster is cells.raster
        and prediction.raster.shape
        == (
            2 * image.shape[0],
            2 * image.shape[1],
        )
    ):
        return image.repeat(2, axis=0).repeat(2, axis=1)
    return resample(image, cells.raster, prediction.raster)


def _making_room(field: Field, names: Iterable[str]) -> Field:
    """Rename the user's own columns of these names. Those of an earlier segmentation are to be replaced."""
    table = field.table
    for name in () if segment_step(field) else names:
        free = name
        while free in table:
            free += " (as in the file)"
        table = table if free == name else table.rename(columns={name: free})
    return replace(field, table=table)
