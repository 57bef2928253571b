"""How much of a proposed cell's outline the data show: as a rim, or as a step down to the background.

Lengths are in pixels of the sample's scale, at which a cell is some 40 across.
"""

import math
from dataclasses import dataclass, field

import cv2
import numba
import numpy as np
from scipy import ndimage

from engine.smlm.segmentation.basins import depth_in

_BEYOND, _RIM, _WITHIN = (-5.0, -1.0), (0.0, 3.0), (5.0, 9.0)  # bands of depth, with room between them for blur
_THIN_RIM, _THIN_WITHIN = (0.0, 1.5), (3.5, 9.0)  # for a rim so thin and faint that a wider band would dilute it
_SECTORS = 16
_POOLING = sum(np.roll(np.eye(_SECTORS), step, 0) for step in (-1, 0, 0, 1))
_RIM_EVENNESS = 0.3  # of the rim's mean density: less is a gap, as between bright objects that happen to form a ring
# Shares of the interior's sites that look like membrane. A mesh of filaments, or cells at a finer scale, has many.
_CLEAR, _CROSSED = 0.3, 0.6
_RIM_CONTRAST, _STEP_CONTRAST = 1.4, 2.0  # density ratios that count as showing
_CLEAR_STEP = 3.0  # all round; an outline that follows the noise reaches 2
# In standard errors. Outlines are drawn where the data suggest them, so chance alone reaches about 3.
_CHANCE, _CERTAIN = 3.0, 5.0
# Shares of an outline; the rest may be the field's edge. A rim sets the scale, so more of it must be seen.
_LEAST_IN_VIEW, _LEAST_RIM_IN_VIEW = 0.4, 0.7
_HOLLOW, _CLOSED = 6.0, 0.9  # a rim this many times as dense as the interior would show along this share of a cell


@dataclass(frozen=True)
class Evidence:
    """`confidence`, from 0 to 1, is the share of the outline that shows, less what chance could explain.
    `rim` is the same for a rim alone, and `rim_in_view` however little of the cell the field holds. A `hollow` cell has
    next to nothing within it. `density` is in sites per pixel, and `area` and `width` are in pixels."""

    confidence: float
    rim: float
    rim_in_view: float
    hollow: bool
    density: float
    area: int
    width: float


@dataclass(frozen=True, eq=False)
class Counts:
    """Sites in each pixel, those of them that look like `membrane`, the pixels that were `imaged`, and the counts'
    variance over their mean."""

    image: np.ndarray
    membrane: np.ndarray
    imaged: np.ndarray
    dispersion: float
    weighed: dict[tuple[str, bytes, bool], Evidence] = field(default_factory=dict)  # most cells are asked about again

    @classmethod
    def of(cls, image: np.ndarray, probability: np.ndarray, imaged: np.ndarray) -> "Counts":
        membrane = np.multiply(image, probability, dtype=np.float64, order="C")
        return cls(image, membrane, imaged, max(_dispersion(image, 2), _dispersion(image, 4), 1.0))

    def excess(self, sites: float, area: float, other_sites: float, other_area: float) -> float:
        """By how many standard errors the first density exceeds the other, from the likelihood ratio."""
        if not area or not other_area or sites * other_area <= other_sites * area:
            return 0.0
        mean = (sites + other_sites) / (area + other_area)
        gain = sum(n * np.log(n / (a * mean)) for n, a in ((sites, area), (other_sites, other_area)) if n)
        return float(np.sqrt(2 * max(gain, 0) / self.dispersion))


@dataclass(frozen=True, eq=False)
class Findings:
    """The `cells` that the data show, as a numbered image, and the `flat` pixels of those with no rim.

    `zoom` is the size of the cells over that of the paper's. An `unfamiliar` sample is given no cells.
    """

    cells: np.ndarray
    flat: np.ndarray
    counts: Counts
    zoom: float
    unfamiliar: bool


