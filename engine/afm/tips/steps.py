"""The moments at which a movie's images change abruptly and lastingly. Whether the tip is the cause is asked later."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.survey import on_support

_CYCLES = 6  # the highest spatial frequency along each axis, in steps of a frame's width
_FINEST_STEP = 48  # pixels; wider frames skip frequencies
_FRAMES_AT_ONCE = 2048
_FLOOR = 0.15  # of the top; what is lower is mostly the support's noise
_OUTLIER = 4.0  # standard deviations


def find_steps(stack: Stack, frames: np.ndarray, moment: np.ndarray) -> list[int]:
    """The first moment after each step, the clearest first. `moment` ranks the times of `frames`, from 0."""
    count = int(moment.max()) + 1
    if count < 2 * thresholds.SHORTEST_STRETCH:
        return []
    amplitudes = np.concatenate(
        [_amplitudes(stack.heights[frames[at : at + _FRAMES_AT_ONCE]]) for at in range(0, len(frames), _FRAMES_AT_ONCE)]
    )
    scores, sizes = _whitened(amplitudes, thresholds.STEP_COMPONENTS), np.bincount(moment)
    series = np.column_stack([np.bincount(moment, score) / sizes for score in scores.T]).clip(-_OUTLIER, _OUTLIER)
    # A tip that changes and changes back makes no step in the whole movie, so overlapping parts are searched too.
    lengths = [
        count // parts for parts in (1, 2, 4, 8) if parts == 1 or count // parts >= 6 * thresholds.SHORTEST_STRETCH
    ]
    runs = [(start, start + length) for length in lengths for start in range(0, count - length + 1, length // 2)]
    steps: list[int] = []
    for _, step in sorted(filter(None, (_best_step(series, *run) for run in runs)), reverse=True):
        if all(abs(step - other) >= thresholds.SHORTEST_STRETCH for other in steps):
            steps.append(step)
    return steps[: thresholds.MOST_CHANGES]


def volume_jump(stack: Stack, frames: np.ndarray, moment: np.ndarray, step: int) -> float:
    """By how much the images' volume grows at the moment `step`, as a share of the smaller volume.

    It is 0 unless it stands out from the jumps at the other moments of `frames`, as part of a drift does not.
    """
    heights = on_support(stack.heights[frames])
    raised = (heights - _FLOOR * np.median(heights.max(axis=(1, 2)))).clip(0).sum(axis=(1, 2))
    first, near = moment.min(), thresholds.ABRUPT_FRAMES
    volumes = np.bincount(moment - first, raised) / np.bincount(moment - first)
    levels = np.median(sliding_window_view(volumes, near), axis=1)
    jumps, at = levels[near:] - levels[:-near], step - first - near
    others = jumps[np.abs(np.arange(len(jumps)) - at) >= near]
    if abs(jumps[at]) <= thresholds.CLEAR_JUMP * np.sqrt(np.mean(others**2)):
        return 0.0
    return float(jumps[at] / max(min(levels[at], levels[at + near]), 1e-9))


def _amplitudes(heights: np.ndarray) -> np.ndarray:
    """Fourier amplitudes at low frequencies, which do not change when the molecule wanders."""
    count, rows, cols = heights.shape
    phase_x, phase_y = (
        2 * np.pi * np.outer(np.arange(side), cycles) * max(1, side // _FINEST_STEP) / side
        for side, cycles in ((cols, np.arange(_CYCLES + 1)), (rows, np.arange(-_CYCLES, _CYCLES + 1)))
    )
    waves_x = np.exp(1j * phase_x).astype(np.complex64).view(np.float32)
    lines = (heights.reshape(-1, cols) @ waves_x).view(np.complex64).reshape(count, rows, -1)
    spectra = np.tensordot(lines, np.exp(1j * phase_y).astype(np.complex64), (1, 0))
    return np.abs(spectra).reshape(count, -1)[:, _CYCLES + 1 :]  # without the mean height, or any twice


def _whitened(values: np.ndarray, most: int) -> np.ndarray:
    centred = (values - values.mean(axis=0)).astype(float)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(values))
    most = min(most, max(len(values) // 8, 1))
    return centred @ (axes[:, -most:] / np.sqrt(variances[-most:].clip(0) + 1e-9 * variances[-1] + 1e-12))


def _best_step(series: np.ndarray, start: int, stop: int) -> tuple[float, int] | None:
    """The share of variance that the run's best step explains (CUSUM), and its moment, if it is abrupt and lasts."""
    own, least, near = series[start:stop], thresholds.SHORTEST_STRETCH, thresholds.ABRUPT_FRAMES
    before = np.arange(least, len(own) - least + 1)
    sums = np.cumsum(_whitened(own, own.shape[1]), axis=0)[before - 1]
    shares = (sums**2).sum(axis=1) / (before * (len(own) - before))
    if shares.max() < thresholds.STEP_SHARE:
        return None
    step = start + int(before[shares.argmax()])
    # The whole movie along the step's direction, from 0 before it to 1 after.
    direction = np.linalg.lstsq(own - own.mean(axis=0), np.arange(start, stop) >= step, rcond=1e-4)[0]
    along = series @ direction
    low, high = np.median(along[start:step]), np.median(along[step:stop])
    along = (along - low) / max(high - low, 1e-12)
    if np.median(along[step : step + near]) - np.median(along[step - near : step]) < thresholds.ABRUPT_SHARE:
        return None
    level = np.convolve(along, np.ones(near) / near, "valid")
    switches = np.count_nonzero(np.diff(level[np.abs(level - 0.5) > 0.3] > 0.5))
    return (float(shares.max()), step) if switches <= thresholds.MOST_CHANGES else None
