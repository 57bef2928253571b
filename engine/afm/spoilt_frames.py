"""Finding the frames of a stack that the scan spoilt, which would pass for a state, a peak or a second apex.

A frame may be unlike the others because its molecule is, so only marks that no molecule leaves count: whole lines that
leave the support, lines without noise, and noise above the relief. `movies.screening` is more lenient with offsets
between lines, since its frames are levelled next.
"""

from dataclasses import replace

import numpy as np

from engine.afm.stack import Stack

TIP_LOST, SATURATED, NOISY = "the tip lost the surface", "flat or saturated", "much noisier than the rest"
USUAL = 0.4  # the quantile that stands for the typical frame, so that half of them may be spoilt

_PIECES = 8  # of a line, which rests on the lowest of their means; also the smallest side that is judged
_SPOILT_LINES = 0.1  # of a frame's; with fewer, such as one scar, it still shows its molecule
_UNEVEN_MULTIPLE, _UNEVEN_SHARE = 4.0, 0.5  # of the typical frame's unevenness, and of its relief
_COLUMNS_MULTIPLE = 2.5  # of the columns' unevenness
_MARGIN = 0.3  # of the lines; an alignment, or a crop at a movie's edge, may pad so many with one value
_FAR_MULTIPLE = 3.0  # of the relief; a blank frame nearer to the support than this does no harm
_NOISE_MULTIPLE = 3.0  # of the typical frame's
_BARE_SHARE = 0.02  # of the pixels at the very same lowest height, in a simulation without noise
_SURVEYED_FRAMES, _NOISE_LINES, _PIXELS_AT_ONCE = 64, 6, 2**20


def screened(stack: Stack, spoilt: dict[int, str] | None = None) -> Stack:
    """The stack with its `spoilt_frames` left out, each with the reason."""
    if not (spoilt := spoilt_frames(stack) if spoilt is None else spoilt):
        return stack
    reasons = stack.frame_table.get("left_out", np.full(len(stack), "")).tolist()
    return replace(stack, left_out=np.array([spoilt.get(frame, why) for frame, why in enumerate(reasons)]))


def spoilt_frames(stack: Stack) -> dict[int, str]:
    """The reason for each, by its number. Left-out frames are not judged, and the result ignores the frames' order."""
    heights, used = stack.heights, np.flatnonzero(stack.usable)
    if min(heights.shape[1:]) < _PIECES:
        return {}
    step = max(1, _PIXELS_AT_ONCE // heights[0].size)
    with np.errstate(invalid="ignore", over="ignore"):
        measures = np.hstack([_measures(heights[start : start + step]) for start in range(0, len(heights), step)])
    # Heights that are not finite are refused later, by their frame.
    if len(used) < 3 or not np.isfinite(measures := measures[:, used]).all():
        return {}
    level, uneven, noise, stuck = measures
    if not (has_relief := stuck < 1).any():
        return {}
    ranked = used[has_relief][np.lexsort(measures[:2, has_relief])]
    survey = heights[ranked[:: -(-len(ranked) // _SURVEYED_FRAMES)]]
    if not np.isfinite(survey).all():
        return {}
    relief = np.quantile(_relief(survey), USUAL)

    least_nm = max(_UNEVEN_MULTIPLE * np.quantile(uneven[has_relief], USUAL), _UNEVEN_SHARE * relief)
    if (is_lost := uneven > least_nm).any():
        is_lost[is_lost] = _is_no_molecule(heights, used[is_lost], used[~is_lost], uneven[is_lost], least_nm)
    is_noisy = noise > max(_NOISE_MULTIPLE * np.quantile(noise[has_relief], USUAL), relief)
    is_noisy[is_noisy] = noise[is_noisy] > _relief(heights[used[is_noisy]]) / 2
    bare = (survey == survey.min(axis=(1, 2), keepdims=True)).mean(axis=(1, 2))
    has_noise = np.quantile(bare, USUAL) < max(_BARE_SHARE, 1.5 / survey[0].size)
    is_cut_short = has_noise & (stuck > _MARGIN + np.quantile(stuck[has_relief], USUAL))
    is_far = np.abs(level - np.median(level[has_relief])) > _FAR_MULTIPLE * relief
    faults = {NOISY: is_noisy, TIP_LOST: is_lost & ~is_noisy, SATURATED: np.where(has_relief, is_cut_short, is_far)}
    spoilt = {frame: why for why, found in faults.items() for frame in used[found].tolist()}
    return dict(sorted(spoilt.items())) if len(spoilt) < len(used) else {}


def _is_no_molecule(
    heights: np.ndarray, suspects: np.ndarray, others: np.ndarray, uneven: np.ndarray, least_nm: float
) -> np.ndarray:
    """Whether uneven lines are raised to their very ends, and more than columns are.

    A molecule that is longer than the frame, and rotates, fills the columns of about as many frames as the lines.
    """
    columns = _unevenness(_floors(heights.transpose(0, 2, 1)))
    as_many = np.sort(columns[others])[::-1][min(len(suspects), len(others)) // 4]
    to_the_ends = _unevenness(heights[suspects].min(axis=2)) > np.maximum(uneven / 2, least_nm)
    return to_the_ends & (uneven > _COLUMNS_MULTIPLE * np.maximum(columns[suspects], as_many))


def _measures(heights: np.ndarray) -> np.ndarray:
    """For each frame: its lines' level and unevenness and its noise, in nm, and the share of lines at one value."""
    floors, rows = _floors(heights), heights.shape[1]
    lines = heights[:, rows // (2 * _NOISE_LINES) :: max(1, rows // _NOISE_LINES)]
    bends = np.sort(np.abs(np.diff(lines, 2, axis=2)).reshape(len(lines), -1), axis=1)
    stuck = heights[..., 0] == heights[..., heights.shape[2] // 2]
    stuck[stuck] = (heights[stuck] == heights[..., :1][stuck]).all(axis=1)
    return np.array([floors.mean(axis=1), _unevenness(floors), 0.6 * bends[:, bends.shape[1] // 2], stuck.mean(axis=1)])


def _floors(heights: np.ndarray) -> np.ndarray:
    """The height (frame, line) on which each line rests. A particle does not raise it unless it fills the line."""
    pieces = np.arange(heights.shape[2]) * _PIECES // heights.shape[2] == np.arange(_PIECES)[:, None]
    means = (pieces / pieces.sum(axis=1, keepdims=True)).astype(np.float32)
    return (means @ heights.transpose(0, 2, 1)).min(axis=1)


def _unevenness(floors: np.ndarray) -> np.ndarray:
    """The range of each frame's floors about their tilt, without the highest and the lowest few."""
    y = np.linspace(-1, 1, floors.shape[1], dtype=np.float32)
    ordered, few = np.sort(floors - np.outer(floors @ y / (y @ y), y), axis=1), int(_SPOILT_LINES * len(y))
    return ordered[:, -1 - few] - ordered[:, few]


def _relief(heights: np.ndarray) -> np.ndarray:
    """The standard deviation of each frame, but for its lines' offsets and their tilt."""
    lines, x = heights - heights.mean(axis=2, keepdims=True), np.linspace(-1, 1, heights.shape[2], dtype=np.float32)
    return (lines - (lines.mean(axis=1) @ x / (x @ x))[:, None, None] * x).std(axis=(1, 2))
