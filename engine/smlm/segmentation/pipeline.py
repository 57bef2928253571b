"""From a field to its membrane and cell columns: predict, outline, find the cells, correct them, label the rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from engine.errors import InputError, naming
from engine.running.progress import Progress, part, silent
from engine.smlm.field import Field
from engine.smlm.formats import write_field
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.cells import Cells, apply_edits, find_cells, outlines_from_membrane
from engine.smlm.segmentation.edits import CellEdit
from engine.smlm.segmentation.model import Model, Outlines
from engine.smlm.segmentation.model_files import open_model, shipped_model
from engine.smlm.segmentation.recorded import SEGMENT_STEP, segment_step, stored_edits, with_released_step
from engine.smlm.segmentation.settings import SegmentSettings

_MEMBRANE_OVERHANG_NM = 600.0


@dataclass(frozen=True, eq=False)
class Regions:
    """The images that the `cell` and `membrane` columns are read from."""

    raster: Raster
    cells: np.ndarray
    membrane: np.ndarray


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
        image = resample(cells.image, cells.raster, raster)
        if cells.seeds:
            outside = (cells.image == 0).view(np.uint8)
            distance, nearest = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
            overhangs = distance * cells.raster.pixel_nm <= _MEMBRANE_OVERHANG_NM
            near = cells.image[cells.image > 0][nearest - 1] * overhangs
            image = np.where(membrane, resample(near, cells.raster, raster), image)
        return Regions(raster, image, membrane)

    def table(self, settings: SegmentSettings, edits: Sequence[CellEdit], field: Field | None = None) -> Field:
        """Carry the images back to the rows of the field, or of `field`, which is the same one with other columns."""
        field, model = with_released_step(self.field if field is None else field), self.model
        cells = self.cells(settings, edits)
        regions, pixel = self.regions(settings, cells), self.prediction.raster.pixel_of(field.xy)
        probability = self.prediction.probability
        images = {"membrane_probability": probability, "membrane": regions.membrane, "cell": regions.cells}
        columns = {name: image.take(pixel) * (pixel >= 0) for name, image in images.items()}
        asked = {
            "outlines": settings.outlines,
            "smallest_cell_um2": float(settings.smallest_cell_um2),
            "threshold": settings.threshold_for(model),
            **{name: getattr(model, name) for name in ("method", "pixel_nm", "label")},
            "model": model.name,
            "model_key": model.key,
            "edits": edits,
        }
        strays = int(np.count_nonzero(pixel < 0))
        history = field.history.then(
            SEGMENT_STEP,
            asked,
            notes=[f"Rows far from all the others were left as background: {strays}."] if strays else [],
            rows=len(field),
            labelled=int(np.count_nonzero(columns["membrane"])),
            cells=len(cells.seeds),
            edge_cells=sorted(cells.cut_by_edge),
            picked_cells=sorted(cells.picked),
            missed_picks=len(cells.picks_in(0)),
            strays=strays,
            own_cells=bool(self.prediction.outlines and self.prediction.outlines.cells is not None),
        )
        history = replace(history, inputs=(field.history, *filter(None, [model.history])))
        return _making_room(field, columns).with_columns(**columns).with_history(history)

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


def resample(image: np.ndarray, source: Raster, target: Raster) -> np.ndarray:
    """The image on another raster, by its nearest pixels."""
    centres = source.to_pixels(target.to_nm(np.arange(max(target.shape))[:, None] + np.full(2, 0.5)))
    rows = centres[: target.shape[0], 1].astype(int).clip(0, source.shape[0] - 1)
    columns = centres[: target.shape[1], 0].astype(int).clip(0, source.shape[1] - 1)
    return image.take(rows, axis=0).take(columns, axis=1)


def _making_room(field: Field, names: Iterable[str]) -> Field:
    """Rename the user's own columns of these names. Those of an earlier segmentation are to be replaced."""
    table = field.table
    for name in () if segment_step(field) else names:
        free = name
        while free in table:
            free += " (as in the file)"
        table = table if free == name else table.rename(columns={name: free})
    return replace(field, table=table)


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
    step = segmented.history
    return {**step.outcome, "label": model.label, "notes": [*segmented.notes, *step.notes]}