def _dispersion(image: np.ndarray, side: int) -> float:
    """Blinks and nanoclusters make sites come in clumps. A chequered difference sees those, but hardly a rim."""
    rows, columns = (size // (2 * side) for size in image.shape)
    blocks = image[: 2 * side * rows, : 2 * side * columns].reshape(rows, 2, side, columns, 2, side).sum(axis=(2, 5))
    chequer = blocks[:, 0, :, 0] + blocks[:, 1, :, 1] - blocks[:, 0, :, 1] - blocks[:, 1, :, 0]
    totals = blocks.sum(axis=(1, 3))
    return float(np.sum(chequer.astype(np.float64) ** 2 / totals.clip(1)) / max(np.count_nonzero(totals), 1))


def padded(box: tuple[slice, ...], margin: int = 1 - int(_BEYOND[0])) -> tuple[slice, ...]:
    return tuple(np.s_[max(side.start - margin, 0) : side.stop + margin] for side in box)


def confidences(cells: np.ndarray, counts: Counts) -> dict[int, float]:
    """Of cells that are known to be there. Proposals get no such second try, since chance would gain from it too."""
    found = {}
    for number, mask, box in _each_cell(cells):
        broad = weigh(mask, box, counts).confidence
        found[number] = max(broad, weigh(mask, box, counts, thin=True).confidence) if broad < 1 else broad
    return found


def weigh_all(cells: np.ndarray, counts: Counts) -> dict[int, Evidence]:
    return {number: weigh(mask, box, counts) for number, mask, box in _each_cell(cells)}


def _each_cell(cells: np.ndarray) -> list[tuple[int, np.ndarray, tuple[slice, ...]]]:
    boxes = {number: padded(box) for number, box in enumerate(ndimage.find_objects(cells), 1) if box}
    return [(number, cells[box] == number, box) for number, box in boxes.items()]


def weigh(mask: np.ndarray, box: tuple[slice, ...], counts: Counts, *, thin: bool = False) -> Evidence:
    """The evidence for the cell `mask`, which covers the part `box` of the counts."""
    if (key := (str(box), mask.tobytes(), thin)) not in counts.weighed:
        counts.weighed[key] = _weigh(mask, box, counts, thin)
    return counts.weighed[key]


def _weigh(mask: np.ndarray, box: tuple[slice, ...], counts: Counts, thin: bool) -> Evidence:
    image, membrane, imaged = (each[box].copy() for each in (counts.image, counts.membrane, counts.imaged))
    inward, outward = (_distance(side) for side in (mask | ~imaged, ~mask))
    depth = np.where(mask, inward - 0.5, 0.5 - outward)
    rim_band, inner_band = (_THIN_RIM, _THIN_WITHIN) if thin else (_RIM, _WITHIN)
    areas, sites = sums = np.zeros((2, 3, _SECTORS))
    _sum_sectors(depth, image, imaged, np.array([_BEYOND, rim_band, inner_band]), *_rounding(mask), sums)
    area, from_outline = int(np.count_nonzero(mask)), depth_in(mask)
    density, width = float(image[mask].sum() / area), 2 * float(from_outline.max())
    if not areas[1].any():
        return Evidence(0.0, 0.0, 0.0, False, density, area, width)

    # One sector alone holds few sites, so each is smoothed with its neighbours.
    pooled_areas, pooled = sums @ _POOLING
    beyond, rim, within = pooled / np.maximum(pooled_areas, 1)
    is_rim = (rim > _RIM_CONTRAST * within) & (pooled_areas[2] > 0)
    is_rim &= sites[1] > _RIM_EVENNESS * areas[1] * sites[1].sum() / areas[1].sum()
    # Uneven illumination also falls off, but as steeply within the outline as across it.
    is_step = (rim**2 > _STEP_CONTRAST * beyond * np.maximum(rim, within)) & (pooled_areas[0] > 0)
    totals = list(zip(sites.sum(axis=1), areas.sum(axis=1), strict=True))
    rim_sure, step_sure = (_sureness(counts.excess(*totals[1], *totals[other])) for other in (2, 0))
    step = totals[1][0] * totals[0][1] / max(totals[0][0] * totals[1][1], 1)
    step_sure *= float(np.interp(step, (_STEP_CONTRAST, _CLEAR_STEP), (0, 1)))
    deep = mask & (depth > inner_band[0])
    crossed = membrane[deep].sum() / (image[deep].sum() + counts.dispersion)
    rim_sure *= float(np.interp(crossed, (_CLEAR, _CROSSED), (1, 0)))
    from_edge = from_outline if imaged.all() else depth_in(mask & imaged)
    whole = np.count_nonzero(mask & (from_edge - 0.5 < rim_band[1]))
    in_view = areas[1].sum()
    rim_share = areas[1] @ is_rim / in_view
    if hollow := bool(totals[1][0] * totals[2][1] > _HOLLOW * totals[2][0] * totals[1][1]):
        rim_sure *= min(rim_share / _CLOSED, 1) ** 2
    shown = areas[1] @ np.maximum(is_rim * rim_sure, is_step * step_sure)
    confidence = shown / max(in_view, _LEAST_IN_VIEW * whole)
    rim_confidence = rim_sure * rim_share * in_view / max(in_view, _LEAST_RIM_IN_VIEW * whole)
    return Evidence(float(confidence), float(rim_confidence), float(rim_sure * rim_share), hollow, density, area, width)


def _sureness(excess: float) -> float:
    return min(max((excess - _CHANCE) / (_CERTAIN - _CHANCE), 0.0), 1.0)


def _distance(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(np.ascontiguousarray(mask).view(np.uint8), cv2.DIST_L2, 5)


def _rounding(mask: np.ndarray) -> tuple[float, float, np.ndarray]:
    """A cell's middle as x and y, and the axes that make a long cell round, so that its sectors are alike."""
    m = cv2.moments(mask.view(np.uint8), binaryImage=True)
    spread, axes = np.linalg.eigh(np.array([[m["mu20"], m["mu11"]], [m["mu11"], m["mu02"]]]) / m["m00"] + np.eye(2))
    return m["m10"] / m["m00"], m["m01"] / m["m00"], axes / np.sqrt(spread)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _sum_sectors(
    depth: np.ndarray,
    image: np.ndarray,
    imaged: np.ndarray,
    bands: np.ndarray,
    middle_x: float,
    middle_y: float,
    axes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add up (pixels or sites, band of depth, sector about the middle)."""
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            for band in range(len(bands)):
                if bands[band, 0] <= depth[row, column] < bands[band, 1] and imaged[row, column]:
                    x, y = column - middle_x, row - middle_y
                    angle = math.atan2(axes[0, 1] * x + axes[1, 1] * y, axes[0, 0] * x + axes[1, 0] * y)
                    sector = int((angle / (2 * math.pi) + 0.5) * _SECTORS) % _SECTORS
                    sums[0, band, sector] += 1
                    sums[1, band, sector] += image[row, column]
