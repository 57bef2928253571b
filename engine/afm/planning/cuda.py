"""The observer's inner steps on the GPU. Each gives what its namesake in `recording` or `likelihood` does."""

from typing import Any

import numpy as np
from numba import cuda

from engine.afm.offload import runtime
from engine.afm.offload.runtime import DeviceArray, to_device, xp
from engine.afm.planning.likelihood import HOPELESS, SHORTLIST, rough_exp
from engine.afm.planning.recording import between, record_line

THREADS = 128
_GATHERED = 2**26  # numbers at once


def record(images: DeviceArray, step_nm: float, shown: DeviceArray, poses: DeviceArray, *rest: Any) -> None:
    images, shown, poses = map(to_device, (images, shown, poses))  # each layout would compile anew
    _launch(record_lines, len(shown) * rest[-1].shape[1], images, step_nm, shown, poses, *rest)


def values_at(images: DeviceArray, shown: DeviceArray, places: DeviceArray) -> DeviceArray:
    """The images may have one more axis at the end, which the values then have too."""
    layers = to_device(images).reshape(*images.shape[:3], -1)
    values = xp.empty((*places.shape[:2], layers.shape[3]), np.float32)
    _launch(interpolate, values.size, layers, shown, to_device(places), values)
    return values.reshape(*places.shape[:2], *images.shape[3:])


def shortlist(
    powers: DeviceArray, terms: DeviceArray, nodes: np.ndarray, around: np.ndarray
) -> tuple[DeviceArray, DeviceArray]:
    """One product with all poses takes less time than a call for each node would."""
    poses = to_device(around)[nodes]
    scores = (powers @ terms.T)[xp.arange(len(nodes))[:, None, None], poses]
    behind = scores - scores.max(axis=2, keepdims=True)
    shares = xp.where(behind > -HOPELESS, rough_exp(behind.clip(-HOPELESS, 0)), np.float32(0))
    best = xp.argsort(-behind, axis=2)[:, :, :SHORTLIST]
    own = xp.take_along_axis(shares, best, 2)
    return xp.where(own > 0, xp.take_along_axis(poses, best, 2), -1), xp.log(shares.sum(axis=2) / own.sum(axis=2))


def log_likelihoods(
    frames: DeviceArray,
    chosen: DeviceArray,
    means: DeviceArray,
    weights: DeviceArray,
    places: DeviceArray,
    loadings: DeviceArray,
    shown: DeviceArray,
    lines: DeviceArray,
) -> DeviceArray:
    """By Woodbury's identity. The small matrices are inverted outright, which takes double precision."""
    roots, basis = xp.sqrt(weights), values_at(loadings, shown, places)
    if lines.shape[1]:
        basis = xp.concatenate([basis, xp.broadcast_to(lines, (len(basis), *lines.shape))], axis=2)
    basis *= roots[:, :, None]
    systems = basis.swapaxes(1, 2) @ basis + xp.eye(basis.shape[2])
    inverses, squares = xp.linalg.inv(systems), xp.linalg.slogdet(systems)[1][chosen]
    size = max(1, _GATHERED // (chosen.shape[1] * max(basis[0].size, inverses[0].size)))
    for start in range(0, len(frames), size):
        own = chosen[start : start + size]
        residuals = (frames[start : start + size, None] - means[own]) * roots[own]
        along = (residuals[:, :, None] @ basis[own]).astype(float)
        explained = ((along @ inverses[own]) * along).sum(axis=(2, 3))
        squares[start : start + size] += (residuals * residuals).sum(axis=2) - explained
    return xp.where(chosen < 0, -np.inf, -0.5 * squares)


def _launch(kernel: Any, count: int, *args: Any) -> None:
    runtime.launch(kernel, (-(-count // THREADS),), (THREADS,), *args)


@cuda.jit
def record_lines(
    images: Any, step_nm: float, shown: Any, poses: Any, raster: tuple[float, ...], heights: Any, places: Any
) -> None:
    """A thread for each line, along which a height depends on the one before."""
    line, side = cuda.grid(1), heights.shape[1]
    if line < len(heights) * side:
        record_line(images, step_nm, shown, poses, raster, heights, places, line // side, line % side)


@cuda.jit
def interpolate(images: Any, shown: Any, places: Any, values: Any) -> None:
    at, (frames, pixels, layers) = cuda.grid(1), values.shape
    frame, pixel, layer = at // layers // pixels, at // layers % pixels, at % layers
    if frame < frames:
        u, v = places[frame, pixel, 0], places[frame, pixel, 1]
        values[frame, pixel, layer] = between(images[:, :, :, layer], shown[frame], u, v)
