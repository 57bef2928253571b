"""Removing tilt, bow and the offsets between scan lines, fitted on flat parts so that particles cast no shadows."""

import functools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from engine.afm.movies.images import LEAST_LEVELLED_SIDE, gaps_of, measured_blocks
from engine.afm.movies.terraces import restore_terraces
from engine.afm.noise import noise_nm, robust_spread
from engine.afm.recorded import LEVELLED, made_from
from engine.afm.stack import Stack
from engine.errors import InputError
from engine.running.blas import blas_threads
from engine.running.parallel import over_cores

ORDERS = (0, 1, 2, 3)
_LEAST_PIXELS_FOR_THREADS = 2**16  # in smaller frames the time goes to Python, which runs on one core
_FAVOUR_FOR_LESS_BOW = 4
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Levelling:
    """`order` is 0 for none, 1 for a plane, 2 or 3 for the scanner's bow too; `lines` levels each line as well."""

    order: int = 2
    lines: bool = True

    def __post_init__(self) -> None:
        if self.order not in ORDERS:
            raise InputError(f"The order of levelling must be 0, 1, 2 or 3, got {self.order}.")


def level(stack: Stack, levelling: Levelling = Levelling()) -> Stack:
    """The frames with the support at zero, or the lowest surface where no support shows.

    Missing pixels take no part, and strips between them that are too narrow to level become missing too.
    """
    if levelling.order == 0:
        return stack
    if min(stack.heights.shape[1:]) < LEAST_LEVELLED_SIDE:
        raise InputError(f"Levelling needs images of at least {LEAST_LEVELLED_SIDE} x {LEAST_LEVELLED_SIDE} pixels.")
    levelled = np.empty_like(stack.heights)
    along_y, along_x = (_polynomials(side, levelling.order) for side in levelled.shape[1:])
    missing = None if stack.missing is None else stack.missing.copy()

    def run(start: int, stop: int) -> None:
        for frame in range(start, stop):
            if missing is None or gaps_of(stack, frame) is None:
                levelled[frame] = _level_frame(stack.heights[frame], along_y, along_x[:, 1:], levelling.lines)
            else:
                levelled[frame], missing[frame] = _level_around_gaps(stack.heights[frame], missing[frame], levelling)

    with blas_threads(1):  # its threads would fight with ours, and only wait on matrices so thin
        over_cores(run, len(stack), chunk=len(stack) if levelled[0].size < _LEAST_PIXELS_FOR_THREADS else None)
    return replace(stack, heights=levelled, missing=missing, recorded=made_from(stack, LEVELLED, levelling))


def _level_around_gaps(raw: np.ndarray, missing: np.ndarray, levelling: Levelling) -> tuple[np.ndarray, np.ndarray]:
    """The frame with zeros where it could not be levelled, and a mask of those."""
    image, unlevelled = np.zeros_like(raw), np.ones_like(missing)
    for block in measured_blocks(missing):
        along_y, along_x = (_polynomials(side, levelling.order) for side in raw[block].shape)
        image[block] = _level_frame(raw[block], along_y, along_x[:, 1:], levelling.lines, missing[block])
        unlevelled[block] = missing[block]
    return image * ~unlevelled, unlevelled


def _level_frame(
    raw: np.ndarray, along_y: np.ndarray, along_x: np.ndarray, lines: bool, holes: np.ndarray | None = None
) -> np.ndarray:
    raw = raw - raw[0, 0]
    image, tolerance = _roughly_level(raw, along_x)

    def smoothed(window: tuple[int, int] = (3, 3)) -> np.ndarray:
        """Holes are put outside every band, so that no fit takes them for flat parts."""
        smooth = cv2.blur(image, window)
        return smooth if holes is None else np.where(holes, np.float32(np.inf), smooth)

    line_slopes = _subtract_fit(image, smoothed(), tolerance, along_x)
    _subtract_fit(image, smoothed(), 0.75 * tolerance, along_x)
    smooth = smoothed()
    sample = smooth[1::3, 1::3] if holes is None else smooth[~holes]
    band = _own_band(sample, 0.5 * tolerance)
    if band > 1.2 * tolerance and _stands_on_a_floor(sample):
        band = 0.75 * tolerance
    is_textured = band > 1.2 * tolerance
    # Wider still on a lattice, or the tilt that the narrow fits left would cut off the corners.
    _subtract_fit(image, smooth, 2 * band if is_textured else band, along_x)
    if lines and not is_textured and _differ_beyond_noise(line_slopes, tolerance / 2):
        for band in (3 * tolerance, tolerance):
            _subtract_line_slopes(image, _flat_parts(smoothed((5, 1)), band), along_x[:, 0])
    if not is_textured and holes is None:
        restore_terraces(image, raw, tolerance)
    zero = _lowest_surface(image, is_textured, holes)
    if not lines:
        offsets = (raw - image).mean(axis=1)
        image += (offsets - along_y @ np.linalg.lstsq(along_y, offsets)[0])[:, None]
    return image - np.float32(zero)


