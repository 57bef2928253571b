"""Finding the frames of a movie in which the tip was not following the sample."""

from collections.abc import Iterable, Mapping

import numpy as np

from engine.afm.formats import Movie
from engine.afm.stack import Stack
from engine.running.progress import Progress, silent

_MOST_RANGES = 12


def unusable_frames(movie: Movie | Stack, *, progress: Progress = silent) -> dict[int, str]:
    """The reason for each unusable frame, by its number. Frames are judged against the movie's typical one."""
    movie = Movie.of(movie)
    if min(movie.shape[1:]) < 3:
        return {}
    measures = []
    for start, chunk in movie.chunks():
        progress(start / len(movie), "Checking the frames")
        measures.append(_measure(chunk.heights))
    stuck, jumps, relief, noise = np.concatenate(measures, axis=1)
    # Lines at one value mean saturation only where there is noise: a simulated support has none.
    is_noisy = np.mean((stuck < 0.02) & (noise > 0)) > 0.1
    is_flat = stuck > 0.1 if is_noisy else stuck == 1
    if is_flat.all():
        return dict.fromkeys(range(len(movie)), "flat or saturated")
    usual_jumps, usual_relief, usual_noise = (np.quantile(each[~is_flat], 0.4) for each in (jumps, relief, noise))
    faults = {
        "much noisier than the rest": noise > max(3 * usual_noise, 0.5 * usual_relief),
        "the tip lost the surface": jumps > max(4 * usual_jumps, 3 * usual_relief),
        "flat or saturated": is_flat,
    }
    return dict(sorted({int(frame): why for why, found in faults.items() for frame in np.flatnonzero(found)}.items()))


def frame_ranges(frames: Iterable[int]) -> str:
    """Frame numbers for people, as in "3, 22-31"."""
    numbers = np.array(sorted(frames))
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RANGES])
    return f"{listed} and more" if len(runs) > _MOST_RANGES else listed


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
