"""Reading frames at rotated and shifted positions, and smoothing or shrinking them."""

import math
from dataclasses import replace

import numba
import numpy as np
from numba.extending import register_jitable

from engine.afm.registration.poses import Poses
from engine.afm.stack import Stack
from engine.running.parallel import over_cores
from engine.running.simd import WIDTH, Vector, load, load_fours, spread, store, where

PIXELS_AT_ONCE = 2**18


def apply_poses(stack: Stack, poses: Poses, *, fill_nm: float | None = None) -> Stack:
    """The frames brought onto the reference, by bicubic interpolation.

    Pixels that a frame did not cover get `fill_nm`, or else the registered mean's height there.
    """
    fill = registered_mean(stack, poses).heights.ravel() if fill_nm is None else fill_nm
    heights = sample(stack, np.arange(len(stack)), poses, grid_points(stack.heights.shape[1:], stack.pixel_nm), fill)
    return replace(stack, heights=heights.reshape(stack.heights.shape))


def registered_mean(stack: Stack, poses: Poses, frames: np.ndarray | None = None) -> Stack:
    """The mean of the usable frames, or those at the indices `frames`, on the reference. `poses` covers all frames."""
    chosen = np.flatnonzero(stack.usable) if frames is None else frames
    shape = stack.heights.shape[1:]
    mean = mean_at(stack, chosen, poses.take(chosen), grid_points(shape, stack.pixel_nm))
    return stack.as_image(mean.reshape(shape))


