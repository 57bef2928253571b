"""The unit of a length whose file states none. One is taken only where no other fits; otherwise the user is asked."""

import math
from collections.abc import Sequence

import numpy as np

NM_PER_UNIT = {"nm": 1.0, "um": 1e3, "mm": 1e6, "m": 1e9, "angstrom": 0.1}
UNIT_WORDS = {
    "nm": "nanometres",
    "um": "micrometres",
    "px": "camera pixels",
    "angstrom": "ångströms",
    "mm": "millimetres",
    "m": "metres",
}
UNITS = tuple(UNIT_WORDS)
NO_LENGTH = "none"  # the answer for a column that is not what its name suggests

# Widths of a field, in the table's own numbers. Up to the first, it may be µm or a small camera's pixels.
_SMALL_CAMERA_PX, _LARGE_CAMERA_PX = 1200, 4200
# No program writes ångströms by default, so they are a rival only where nm would make the field unusually wide.
_USUAL_FIELD_NM, _WIDEST_FIELD_NM = 100_000, 250_000
# Molecules blink repeatedly, so most localisations have a neighbour this close, or within a camera pixel.
_NEIGHBOUR_NM, _NEIGHBOUR_PX = 30, 1
_CAMERA_PIXELS_NM = (60, 200)
# Medians: of a PSF's sigma in visible light, and of a precision from MINFLUX's to a dim fluorescent protein's.
_PLAUSIBLE_NM = {"sigma": (40, 600), "precision": (0.3, 80)}
# A range of z: from the best axial precision to the working distance of an objective.
_DEPTHS_NM = (5, 300_000)
# Beside positions in pixels: the noise of a flat sample, the most that one focal plane holds, and a whole cell.
_FLAT_SAMPLE_NM, _FOCAL_DEPTH_NM, _THICK_SAMPLE_NM = 10, 4000, 20_000
_SAMPLE_ROWS = 20_000


def span(values: np.ndarray) -> float:
    """The range of the values, without the hundredth at each end, where failed fits are."""
    sample = _sample(values)
    low, high = np.percentile(sample, [1, 99], method="nearest") if len(sample) else (0, 0)
    return float(high) - float(low)


def can_be_pixels(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether any camera is as wide as the field."""
    return max(span(x), span(y)) <= _LARGE_CAMERA_PX


def only_nm_fits(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the field's width and the spacing of its localisations rule out every unit but nm."""
    width = max(span(x), span(y))
    if not _SMALL_CAMERA_PX < width <= _WIDEST_FIELD_NM:
        return False
    if width <= _LARGE_CAMERA_PX:
        return _neighbour_distance(x, y) > _NEIGHBOUR_PX
    return width <= _USUAL_FIELD_NM or _neighbour_distance(x, y) < _NEIGHBOUR_NM


def fitting_units(
    quantity: str, values: np.ndarray, xy_unit: str, pixel_nm: float | None, rivals: Sequence[str] = UNITS
) -> list[str]:
    """The units that z, sigma or precision may be in: that of the positions if it fits, or else all that do."""
    if quantity == "z":
        return _z_units(span(values), xy_unit, pixel_nm or math.nan, rivals)
    if not (size := typical(quantity, values)):
        return [xy_unit]  # blanks and zeros are the same in any unit
    least, most = _PLAUSIBLE_NM[quantity]
    scales = {unit: (NM_PER_UNIT[unit],) * 2 for unit in NM_PER_UNIT if unit in ("nm", "um", xy_unit)}
    scales["px"] = (pixel_nm, pixel_nm) if pixel_nm else _CAMERA_PIXELS_NM
    fitting = [unit for unit, (low, high) in scales.items() if size * high >= least and size * low <= most]
    return [xy_unit] if xy_unit in fitting else fitting


def typical(quantity: str, values: np.ndarray) -> float:
    """The number that a unit is judged by: the range of z, or the median of a width."""
    if quantity == "z":
        return span(values)
    sample = _sample(values)
    return float(np.median(sample[sample > 0])) if (sample > 0).any() else 0.0


def _z_units(depth: float, xy_unit: str, pixel_nm: float, rivals: Sequence[str]) -> list[str]:
    if xy_unit != "px":
        return [xy_unit] * (depth == 0 or _DEPTHS_NM[0] <= depth * NM_PER_UNIT[xy_unit] <= _DEPTHS_NM[1])
    if depth == 0:
        return ["nm"]
    fits = {
        "nm": _FLAT_SAMPLE_NM <= depth <= _DEPTHS_NM[1],
        "px": _FLAT_SAMPLE_NM <= depth * pixel_nm <= _FOCAL_DEPTH_NM,
        "um": _FLAT_SAMPLE_NM <= depth * NM_PER_UNIT["um"] <= _THICK_SAMPLE_NM,
    }
    return [unit for unit in rivals if fits.get(unit)]


def _sample(values: np.ndarray) -> np.ndarray:
    sample = values[:: 1 + len(values) // _SAMPLE_ROWS]
    return sample[np.isfinite(sample)] if np.isfinite(sample).any() else values[np.isfinite(values)]


def _neighbour_distance(x: np.ndarray, y: np.ndarray) -> float:
    """The median distance to the nearest neighbour. A large table gives its middle, as thinning would widen it."""
    from scipy.spatial import KDTree

    if len(x) > _SAMPLE_ROWS:
        from_middle = np.maximum(np.abs(x - np.median(_sample(x))), np.abs(y - np.median(_sample(y))))
        rows = np.argpartition(from_middle, _SAMPLE_ROWS)[:_SAMPLE_ROWS]
        x, y = x[rows], y[rows]
    xy = np.unique(np.column_stack([x, y])[np.isfinite(x) & np.isfinite(y)], axis=0)
    return float(np.median(KDTree(xy).query(xy, k=2)[0][:, 1])) if len(xy) > 1 else math.nan
