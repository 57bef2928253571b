"""Pair counts without the pairs that one dye makes by blinking again.

Pairs with one localisation early in the recording and the other late are of different dyes, provided that a dye's
blinks all fall within the gap between the two parts. The gap is measured from how far apart in time neighbours are.
"""

import numpy as np

from engine.smlm.crowded_pairs import quick_pair_counts
from engine.smlm.mixture.strips import nearest_rows
from engine.smlm.preparation.blinks import tile_lots

_NEIGHBOURS = 8
_MOST_SAMPLED, _TILE_NM = 10_000, 1000.0
_FEWEST_POINTS = 200
_LEAST_REPEATS = 0.05  # of the pairs of neighbours; fewer show no blinking in the frames
_SURE = 3.0  # over the root of the points; the largest chance gap between two distributions is about 1
_HELD = 0.95  # of the repeats. The rest count only if they also straddle the gap
_LONGEST_LAG = 0.5  # as a quantile of the lags between any two points: about 30% of an even recording
_LEVEL_BY = 0.6  # of that lag; dyes whose repeats go on longer blink throughout the recording


def blink_span(xy: np.ndarray, frames: np.ndarray) -> float:
    """The frames within which a dye's blinks fall; NaN if the frames show no repeats, or no end to them."""
    if len(xy) < _FEWEST_POINTS or not np.isfinite(frames).all():
        return np.nan
    if len(xy) > _MOST_SAMPLED:
        lots = tile_lots(xy, _TILE_NM)
        chosen = lots <= np.quantile(lots[:: len(xy) // _MOST_SAMPLED], _MOST_SAMPLED / len(xy))
        xy, frames = xy[chosen], frames[chosen]
    probes = np.arange(0, len(xy), 1 + len(xy) // _MOST_SAMPLED)
    nearest = nearest_rows(xy, xy[probes], min(_NEIGHBOURS + 1, len(xy)))[1][:, 1:]
    others = np.random.default_rng(0).integers(len(xy), size=nearest.shape)
    close, anywhere = (np.sort(np.abs(frames[rows] - frames[probes, None]), axis=None) for rows in (nearest, others))
    lags = np.unique(anywhere[: int(_LONGEST_LAG * len(anywhere))])
    beyond_close, beyond_any = (1 - each.searchsorted(lags, "right") / len(each) for each in (close, anywhere))
    if not beyond_any[-1]:
        return np.nan
    # Past the last repeat, close pairs are a steady share of what any pairs give; the rest of them are repeats.
    repeats = 1 - beyond_close / beyond_any
    noise = 1 / np.sqrt(len(probes))
    if repeats[-1] < max(_LEAST_REPEATS, _SURE * noise):
        return np.nan
    span = float(lags[np.argmax(repeats >= _HELD * repeats[-1] - noise)])
    return max(span, 1.0) if span <= _LEVEL_BY * lags[-1] else np.nan


def pairs_without_repeats(
    xy: np.ndarray, frames: np.ndarray, groups: np.ndarray, count: int, edges_nm: np.ndarray, span: float
) -> np.ndarray:
    """What `pair_counts` would give each of `count` groups if all its pairs were like those across the gap."""
    late = frames > (middle := np.median(frames)) + span / 2
    kept = late | (frames < middle - span / 2)
    xy, halves = xy[kept], 2 * groups[kept] + late[kept]

    def counted(labels: np.ndarray, rows: int) -> np.ndarray:
        counts = quick_pair_counts(xy, edges_nm, groups=labels)
        return np.pad(counts, ((0, rows - len(counts)), (0, 0)))

    across = counted(halves // 2, count) - counted(halves, 2 * count).reshape(count, 2, -1).sum(axis=1)
    possible = np.bincount(halves, minlength=2 * count).reshape(count, 2).prod(axis=1)
    sizes = np.bincount(groups, minlength=count)
    scale = np.where(sizes > 1, sizes * (sizes - 1) / 2 / np.where(possible > 0, possible, np.nan), 0)
    return np.asarray(across * scale[:, None])
