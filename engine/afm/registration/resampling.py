"""Reading frames at rotated and shifted positions, and smoothing or shrinking them."""

from dataclasses import replace

import numba
import numpy as np

from engine.afm.registration.poses import Poses
from engine.afm.stack import Stack
from engine.running.parallel import over_cores

PIXELS_AT_ONCE = 2**21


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

    total, count = np.sum(over_cores(totals, len(frames), chunk=max(1, PIXELS_AT_ONCE // 8 // len(points_nm))), axis=0)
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
        _sample(heights, indices[start:stop], motion[start:stop], points, fills, values[start:stop])

    over_cores(run, len(indices), chunk=max(1, 2**17 // len(points_nm)))
    return values


@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"}, inline="always")
def _cubic_weights(t: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Keys' interpolation weights for the four pixels around a fraction `t`."""
    half, one = np.float32(0.5), np.float32(1)
    rest = one - t
    first, last = -half * t * rest * rest, -half * t * t * rest
    return first, rest - first - first + last, t - last - last + first, last


@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _sample(
    heights: np.ndarray, frames: np.ndarray, motion: np.ndarray, points: np.ndarray, fill: np.ndarray, out: np.ndarray
) -> None:
    rows, cols = heights.shape[1], heights.shape[2]
    # A border of repeated pixels lets every point read a 4 x 4 block without a check.
    stride = cols + 4
    padded = np.empty((rows + 4) * stride, np.float32)
    count = points.shape[1]
    corner, weights = np.empty(count, np.int32), np.empty((8, count), np.float32)
    low, right, top = np.float32(-0.5), np.float32(cols - 0.5), np.float32(rows - 0.5)
    for index in range(len(frames)):
        if index == 0 or frames[index] != frames[index - 1]:
            for row in range(rows + 4):
                source, target = heights[frames[index], min(max(row - 2, 0), rows - 1)], padded[row * stride :]
                for col in range(cols):
                    target[col + 2] = source[col]
                target[0] = target[1] = source[0]
                target[cols + 2] = target[cols + 3] = source[cols - 1]
        cos, sin, dx, dy = motion[index, 0], motion[index, 1], motion[index, 2], motion[index, 3]
        for point in range(count):
            x = cos * points[0, point] - sin * points[1, point] + dx
            y = sin * points[0, point] + cos * points[1, point] + dy
            inside = (x >= low) & (x <= right) & (y >= low) & (y <= top)
            left, below = np.floor(x), np.floor(y)
            corner[point] = (np.int32(below) + 1) * stride + np.int32(left) + 1 if inside else -1
            weights[0, point], weights[1, point], weights[2, point], weights[3, point] = _cubic_weights(x - left)
            weights[4, point], weights[5, point], weights[6, point], weights[7, point] = _cubic_weights(y - below)
        for point in range(count):
            value = fill[point]
            if corner[point] >= 0:
                value = np.float32(0)
                for row in range(4):
                    line = np.float32(0)
                    for col in range(4):
                        line += weights[col, point] * padded[np.uint32(corner[point] + row * stride + col)]
                    value += weights[4 + row, point] * line
            out[index, point] = value


def gaussian_weights(to_nm: np.ndarray, from_nm: np.ndarray, sigma_nm: float) -> np.ndarray:
    """The matrix that takes Gaussian averages, centred at `to_nm`, of samples at `from_nm` along one axis."""
    squares = ((to_nm[:, None] - from_nm) / sigma_nm) ** 2
    weights = np.exp(-0.5 * (squares - squares.min(axis=1, keepdims=True)).clip(max=60))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def filtered(heights: np.ndarray, along_y: np.ndarray, along_x: np.ndarray) -> np.ndarray:
    """Each frame multiplied by a matrix along each axis."""
    result = np.empty((len(heights), len(along_y), len(along_x)), np.float32)
    step = max(1, PIXELS_AT_ONCE // heights[0].size)
    for start in range(0, len(heights), step):
        part = heights[start : start + step]
        narrowed = (part.reshape(-1, part.shape[2]) @ along_x.T).reshape(len(part), part.shape[1], -1)
        np.matmul(along_y, narrowed, out=result[start : start + step])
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
