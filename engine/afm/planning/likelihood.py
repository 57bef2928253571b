"""The likelihood of frames under a mixture of Gaussians, one for each pose, whose covariances have low rank."""

import math
from itertools import pairwise

import numba
import numpy as np
from numba.extending import register_jitable

from engine.running.simd import WIDTH, count_true, largest, load, packed, spread, store

RANK_STEP = 16  # a whole number of SIMD vectors on any processor
SHORTLIST = 4  # poses of each shape whose whole covariance is used; the others are judged pixel by pixel
HOPELESS = 12.0  # in log-likelihood, behind the best pose
# Eight sums are projected at once: four rows, and beside them the next vector or, if it is too wide, four more rows.
_DOWN, _ACROSS = (0, WIDTH) if 2 * WIDTH <= RANK_STEP else (4, 0)
_ROWS = 4 + _DOWN


def shortlist(
    powers: np.ndarray, terms: np.ndarray, nodes: np.ndarray, around: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's best poses of each shape (then -1), and the log of the sum over all its poses over that of those.

    A frame's score in a pose is `powers[frame] @ terms[pose]`. It tries the (shape, pose) of `around[nodes[frame]]`, a
    multiple of `RANK_STEP` for each shape. `nodes` are in rising order.
    """
    chosen, rest = np.empty((len(nodes), 2, SHORTLIST), np.intp), np.empty((len(nodes), 2))
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(nodes)) + 1, len(nodes)]):
        poses = around[nodes[start]]
        scores = (powers[start:stop] @ terms[poses.ravel()].T).reshape(-1, poses.shape[1])
        _shortlist(scores, poses, chosen[start:stop].reshape(-1, SHORTLIST), rest[start:stop].ravel())
    return chosen, rest


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _shortlist(scores: np.ndarray, poses: np.ndarray, chosen: np.ndarray, rest: np.ndarray) -> None:
    """The rows are of A and of B in turn."""
    most = chosen.shape[1]
    best, near = np.empty(most, np.float32), np.empty(scores.shape[1] + WIDTH, np.float32)
    where_near, lanes = np.empty_like(near), np.arange(scores.shape[1]).astype(np.float32)
    for frame in range(len(scores)):
        start, tops = frame * scores.shape[1], load(scores, frame * scores.shape[1])
        for pose in range(WIDTH, scores.shape[1], WIDTH):
            tops = max(tops, load(scores, start + pose))
        top, kept = largest(tops), 0
        for pose in range(0, scores.shape[1], WIDTH):
            behind = load(scores, start + pose) - top
            hopeful = behind > -HOPELESS
            store(near, kept, packed(behind, hopeful))
            store(where_near, kept, packed(load(lanes, pose), hopeful))
            kept += count_true(hopeful)
        whole, own, count = np.float32(0), np.float32(0), min(kept, most)
        for at in range(kept):
            whole += rough_exp(near[at])
        best[:] = -2 * HOPELESS
        for at in range(kept):
            if near[at] > best[most - 1]:
                place = most - 1
                while place and best[place - 1] < near[at]:
                    best[place], chosen[frame, place] = best[place - 1], chosen[frame, place - 1]
                    place -= 1
                best[place], chosen[frame, place] = near[at], poses[frame % 2, int(where_near[at])]
        for place in range(most):
            if place < count:
                own += rough_exp(best[place])
            else:
                chosen[frame, place] = -1
        rest[frame] = math.log(whole / own)


@register_jitable(forceinline=True)
def rough_exp(x: np.float32) -> np.float32:
    """(1 + x / 256)²⁵⁶, which unlike `exp` runs on SIMD lanes."""
    power = np.float32(1) + x * np.float32(1 / 256)
    for _ in range(8):
        power *= power
    return power


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def log_likelihoods(
    frames: np.ndarray,
    chosen: np.ndarray,
    means: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    loadings: np.ndarray,
    shown: np.ndarray,
    lines: np.ndarray,
) -> np.ndarray:
    """Of each (frame, pixel) in each of its `chosen` poses, but for the sum of the logarithms of the weights.

    Pose `q` has the mean `means[q]`, and the covariance diag(1 / `weights[q]`) + U Uᵀ. U is `loadings[shown[q]]`, read
    at `places[q]`, beside the (pixel, line) loadings of the line noise. Both have a multiple of `RANK_STEP` columns.
    """
    pixels, side, own = frames.shape[1], loadings.shape[2], loadings.shape[3]
    rank, result = own + lines.shape[1], np.full(chosen.size, -np.inf)
    starts, order = _grouped(chosen.ravel(), len(means))
    most = np.diff(starts).max() + _ROWS
    basis, roots = np.empty((pixels, rank), np.float32), np.empty(pixels, np.float32)
    residuals, squares = np.zeros((most, pixels), np.float32), np.zeros(rank + most, np.float32)
    system = np.zeros((rank + most, rank), np.float32)
    for pose in range(len(means)):
        first, count = starts[pose], starts[pose + 1] - starts[pose]
        if not count:
            continue
        for pixel in range(pixels):
            roots[pixel] = np.sqrt(weights[pose, pixel])
        for pixel in range(pixels):
            u, v, root = places[pose, pixel, 0], places[pose, pixel, 1], roots[pixel]
            col, row = int(u), int(v)
            right, up, at = u - np.float32(col), v - np.float32(row), ((shown[pose] * side + row) * side + col) * own
            for start in range(0, own, RANK_STEP):
                for step in range(0, RANK_STEP, WIDTH):
                    k = start + step
                    low, high = load(loadings, at + k), load(loadings, at + side * own + k)
                    low = low + (load(loadings, at + own + k) - low) * right
                    high = high + (load(loadings, at + (side + 1) * own + k) - high) * right
                    store(basis, pixel * rank + k, (low + (high - low) * up) * root)
            for k in range(0, rank - own, WIDTH):
                store(basis, pixel * rank + own + k, load(lines, pixel * (rank - own) + k) * root)
        for slot in range(count):
            frame, square = order[first + slot] // chosen.shape[1], np.float32(0)
            for pixel in range(pixels):
                residual = residuals[slot, pixel] = (frames[frame, pixel] - means[pose, pixel]) * roots[pixel]
                square += residual * residual
            squares[rank + slot] = square
        _project(basis.T, rank, basis, system, 0)
        _project(residuals, count, basis, system, rank)
        log_determinant = _eliminate(system, rank + count, squares)
        for slot in range(count):
            result[order[first + slot]] = -0.5 * (squares[rank + slot] + log_determinant)
    return result.reshape(chosen.shape)


@register_jitable(forceinline=True)
def _project(rows: np.ndarray, count: int, basis: np.ndarray, system: np.ndarray, top: int) -> None:
    """Put `rows[:count] @ basis` in `system` from row `top` on. BLAS spends longer on packing matrices this small.

    From row 0 that is a Gram matrix, of which the blocks under the diagonal are left out.
    """
    pixels, rank = basis.shape
    for row in range(0, count, _ROWS):
        r0, r1, r2, r3 = np.uintp(row), np.uintp(row + 1), np.uintp(row + 2), np.uintp(row + 3)
        down = np.uintp(_DOWN)
        for k in range(0 if top else row // RANK_STEP * RANK_STEP, rank, WIDTH + _ACROSS):
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = spread(0)
            for pixel in range(pixels):
                p, q, at = load(basis, pixel * rank + k), load(basis, pixel * rank + k + _ACROSS), np.uintp(pixel)
                s0, t0 = s0 + p * rows[r0, at], t0 + q * rows[r0 + down, at]
                s1, t1 = s1 + p * rows[r1, at], t1 + q * rows[r1 + down, at]
                s2, t2 = s2 + p * rows[r2, at], t2 + q * rows[r2 + down, at]
                s3, t3 = s3 + p * rows[r3, at], t3 + q * rows[r3 + down, at]
            for offset, (s, t) in enumerate(((s0, t0), (s1, t1), (s2, t2), (s3, t3))):
                store(system, (top + row + offset) * rank + k, s)
                store(system, (top + row + offset + _DOWN) * rank + k + _ACROSS, t)


@register_jitable(forceinline=True)
def _eliminate(system: np.ndarray, rows: int, squares: np.ndarray) -> float:
    """`system` is a Gram matrix G over rows t. Take t (I + G)⁻¹ tᵀ from each one's square; returns log det(I + G)."""
    rank, log_determinant = system.shape[1], 0.0
    for first in range(0, rank, RANK_STEP):
        determinant = np.float64(1)
        for k in range(first, first + RANK_STEP):
            pivot = np.float32(1) + max(system[k, k], np.float32(0))
            determinant *= pivot
            inverse = np.float32(1) / pivot
            for row in range(np.uintp(k + 1), np.uintp(rows)):
                own = system[np.uintp(k), row] if row < rank else system[row, np.uintp(k)]
                share = own * inverse
                squares[row] -= share * own
                for start in range(first, rank, RANK_STEP):
                    for column in range(0, RANK_STEP, WIDTH):
                        at = np.intp(row) * rank + start + column
                        store(system, at, load(system, at) - load(system, k * rank + start + column) * share)
        log_determinant += math.log(determinant)
    return log_determinant


@numba.njit(cache=True, nogil=True)
def _grouped(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of `labels`, label by label, and where each label's start. Negative labels are left out."""
    starts = np.zeros(count + 2, np.intp)
    for label in labels:
        if label >= 0:
            starts[label + 2] += 1
    starts = np.cumsum(starts)
    order = np.empty(starts[-1], np.intp)
    for index, label in enumerate(labels):
        if label >= 0:
            order[starts[label + 1]] = index
            starts[label + 1] += 1
    return starts[:-1], order