def _roughly_level(raw: np.ndarray, along_x: np.ndarray) -> tuple[np.ndarray, float]:
    """The better of two first guesses, and the thickness of its flat level."""
    (tilt, twist), other_tilt = _tilt_from_slopes(raw, along_x.shape[1]), _tilt_from_bare_lines(raw, along_x)
    image, flat_share, tolerance = _first_guess(raw - tilt - twist)
    if np.ptp(tilt - other_tilt) + np.ptp(twist) > 2 * tolerance:
        other_image, other_share, _ = _first_guess(raw - other_tilt, tolerance)
        # A dome that fills the frame passes for a bow, so far less bow counts for more than a wider flat part.
        bow, other_bow = (abs(each[0] + each[-1] - 2 * each[len(each) // 2]) / 2 for each in (tilt, other_tilt))
        if other_share * (_FAVOUR_FOR_LESS_BOW if bow > 2 * other_bow + 3 * tolerance else 1) > flat_share:
            image, tilt = other_image, other_tilt
    if tilt[len(tilt) // 2] - (tilt[0] + tilt[-1]) / 2 > 3 * tolerance:
        image = _on_lowest_parts(raw, image, tolerance)
    return image, tolerance


def _on_lowest_parts(raw: np.ndarray, guess: np.ndarray, tolerance: float) -> np.ndarray:
    """The lines resting on their lowest parts with no bow, if the bow of `guess` is really an object in every line.

    Taking out a true bow flattens the ends of the lines as well. Taking out an object bends the support upwards there.
    """
    some, x = slice(None, None, max(1, len(raw) // 32)), np.linspace(-1, 1, raw.shape[1], dtype=np.float32)
    lines = cv2.blur(raw[some], (3, 1))
    # The straight line under each that is highest at the middle, by bisection on its slope.
    slopes, step = np.zeros((len(lines), 1), np.float32), np.ptp(lines, axis=1, keepdims=True) / 2
    for _ in range(10):
        slopes -= step * np.sign(x[(lines - slopes * x).argmin(axis=1)])[:, None]
        step /= 2
    above = lines - slopes * x
    above -= above.min(axis=1, keepdims=True)
    barest = np.argsort(above.mean(axis=1))[: len(lines) // 3 + 1]
    is_lowest, guessed = above[barest] < 2 * tolerance, cv2.blur(guess[some][barest], (3, 1))
    bends = guessed.max(axis=1, where=is_lowest, initial=-np.inf) - guessed.min(axis=1, where=is_lowest, initial=0)
    if _median(bends) < 3 * tolerance:
        return guess
    image = raw - _median(slopes[barest, 0]) * x
    return image - _row_quantile(cv2.blur(image, (3, 1)), 0.03)[:, None]


def _tilt_from_slopes(image: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The background along a line, from typical slopes: particles raise heights, but slope both ways.

    Also the twist, which is how that slope changes from the first line to the last.
    """
    rows, columns = image.shape
    lag, step = max(1, columns // 24), max(1, rows // 64)
    lines = image[::step]
    all_slopes = (lines[:, lag:] - lines[:, :-lag]) / np.float32(lag)
    x, y, between = (np.arange(n, dtype=np.float32) - (n - 1) / 2 for n in (columns, rows, columns - lag))
    twist = np.zeros(1, np.float32)
    if order > 1:
        changes = _changes(_row_quantile(all_slopes, 0.5)) / step
        if abs(usual := _median(changes)) > 1.5 * robust_spread(changes - usual):
            twist, all_slopes = usual * np.outer(y, x), all_slopes - usual * y[::step, None]
    slopes = _row_quantile(all_slopes.T, 0.5)
    bend = _median(_changes(slopes)) if order > 1 else 0.0
    return (_median(slopes - bend * between) * x + bend / 2 * x**2).astype(np.float32), twist


def _changes(values: np.ndarray) -> np.ndarray:
    """The change per step, from each value of the first half to its fellow in the second."""
    half = len(values) // 2
    return (values[half : 2 * half] - values[:half]) / half


def _tilt_from_bare_lines(image: np.ndarray, along_x: np.ndarray) -> np.ndarray:
    """The background along the few lines that a curve fits best, for when one particle fills most of the frame."""
    lines = image[:: max(1, len(image) // 128)]
    lines, terms = lines - lines.mean(axis=1, keepdims=True), along_x - along_x.mean(axis=0)
    fits = lines @ terms @ np.linalg.inv(terms.T @ terms)
    lines -= fits @ terms.T
    misfits = np.einsum("ij,ij->i", lines, lines)
    bare = fits[misfits <= 1.5 * len(terms) * noise_nm(lines.T[:, :: max(1, len(lines) // 16)]) ** 2]
    if len(bare) < 2:
        return terms @ fits[np.argsort(misfits)[: max(2, len(lines) // 16)]].mean(axis=0)
    # A curve also fits a line that lies wholly on a dome, so the least bowed are taken.
    return terms @ bare[np.argsort(np.abs(bare[:, 1:]).sum(axis=1))[: max(2, len(bare) // 16)]].mean(axis=0)


def _first_guess(image: np.ndarray, tolerance: float | None = None) -> tuple[np.ndarray, float, float]:
    """Lines roughly joined with the commonest level at zero, the share of pixels on it, and its thickness."""
    lows = _row_quantile(cv2.blur(image, (3, 1)), 0.03)
    by_lows = image - lows[:, None]
    steps = np.diff(by_lows, axis=0)
    typical = _row_quantile(steps, 0.5)
    steps -= typical[:, None]
    tolerance = tolerance or max(2.0 * robust_spread(steps) / 2**0.5, 0.01 * float(by_lows.max()), 1e-6)
    # A line's lowest part is the support, unless a patch covers it all or a hole crosses only some lines.
    # Most of the line then steps as one. Following the small steps too finds gentle slopes, but drifts over domes.
    typical *= np.count_nonzero(np.abs(steps) < 2 * tolerance, axis=1) > 0.7 * image.shape[1]
    at_edge = np.convolve(np.abs(typical) > 3 * tolerance, np.ones(5), "same") > 0
    guesses = [by_lows - np.cumsum(np.append(np.float32(0), taken))[:, None] for taken in (typical * at_edge, typical)]
    by_edges, by_all = (_levels(guess, tolerance) for guess in guesses)
    follows_all = bool(sum(by_all[1:]) > sum(by_edges[1:]) + 0.02)
    commonest, share, _ = by_all if follows_all else by_edges
    return guesses[follows_all] - np.float32(commonest), share, tolerance


def _levels(image: np.ndarray, tolerance: float) -> tuple[float, float, float]:
    """The commonest height, the share of pixels near it, and the share near the next commonest."""
    values = np.sort(cv2.blur(image, (3, 3))[1::3, 1::3], axis=None)
    starts = values[:: max(1, len(values) // 256)]
    first, last = np.searchsorted(values, starts), np.searchsorted(values, starts + 2 * tolerance, "right")
    best = np.argmax(last - first)
    second = (last - first)[np.abs(starts - starts[best]) > 3 * tolerance].max(initial=0)
    return (
        float(values[(first[best] + last[best]) // 2]),
        (last[best] - first[best]) / len(values),
        second / len(values),
    )


def _own_band(sample: np.ndarray, least: float) -> float:
    """The narrowest band around zero that is three times the spread within it. On a lattice it takes in everything."""
    distances = np.sort(np.abs(sample), axis=None)
    spreads = np.sqrt(np.cumsum(distances**2) / np.arange(1, len(distances) + 1))
    bands = np.maximum(np.append(distances[1:], np.inf), least)
    first = max(int(np.searchsorted(distances, least)) - 1, 0)
    return max(least, 3 * float(spreads[first + np.argmax((3 * spreads <= bands)[first:])]))


def _stands_on_a_floor(sample: np.ndarray) -> bool:
    """Whether nearly all of the relief lies above zero, as in a crowd that leaves little of the support bare."""
    values = np.sort(sample, axis=None)
    return bool(values[-1 - len(values) // 20] > 5 * -values[len(values) // 20])


def _flat_parts(smooth: np.ndarray, band: float) -> np.ndarray:
    """1 where `smooth` is well within `band` of zero, else 0."""
    return (cv2.erode(cv2.inRange(smooth, -band, band), _NEIGHBOURS) & 1).astype(np.float32)


def _subtract_fit(image: np.ndarray, smooth: np.ndarray, band: float, along_x: np.ndarray) -> np.ndarray:
    """Least squares on the flat parts, in place: one curve for all lines, with a twist, and an offset for each.

    Returns each line's remaining slope in units of what noise of 1 nm would give it; NaN where little of it is flat.
    """
    weights, order = _flat_parts(smooth, band), along_x.shape[1]
    terms, basis, products, scales = _shapes(*image.shape, order)
    sums = weights @ basis @ products
    counts, slopes = sums[:, 0], np.full(len(image), np.nan, np.float32)
    if not len(seen := np.flatnonzero(counts.round() >= max(3, image.shape[1] // 25))):
        return slopes
    own = scales[seen]
    sums = sums[seen].reshape(len(seen), -1, own.shape[1])
    heights = ((image * weights) @ terms)[seen]
    # With each line's offset, the first term, eliminated.
    means, line_heights = sums[:, 0] / sums[:, 0, :1], heights[:, 0] / sums[:, 0, 0]
    spreads, targets = sums - sums[:, 0, :, None] * means[:, None], heights - means * heights[:, :1]
    normal, target = np.einsum("ijk,ij,ik->jk", spreads, own, own), np.einsum("ij,ij->j", targets, own)
    # The damping keeps a curve that was fitted on a narrow strip from running away outside it.
    curves = scales * np.linalg.solve(normal + 1e-3 * counts.sum() * np.eye(len(normal), dtype=np.float32), target)
    levers = np.where(spreads[:, 1, 1] > image.shape[1] / 12, spreads[:, 1, 1], np.nan)
    slopes[seen] = (targets[:, 1] - (spreads[:, 1] * curves[seen]).sum(axis=1)) / np.sqrt(levers)
    curves[:, 0] = np.interp(np.arange(len(image)), seen, line_heights - (means * curves[seen]).sum(axis=1))
    image -= curves @ terms.T
    return slopes


@functools.lru_cache(maxsize=4)
def _shapes(rows: int, columns: int, order: int) -> tuple[np.ndarray, ...]:
    """The fitted shapes along a line, their products in pairs as two factors, and their scales from line to line.

    The factors keep each multiplication so small that BLAS starts no threads for it.
    """
    terms, scales = _polynomials(columns, order), np.ones((rows, order + 1), np.float32)
    if order > 1:
        terms = np.column_stack([terms, terms[:, 1]])
        scales = np.column_stack([scales, np.linspace(-1, 1, rows, dtype=np.float32)])
    basis, products = _polynomials(columns, 2 * order), (terms[:, :, None] * terms[:, None]).reshape(columns, -1)
    return terms, basis, np.linalg.lstsq(basis, products)[0], scales


def _polynomials(side: int, order: int) -> np.ndarray:
    return np.polynomial.legendre.legvander(np.linspace(-1, 1, side), order).astype(np.float32)


def _differ_beyond_noise(line_slopes: np.ndarray, noise: float) -> bool:
    """Judged between neighbouring lines, since the feet of particles tilt several lines alike."""
    changes = np.diff(line_slopes[np.isfinite(line_slopes)])
    return len(changes) > len(line_slopes) / 4 and robust_spread(changes) > 2.2 * noise


def _subtract_line_slopes(image: np.ndarray, weights: np.ndarray, x: np.ndarray) -> None:
    """Take out each line's own slope, in place. A line with little support is mostly left as it is."""
    powers = np.column_stack([x**0, x, x**2])
    (counts, sum_x, sum_xx), (sum_z, sum_xz, _) = (weights @ powers).T, ((image * weights) @ powers).T
    centres, heights = sum_x / np.maximum(counts, 1), sum_z / np.maximum(counts, 1)
    slopes = (sum_xz - centres * sum_z) / (sum_xx - centres * sum_x + len(x) / 100)
    image -= np.outer(slopes, x) + (heights - slopes * centres)[:, None]


def _lowest_surface(image: np.ndarray, is_textured: bool, holes: np.ndarray | None) -> float:
    """Zero if the level that was fitted is the support; else the height of what lies clearly below it."""
    along_lines = cv2.blur(image, (3, 1))
    noise = noise_nm(along_lines) / 3**0.5
    smooth = cv2.blur(along_lines, (1, 3))
    values = np.sort(smooth[::2, ::2] if holes is None else smooth[~holes], axis=None)
    low, high = values[len(values) // 50], values[-1 - len(values) // 500]
    is_lattice = is_textured and -low > 0.35 * high
    if not is_lattice and -low < max(3.5 * noise, 0.15 * high):
        return 0.0
    lowest = values[: np.searchsorted(values, low + 2 * noise, "right")]
    return float(lowest[len(lowest) // 2])


def _row_quantile(image: np.ndarray, share: float) -> np.ndarray:
    ordered, place = np.sort(image, axis=1), share * (image.shape[1] - 1)
    return (ordered[:, int(place)] + ordered[:, int(np.ceil(place))]) / 2


def _median(values: np.ndarray) -> float:
    """Several times quicker than NumPy's on a few values."""
    return float(_row_quantile(values[None], 0.5)[0])
