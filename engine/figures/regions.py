"""A segmentation laid over a picture of its field, at any zoom."""

from collections.abc import Collection

import cv2
import numpy as np
from PIL import ImageColor

from engine.figures.fields import outline, tint
from engine.figures.style import BLUE, GREEN, ORANGE, PINK, RED, SKY, YELLOW
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.mosaic import resample
from engine.smlm.segmentation.pipeline import Regions

_CELL_COLOURS = np.array([ImageColor.getrgb(colour) for colour in (BLUE, ORANGE, GREEN, PINK, SKY, RED)], np.uint8)
_BAR = (120, 10)  # the colour bar's length and thickness, in pixels


def probability_picture(probability: np.ndarray, source: Raster, raster: Raster) -> np.ndarray:
    """Probability in the colours of Inferno, with a bar from 0 to 1 at the top left."""
    levels = resample(np.round(255 * probability).astype(np.uint8), source, raster, extend=False)
    length, thickness = _BAR
    bar = levels[12 : 12 + thickness, 32 : 32 + length]
    bar[:] = np.linspace(0, 255, length)[: bar.shape[1]]
    picture = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    for text, left in (("0", 16), ("1", 38 + length)):
        cv2.putText(picture, text, (left, 12 + thickness), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3, 1, cv2.LINE_AA)
    return picture


def with_mask(picture: np.ndarray, raster: Raster, mask: np.ndarray, source: Raster) -> np.ndarray:
    """The picture with `mask`, which lies on `source`, in yellow."""
    return tint(picture, resample(mask, source, raster, extend=False), YELLOW, 0.45)


def with_cells(picture: np.ndarray, raster: Raster, regions: Regions, filled: Collection[int]) -> np.ndarray:
    """The picture with its membrane, each cell outlined, and the `filled` cells in colour."""
    cells, membrane = regions.on(raster)
    numbers = np.arange(cells.max() + 1)
    fills = (_CELL_COLOURS[numbers % len(_CELL_COLOURS)] * 0.3 * np.isin(numbers, list(filled))[:, None]).astype(
        np.uint8
    )
    return outline(tint(cv2.add(picture, fills.take(cells, axis=0)), membrane, YELLOW, 0.45), cells)
