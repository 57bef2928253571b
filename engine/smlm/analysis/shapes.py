"""The size and shape of each cluster, from its convex hull."""

import numba
import numpy as np
import pandas as pd

from engine.errors import InputError
from engine.running.parallel import over_cores
from engine.smlm.neighbours import as_points

_CLUSTERS_PER_TASK = 512
_FEW = 256  # points, which an insertion sort orders faster than a call to NumPy
_ROUNDING = 1e-9  # a hull this thin, for its length, is a line


def cluster_shapes(xy: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """Measure each cluster; row `k` is the cluster labelled `k`, and negative labels are noise.

    Returns
    -------
    DataFrame
        `x_nm`, `y_nm` (the centre), `localisations`, `length_nm` (the longest distance within it), `area_nm2`
        (of its convex hull) and `density_per_um2`, which is NaN for a cluster on one spot or one line.
    """
    return pd.DataFrame(shape_columns(xy, labels))


def shape_columns(xy: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of `cluster_shapes`."""
    sizes, (x, y, length, area) = _measure(xy, labels)
    density = np.divide(sizes * 1e6, area, out=np.full(len(sizes), np.nan), where=area > 0)
    columns = {"x_nm": x, "y_nm": y, "localisations": sizes, "length_nm": length, "area_nm2": area}
    return {**columns, "density_per_um2": density}


def cluster_lengths(xy: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The longest distance within each cluster, nm."""
    return _measure(xy, labels)[1][2]


def _measure(xy: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    xy, labels = as_points(xy), np.require(labels, np.int64, ["C", "W", "E"])
    if labels.shape != (len(xy),):
        raise InputError(f"labels must be one for each of the {len(xy)} points, got shape {labels.shape}.")
    sizes = np.bincount(np.maximum(labels, -1) + 1)[1:]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    # NumPy sorts complex numbers by x and then y, as a hull needs them.
    points = np.empty(starts[-1], np.complex128)
    _gather(xy, labels, starts.copy(), points)
    for large in np.flatnonzero(sizes > _FEW):
        points[starts[large] : starts[large + 1]].sort()
    measures = np.zeros((4, len(sizes)))
    over_cores(
        lambda start, stop: _measure_hulls(
            points, starts, np.empty(2 * sizes[start:stop].max(), np.complex128), measures, start, stop
        ),
        len(sizes),
        chunk=_CLUSTERS_PER_TASK,
    )
    return sizes, measures


@numba.njit(cache=True, nogil=True)
def _gather(xy: np.ndarray, labels: np.ndarray, next_places: np.ndarray, points: np.ndarray) -> None:
    for point in range(len(labels)):
        label = labels[point]
        if label >= 0:
            points[next_places[label]] = complex(xy[point, 0], xy[point, 1])
            next_places[label] += 1


@numba.njit(cache=True, nogil=True)
def _measure_hulls(
    points: np.ndarray, starts: np.ndarray, hull: np.ndarray, measures: np.ndarray, start: int, stop: int
) -> None:
    for cluster in range(start, stop):
        members = points[starts[cluster] : starts[cluster + 1]]
        if len(members) == 0:
            continue
        centre = 0j
        for place in range(len(members)):
            point = members[place]
            centre += point
            while place > 0 and (members[place - 1].real, members[place - 1].imag) > (point.real, point.imag):
                members[place] = members[place - 1]
                place -= 1
            members[place] = point
        corners = _fill_hull(members, hull)
        length2, area = 0.0, 0.0
        for corner in range(1, corners):
            area += _turn(hull[0], hull[corner - 1], hull[corner]) / 2
            for other in range(corner):
                step = hull[corner] - hull[other]
                length2 = max(length2, step.real**2 + step.imag**2)
        measures[0, cluster], measures[1, cluster] = centre.real / len(members), centre.imag / len(members)
        measures[2, cluster], measures[3, cluster] = np.sqrt(length2), area if area > _ROUNDING * length2 else 0.0


@numba.njit(cache=True, nogil=True)
def _fill_hull(points: np.ndarray, hull: np.ndarray) -> int:
    """Andrew's monotone chain over sorted points: out along the bottom, back along the top."""
    corners, fixed, last = 0, 1, len(points) - 1
    for step in range(2 * last + 1):
        point = points[last - abs(last - step)]
        while corners > fixed and _turn(hull[corners - 2], hull[corners - 1], point) <= 0:
            corners -= 1
        hull[corners] = point
        corners += 1
        if step == last:
            fixed = corners
    return corners


@numba.njit(cache=True, nogil=True)
def _turn(first: complex, second: complex, third: complex) -> float:
    """Twice the triangle's area, positive if it runs counter-clockwise."""
    one, other = second - first, third - first
    return one.real * other.imag - one.imag * other.real
