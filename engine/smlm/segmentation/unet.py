"""Predicting with a U-Net."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from engine import limits
from engine.running.blas import blas_threads
from engine.running.parallel import over_cores
from engine.running.progress import Progress, silent
from engine.smlm.field import Field
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.architecture import INPUTS, SIZES, ArrayLayers, run_unet
from engine.smlm.segmentation.density import density_images, network_input, sigmoid
from engine.smlm.segmentation.model import Model, Prediction
from engine.smlm.segmentation.mosaic import halved
from engine.smlm.segmentation.sample import read_sample
from engine.smlm.segmentation.tiles import map_tiles

# (transposed, step along y, step along x): the first two, four and eight are each a balanced set.
_VIEWS = [(0, 1, 1), (1, -1, -1), (0, -1, -1), (1, 1, 1), (0, 1, -1), (1, -1, 1), (0, -1, 1), (1, 1, -1)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Unet(Model):
    """`views` turned and mirrored copies of the image are averaged. `finds_cells` says that it has learnt outlines,
    and so can find a sample's scale; `pixel_nm` is then only the pixel for cells of the size that it learnt."""

    method = "unet"
    weights: Mapping[str, np.ndarray]
    size: str = "compact"
    views: int = 8
    finds_cells: bool = False

    def predict(self, field: Field, progress: Progress = silent) -> Prediction:
        if self.finds_cells:
            reading = read_sample(field, self._logits, self.pixel_nm, progress)
            return Prediction(*refined(reading.outlines.raster, reading.membrane), reading.outlines)
        raster = Raster.over(field, self.pixel_nm)
        image = network_input(density_images(field.xy, raster), np.ones(raster.shape, np.float32))
        return Prediction(*refined(raster, self._logits(image, False, progress)[..., 0]))

    def check(self) -> None:
        if not 1 <= self.views <= len(_VIEWS):
            raise ValueError(f"it asks for {self.views} views")
        self._view(np.zeros((1, 1, INPUTS), np.float32), 0)

    def _logits(self, image: np.ndarray, quick: bool, progress: Progress) -> np.ndarray:
        size, views = SIZES[self.size], 1 if quick else self.views

        def averaged(tile: np.ndarray) -> np.ndarray:
            return np.mean(over_cores(lambda index, _: self._view(tile, index), views, chunk=1), axis=0)

        # The views already fill the cores, and threads of BLAS's own would double the time.
        with blas_threads(1 if self.views > 1 else None):
            return map_tiles(averaged, image, 64 * size.stride if size.light else 512, size.reach, progress)

    def _view(self, image: np.ndarray, index: int) -> np.ndarray:
        size, (transposed, step_y, step_x) = SIZES[self.size], _VIEWS[index]
        rows, columns = image.shape[:2]
        # Each view also meets the pooling grid at an offset of its own.
        top, left = 5 * index % size.stride, 3 * index % size.stride
        padding = ((top, -(rows + top) % size.stride), (left, -(columns + left) % size.stride), (0, 0))
        view = np.pad(image, padding)[::step_y, ::step_x].swapaxes(0, transposed)
        logits = run_unet(ArrayLayers(self.weights), size, view)
        return logits.swapaxes(0, transposed)[::step_y, ::step_x][top : top + rows, left : left + columns]


def refined(raster: Raster, logits: np.ndarray) -> tuple[Raster, np.ndarray]:
    """Probabilities on pixels of half the size, since a membrane is only a few pixels wide."""
    if 4 * logits.size > limits.FRAME_PIXELS.most:
        return raster, sigmoid(logits)
    finer = cv2.resize(np.ascontiguousarray(logits), None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR)
    return halved(raster), sigmoid(finer)