def mean_at(stack: Stack, frames: np.ndarray, poses: Poses, points_nm: np.ndarray) -> np.ndarray:
    """The mean height at each point of the reference, over the frames that cover it."""

    def totals(start: int, stop: int) -> np.ndarray:
        values = sample(stack, frames[start:stop], poses.take(slice(start, stop)), points_nm, np.nan)
        covered = ~np.isnan(values)
        return np.array([values.sum(axis=0, where=covered), covered.sum(axis=0)])

    total, count = np.sum(over_cores(totals, len(frames), chunk=max(1, PIXELS_AT_ONCE // len(points_nm))), axis=0)
    mean = total / np.maximum(count, 1)
    if count.any():
        mean[count == 0] = np.percentile(mean[count > 0], 10)
    return mean.astype(np.float32)


def grid_points(shape: tuple[int, ...], pixel_nm: float) -> np.ndarray:
    """The (x, y) of each pixel of an image, row by row, from its centre."""
    y, x = ((np.arange(side) - (side - 1) / 2) * pixel_nm for side in shape)
    return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)


def sample(
    stack: Stack, frames: np.ndarray, poses: Poses, points_nm: np.ndarray, fill: np.ndarray | float
) -> np.ndarray:
    """Heights (frame, point) at points of the reference, for `frames` in the matching `poses`.

    A point outside its frame gets `fill`: one height, or one for each point.
    """
    if len(points_nm) < WIDTH:
        repeated = np.arange(WIDTH) % len(points_nm)
        fills = np.broadcast_to(fill, len(points_nm))[repeated]
        return sample(stack, frames, poses, points_nm[repeated], fills)[:, : len(points_nm)]
    radians = np.radians(poses.angle_deg)
    centre = (np.array(stack.heights.shape[:0:-1]) - 1) / 2
    motion = np.column_stack([np.cos(radians), np.sin(radians), poses.shift_nm / stack.pixel_nm + centre])
    motion, points = motion.astype(np.float32), np.array(points_nm.T / stack.pixel_nm, np.float32, order="C")
    fills = np.full(len(points_nm), fill, np.float32)
    indices = np.array(frames, np.int64)
    values = np.empty((len(indices), len(points_nm)), np.float32)
    heights = stack.heights.view()
    heights.flags.writeable = False  # one compiled signature, whether or not the stack is read-only

    def run(start: int, stop: int) -> None:
        padded = np.empty((heights.shape[1] + 4, heights.shape[2] + 4), np.float32)
        _sample(heights, indices[start:stop], motion[start:stop], points, fills, padded, values[start:stop])

    over_cores(run, len(indices), chunk=max(1, PIXELS_AT_ONCE // len(points_nm)))
    return values


@register_jitable(forceinline=True)
def _cubic_weights(t: Vector) -> Vector:
    """Keys' interpolation weights for the four pixels around a fraction `t`."""
    rest = 1 - t
    first, last = -0.5 * t * rest * rest, -0.5 * t * t * rest
    return first, rest - first - first + last, t - last - last + first, last


@numba.njit(cache=True, nogil=True, _nrt=False)
def _sample(
    heights: np.ndarray,
    frames: np.ndarray,
    motion: np.ndarray,
    points: np.ndarray,
    fill: np.ndarray,
    padded: np.ndarray,
    out: np.ndarray,
) -> None:
    """`padded` takes a frame with a border of repeated pixels, so that every point reads 4 x 4 without a check."""
    rows, cols, stride, count = heights.shape[1], heights.shape[2], padded.shape[1], points.shape[1]
    for index in range(len(frames)):
        for row in range(rows + 4 if index == 0 or frames[index] != frames[index - 1] else 0):
            source, target = heights[frames[index], min(max(row - 2, 0), rows - 1)], padded[row]
            for col in range(cols):
                target[col + 2] = source[col]
            target[0] = target[1] = source[0]
            target[cols + 2] = target[cols + 3] = source[cols - 1]
        cos, sin, dx, dy = motion[index, 0], motion[index, 1], motion[index, 2], motion[index, 3]
        for step in range(0, count, WIDTH):
            at = min(step, count - WIDTH)  # the last few overlap those before
            across, up = load(points, at), load(points, count + at)
            x, y = cos * across - sin * up + dx, sin * across + cos * up + dy
            inside = (x >= -0.5) & (cols - 0.5 >= x) & (y >= -0.5) & (rows - 0.5 >= y)
            left, below = where(inside, math.floor(x), 0), where(inside, math.floor(y), 0)
            along_x, along_y, value = _cubic_weights(x - left), _cubic_weights(y - below), spread(0)
            for row in range(4):
                a, b, c, d = load_fours(padded, (row + 1) * stride + 1, stride, below, left)
                value = value + along_y[row] * (a * along_x[0] + b * along_x[1] + c * along_x[2] + d * along_x[3])
            store(out, index * count + at, where(inside, value, load(fill, at)))


def gaussian_weights(to_nm: np.ndarray, from_nm: np.ndarray, sigma_nm: float) -> np.ndarray:
    """The matrix that takes Gaussian averages, centred at `to_nm`, of samples at `from_nm` along one axis."""
    squares = ((to_nm[:, None] - from_nm) / sigma_nm) ** 2
    weights = np.exp(-0.5 * (squares - squares.min(axis=1, keepdims=True)).clip(max=60))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def filtered(heights: np.ndarray, along_y: np.ndarray, along_x: np.ndarray) -> np.ndarray:
    """Each frame multiplied by a matrix along each axis."""
    result = np.empty((len(heights), len(along_y), len(along_x)), np.float32)

    def run(start: int, stop: int) -> None:
        part = heights[start:stop]
        narrowed = (part.reshape(-1, part.shape[2]) @ along_x.T).reshape(len(part), part.shape[1], -1)
        np.matmul(along_y, narrowed, out=result[start:stop])

    over_cores(run, len(heights), chunk=max(1, PIXELS_AT_ONCE // heights[0].size))
    return result


def coarsened(stack: Stack, pixel_nm: float) -> Stack:
    """The stack averaged onto larger pixels about the same centre; itself if they would hardly be larger."""
    if pixel_nm <= 1.05 * stack.pixel_nm:
        return stack
    matrices = []
    for side in stack.heights.shape[1:]:
        fewer = max(2, round(side * stack.pixel_nm / pixel_nm))
        old, new = ((np.arange(n) - (n - 1) / 2) * step for n, step in ((side, stack.pixel_nm), (fewer, pixel_nm)))
        matrices.append(gaussian_weights(new, old, 0.5 * pixel_nm))
    return Stack(filtered(stack.heights, *matrices), pixel_nm, source=stack.source)
