"""Spikes and scars: what one or two scan lines show and their neighbours do not.

No tip can draw a real object so thin. Even the sharpest real peak raises the lines beside it, and is left alone.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numba
import numpy as np

from engine.afm.noise import noise_nm
from engine.afm.stack import Stack

NOISE_MULTIPLE = 5.0  # Gaussian noise stands this far above its neighbours in under one pixel of ten million
LEAST_SHARE = 0.05  # of the relief, for images without noise
FLANK_MULTIPLE = 2.0  # times the rise of the lines beside it: spares a Gaussian peak of σ = 0.6 pixels or more
SCAR_LENGTH = 7  # pixels that are averaged along a line, so that a faint scar stands out too
_CONTEXT = 3  # lines on either side
_PIXELS_AT_ONCE = 2**15  # so that the working copies stay in the cache


def without_spikes(stack: Stack) -> tuple[Stack, int]:
    """Levelled frames with spikes and scars replaced from the lines beside them, and the number of pixels replaced."""
    if min(stack.heights.shape[1:]) < 2 * _CONTEXT + 2:
        return stack, 0
    heights = stack.heights.copy()
    pixels = sum(_mend(image) for image in heights)
    return (replace(stack, heights=heights), pixels) if pixels else (stack, 0)


def _mend(image: np.ndarray) -> int:
    smooth = cv2.blur(image, (SCAR_LENGTH, 1))
    sample = np.sort(smooth.ravel()[:: smooth.size // 1024 | 1])
    support, least = sample[len(sample) // 4], LEAST_SHARE * (sample[-1 - len(sample) // 100] - sample[0]) + 1e-4
    some = slice(None, None, image.shape[1] // 32 | 1)
    spike_nm, scar_nm = (max(NOISE_MULTIPLE * noise_nm(each[:, some]), least) for each in (image, smooth))
    suspect = np.zeros((2, len(image)), bool)
    for lines, thickness, length, least_nm in (
        (image, 1, 1, spike_nm),
        (smooth, 1, SCAR_LENGTH // 2 + 1, scar_nm),  # the frame's edge may hide the rest
        (smooth, 2, SCAR_LENGTH // 2 + 1, spike_nm),
    ):
        _mark_lines(lines, thickness, length, np.float32(least_nm), suspect)
    (downwards, rows), at_once = np.nonzero(suspect), max(1, _PIXELS_AT_ONCE // image.shape[1])
    signs = (1 - 2 * downwards).astype(np.float32)
    patches = [
        patch
        for run in (slice(start, start + at_once) for start in range(0, len(rows), at_once))
        for patch in _patches(image, smooth, rows[run], signs[run], spike_nm, scar_nm, support)
    ]
    for _, where, heights in sorted(patches, key=lambda patch: patch[0]):
        image[where] = heights
    return sum(len(heights) for *_, heights in patches)


@numba.njit(cache=True, nogil=True, _nrt=False)
def _mark_lines(image: np.ndarray, thickness: int, length: int, least_nm: np.float32, suspect: np.ndarray) -> None:
    """Mark (upwards or downwards, row) where a fault of `length` pixels may start, by a bound on `_clearance`."""
    last, zero = len(image) - 1, np.float32(0)
    for row in range(len(image)):
        before, below, own = image[abs(row - 2)], image[abs(row - 1)], image[row]
        other, above = image[last - abs(last - row - thickness + 1)], image[last - abs(last - row - thickness)]
        after, rises, dips = image[last - abs(last - row - thickness - 1)], 0, 0
        for x in range(len(own)):
            flanks = np.float32(FLANK_MULTIPLE) * (below[x] - before[x] + above[x] - after[x])
            rise = min(own[x], other[x]) - max(below[x], above[x]) - max(flanks, zero)
            dip = min(below[x], above[x]) - max(own[x], other[x]) + min(flanks, zero)
            rises, dips = rises + (rise >= least_nm), dips + (dip >= least_nm)
        suspect[0, row] |= rises >= length
        suspect[1, row] |= dips >= length


def _patches(
    image: np.ndarray,
    smooth: np.ndarray,
    rows: np.ndarray,
    signs: np.ndarray,
    spike_nm: float,
    scar_nm: float,
    support: float,
) -> Iterator[tuple[tuple[int, int], tuple[np.ndarray, np.ndarray], np.ndarray]]:
    """For faults that start in these rows: their thickness and line within it, their pixels and the new heights."""
    near = np.abs(rows + np.arange(-_CONTEXT + 1, _CONTEXT + 1)[:, None])
    near = np.minimum(near, 2 * (len(image) - 1) - near)
    all_lines, all_smooth = image[near] * signs[:, None], smooth[near] * signs[:, None]  # all then point upwards
    along = np.ones((1, SCAR_LENGTH), np.uint8)
    for thickness, least_nm in ((1, scar_nm), (2, spike_nm)):
        clearance = _clearance(all_smooth, thickness)
        suspect = cv2.morphologyEx((clearance > least_nm).view(np.uint8), cv2.MORPH_OPEN, along).any(axis=1)
        if thickness == 1:
            alone = _clearance(all_lines, 1)
            suspect |= alone.max(axis=1) > spike_nm
        if not len(chosen := np.flatnonzero(suspect)):
            continue
        lines, clearance, upright = all_lines[:, chosen], clearance[chosen], signs[chosen] > 0
        below, above = lines[1], lines[2 + thickness]
        rougher = np.maximum(NOISE_MULTIPLE * _local_noise(below, above) / spike_nm, 1)
        found = cv2.morphologyEx((clearance > rougher * least_nm).view(np.uint8), cv2.MORPH_OPEN, along)
        excess = lines[2 : 2 + thickness].min(axis=0) - (below + above) / 2
        found &= excess > cv2.dilate(clearance, along) / 3  # averaging has drawn each scar out past its ends
        scars = cv2.dilate(found, np.ones((1, 2 * SCAR_LENGTH + 1), np.uint8))
        if thickness == 1:
            found |= alone[chosen] > rougher * spike_nm
        # A real crevice can be as narrow as a scar, but does not reach under the support.
        is_deep = (lines[2] > spike_nm / 1.5 - support) | (all_smooth[2, chosen] > scar_nm - support)
        found &= (upright | (is_deep & (found > 0)).any(axis=1))[:, None]
        # Where a scar crosses a flank, it stands less clear.
        is_raised = excess > spike_nm / 2
        line, col = np.nonzero(found | (scars & is_raised & found.any(axis=1, keepdims=True)))
        below, above = below[line, col], above[line, col]
        for step in range(thickness):
            between = (below + (above - below) * (step + 1) / (thickness + 1)) * np.where(upright[line], 1, -1)
            yield (thickness, step), (near[2 + step, chosen[line]], col), between


def _local_noise(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The noise along the lines on either side, near each pixel. It is often higher on a molecule than beside it."""
    bends = sum(np.abs(cv2.filter2D(line, -1, np.array([[1, -2, 1]], np.float32))) for line in (below, above))
    return cv2.blur(np.asarray(bends), (2 * SCAR_LENGTH + 1, 1)) / 2 * (np.pi / 12) ** 0.5


def _clearance(lines: np.ndarray, thickness: int) -> np.ndarray:
    """How far the lines from index 2 of (line, candidate, x) stand above both neighbours, less what a peak would."""
    before, below, above, after = (lines[at] for at in (0, 1, 2 + thickness, 3 + thickness))
    # Diagonal neighbours count, or the outermost pixel of a steep particle would stand alone.
    beside = cv2.dilate(np.maximum(below, above), np.ones((1, 3), np.uint8))
    flanks = (below - before + above - after).clip(0)
    return lines[2 : 2 + thickness].min(axis=0) - beside - FLANK_MULTIPLE * flanks
