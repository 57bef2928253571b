"""Finding the frames of a movie in which the tip was not following the sample."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from engine.afm.formats import Movie
from engine.afm.formats.gaps import MISSING_DATA, frame_ranges
from engine.afm.formats.movie import runs
from engine.afm.movies.images import measured_blocks
from engine.afm.spoilt_frames import NOISY, SATURATED, TIP_LOST, USUAL
from engine.afm.stack import Stack
from engine.running.progress import Progress, silent


class Screening(NamedTuple):
    """What a pass through a movie found.

    `spoilt` and `absent` give reasons by frame: the first are judged from the heights, and the second have nothing
    to use or were saved as left out. `incomplete` frames lack data, whether or not some of them can be used.
    """

    spoilt: dict[int, str]
    absent: dict[int, str]
    incomplete: list[int]
    mended_pixels: int


def unusable_frames(movie: Movie | Stack, *, progress: Progress = silent) -> dict[int, str]:
    """The reason for each unusable frame, by its number. Frames are judged against the movie's typical one."""
    found = screen(Movie.of(movie), progress)
    return dict(sorted((found.spoilt | found.absent).items()))


def screen(movie: Movie, progress: Progress) -> Screening:
    measures, mended_pixels = np.full((4, len(movie)), np.nan), 0
    absent: dict[int, str] = {}
    incomplete: list[int] = []
    for start, stop in runs(movie.shape, 0, len(movie)):
        progress(start / len(movie), "Checking the frames")
        heights, pixels, missing = movie.read_mended(start, stop)
        mended_pixels += pixels
        if min(movie.shape[1:]) >= 3:
            measures[:, start:stop] = _measure(heights)
        if missing is None:
            continue
        for at in np.flatnonzero(missing.any(axis=(1, 2))).tolist():
            incomplete.append(start + at)
            if blocks := measured_blocks(missing[at]):
                measures[:, start + at] = _measure(heights[at][blocks[0]][None])[:, 0]
            else:
                absent[start + at] = MISSING_DATA
    saved = enumerate(np.asarray(movie.table.get("left_out", ())).tolist())
    has_gaps = set(incomplete)  # what was measured of those can be used here
    absent |= {frame: why for frame, why in saved if why and not (why == MISSING_DATA and frame in has_gaps)}
    measures[:, list(absent)] = np.nan
    judged = np.flatnonzero(np.isfinite(measures[0]))
    spoilt = {int(judged[at]): why for at, why in _spoilt(*measures[:, judged]).items()} if len(judged) else {}
    return Screening(spoilt, absent, incomplete, mended_pixels)


def _spoilt(stuck: np.ndarray, jumps: np.ndarray, relief: np.ndarray, noise: np.ndarray) -> dict[int, str]:
    # Lines at one value mean saturation only where there is noise: a simulated support has none.
    is_noisy = np.mean((stuck < 0.02) & (noise > 0)) > 0.1
    is_flat = stuck > 0.1 if is_noisy else stuck == 1
    if is_flat.all():
        return dict.fromkeys(range(len(stuck)), SATURATED)
    usual_jumps, usual_relief, usual_noise = (np.quantile(each[~is_flat], USUAL) for each in (jumps, relief, noise))
    faults = {
        NOISY: noise > max(3 * usual_noise, 0.5 * usual_relief),
        TIP_LOST: jumps > max(4 * usual_jumps, 3 * usual_relief),
        SATURATED: is_flat,
    }
    return dict(sorted({int(frame): why for why, found in faults.items() for frame in np.flatnonzero(found)}.items()))


def describe_left_out(reasons: Mapping[int, str], total: int) -> str:
    """A sentence on which frames were left out and why."""
    why = "; ".join(dict.fromkeys(reasons.values()))
    return f"{len(reasons):,} of {total:,} frames left out: {frame_ranges(reasons)} ({why})."


def _measure(heights: np.ndarray) -> np.ndarray:
    """For each frame: the share of lines at one value, the jumps between lines, the relief and the noise, in nm."""
    stuck = (heights.max(axis=2) == heights.min(axis=2)).mean(axis=1)
    line_means = heights.mean(axis=2, keepdims=True)
    jumps = np.diff(line_means[..., 0], axis=1).std(axis=1)
    some = slice(None, None, max(1, heights.shape[1] // 32))
    lines = heights[:, some] - line_means[:, some]
    relief = (lines - lines.mean(axis=1, keepdims=True)).std(axis=(1, 2))
    bends = np.sort(np.abs(np.diff(lines, 2, axis=2)).reshape(len(lines), -1), axis=1)
    return np.array([stuck, jumps, relief, 0.6 * bends[:, bends.shape[1] // 2]])
