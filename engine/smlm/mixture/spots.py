"""Gathering localisations into spots: those too close together to be told from one molecule's blinks."""

import numpy as np

from engine.running.turns import out_of_turn
from engine.smlm.mixture.strips import Strips, build_strips, kernel, within

_DARK_FRAMES = 2  # a molecule that is back within this many frames is in the same blink
_SIGMA = 0.43  # a molecule's standard deviation, in radii
_MOST_LEEWAY = 2.0  # an imprecise localisation joins a spot from at most this many radii away
# A dim spot this many radii from one that is this many times brighter is that one's least precise blinks.
_STRAY_REACH, _STRAY_SHARE = 1.3, 7.0


def gather_spots(
    xy: np.ndarray, radius_nm: float, frames: np.ndarray | None, precisions: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each localisation's spot, and the spots' centres and numbers of blinks."""
    if radius_nm == 0:
        centres, spots = np.unique(xy.view(np.complex128).ravel(), return_inverse=True)
        return spots, centres.view(np.float64).reshape(-1, 2), np.ones(len(centres))
    strips, order = build_strips(xy)
    reach = np.full(len(xy), float(radius_nm))
    if precisions is not None:
        reach = np.fmin(np.fmax(reach, 3 * precisions[order]), _MOST_LEEWAY * radius_nm)
    cells = np.floor((strips.x - strips.x.min()) / radius_nm) * 40503 + np.floor(
        (strips.y - strips.y.min()) / radius_nm
    )
    _, cell_of, crowd = np.unique(cells, return_inverse=True, return_counts=True)
    busiest = np.argsort(-crowd[cell_of].clip(max=2**14).astype(np.int16), kind="stable")
    furthest, claimed, costs = float(reach.max()), np.full(len(xy), -1), np.full(len(xy), np.inf)
    with out_of_turn(len(xy)):
        _claim(strips, busiest, float(radius_nm), reach, furthest, claimed, costs)
    claimed, centres, sizes = _numbered(claimed, strips)
    around, rows = build_strips(centres)
    hosts, nearby, ranked = np.empty(len(rows), np.int64), np.arange(len(rows)), sizes[rows]
    pull, dim = ranked * _STRAY_SHARE / (_STRAY_REACH * radius_nm) ** 4, max(2.0, sizes.mean() / 2)
    with out_of_turn(len(rows)):
        _find_hosts(around, ranked, _STRAY_REACH * radius_nm, dim, pull, nearby)
    hosts[rows] = rows[nearby]
    claimed, centres, sizes = _numbered(hosts[hosts][claimed], strips)
    spots = np.empty(len(xy), np.int64)
    spots[order] = claimed
    return spots, centres, sizes.astype(float) if frames is None else _blinks(spots, frames)


def _numbered(spots: np.ndarray, strips: Strips) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The spots numbered without gaps, and their centres and sizes."""
    spots = (np.cumsum(np.bincount(spots) > 0) - 1)[spots]
    sizes = np.bincount(spots)
    return spots, np.column_stack([np.bincount(spots, axis) / sizes for axis in (strips.x, strips.y)]), sizes


def _blinks(spots: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Each spot's runs of frames. Two localisations in one frame cannot be one blink."""
    frames = (frames - frames.min()).astype(np.int64)
    step = frames.max() + 2 * _DARK_FRAMES + 2
    keys = np.sort(spots * step + frames)
    gaps = np.diff(keys, prepend=-step)
    return np.bincount(keys // step, (gaps == 0) | (gaps > _DARK_FRAMES + 1))


@kernel
def _claim(
    strips: Strips,
    order: np.ndarray,
    radius: float,
    reach: np.ndarray,
    furthest: float,
    spots: np.ndarray,
    costs: np.ndarray,
) -> None:
    """From each free point, climb to the mean of the free points around, and claim those that it explains best.

    As in a mixture of Gaussians, a fuller spot reaches further, so a bright one's outliers cannot take it apart.
    """
    xs, ys = strips.x, strips.y
    sigma, near, count = _SIGMA * radius, np.empty(len(xs), np.int64), 0
    for seed in order:
        if spots[seed] >= 0:
            continue
        x, y = xs[seed], ys[seed]
        found = within(strips, x, y, furthest + 0.7 * radius, near)
        for _ in range(3):
            sum_x = sum_y = total = 0.0
            for place in range(found):
                point = near[place]
                weight = 1 - ((xs[point] - x) ** 2 + (ys[point] - y) ** 2) / (1.3 * radius) ** 2
                if weight > 0 and spots[point] < 0:
                    sum_x, sum_y, total = sum_x + weight * xs[point], sum_y + weight * ys[point], total + weight
            x, y = sum_x / total, sum_y / total
        lead = 2 * sigma * sigma * np.log(total)
        for place in range(found):
            point = near[place]
            distance = (xs[point] - x) ** 2 + (ys[point] - y) ** 2
            if (distance < reach[point] ** 2 and distance - lead < costs[point]) or point == seed:
                spots[point], costs[point] = count, distance - lead
        count += 1


@kernel
def _find_hosts(
    strips: Strips, sizes: np.ndarray, reach: float, dim: float, pull: np.ndarray, hosts: np.ndarray
) -> None:
    """Give each spot the host that it has most likely strayed from, if that has more than its `pull`."""
    near = np.empty(len(sizes), np.int64)
    for host in range(len(sizes)):
        if sizes[host] > 1:
            x, y = strips.x[host], strips.y[host]
            for place in range(within(strips, x, y, reach * min((sizes[host] / _STRAY_SHARE) ** 0.25, 2.5), near)):
                spot = near[place]
                # Imprecise localisations thin out about as the fourth power of the distance.
                tail = sizes[host] / (((strips.x[spot] - x) ** 2 + (strips.y[spot] - y) ** 2) ** 2 + 1e-300)
                if sizes[spot] <= dim and sizes[host] > sizes[spot] and tail > pull[spot]:
                    hosts[spot], pull[spot] = host, tail
