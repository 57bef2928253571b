"""Recognising a two-dimensional lattice by its autocorrelation. Lengths are in pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from engine.afm.movies.images import blur, crop, local_maxima, view

_WIDEST = 512
_LEAST_CORRELATION = 0.12
_LEAST_SYMMETRY = 0.65


def lattice_spacing(images: Sequence[np.ndarray]) -> float | None:
    """The shortest repeat, if the frames repeat in two directions and at least three times across."""
    rows, columns = images[0].shape
    side = min(rows, columns, _WIDEST)
    correlation = _autocorrelation([crop(image, (columns - 1) / 2, (rows - 1) / 2, side) for image in images])
    inner = correlation[side - side // 3 : side + side // 3 + 1, side - side // 3 : side + side // 3 + 1]
    x, y = local_maxima(inner, 3, _LEAST_CORRELATION)
    steps, strengths = (x - side // 3) + 1j * (y - side // 3), inner[y, x]
    steps, strengths = steps[np.abs(steps) > 3], strengths[np.abs(steps) > 3]
    steps = steps[strengths > 0.6 * strengths.max(initial=0)]
    steps = steps[np.argsort(np.abs(steps), kind="stable")]
    if not len(steps) or not len(across := steps[np.abs(np.sin(np.angle(steps / steps[0]))) > 0.5]):
        return None
    first, second = steps[0], across[0]

    def at(step: complex) -> float:
        return float(correlation[side + round(step.imag), side + round(step.real)])

    # Chance pairs of particles give peaks too, but not at every sum of two steps. Stripes have no dip between peaks.
    sums = min(at(step) for step in (first + second, first - second, 2 * first, 2 * second))
    dips = max(at(first / 2), at(second / 2))
    return float(abs(first)) if sums > 0.25 * at(first) and dips < 0.7 * at(first) else None


def symmetry_axis(cells: np.ndarray) -> tuple[float, float]:
    """The (x, y) of the tallest axis of the highest order in a mean image of a few cells; else of its highest part."""
    side = len(cells) // 3 | 1
    steps = np.arange(len(cells) / 2 - 0.6 * side, len(cells) / 2 + 0.6 * side, 0.5)
    offsets = np.arange(side) - side // 2
    radii = np.hypot.outer(offsets, offsets)
    disc = radii <= side / 2
    places = [(float(x), float(y)) for y in steps for x in steps]

    def discs(angle_deg: float) -> np.ndarray:
        return np.array([view(cells, x, y, side, angle_deg)[disc] for x, y in places])

    unturned = discs(0)
    heights = unturned[:, radii[disc] <= side / 3].mean(axis=1)
    unturned -= unturned.mean(axis=1, keepdims=True)
    for order in (3, 4, 2):  # a sixfold axis is a threefold one too
        turned = discs(360 / order)
        score = (unturned * turned).mean(axis=1) / np.maximum(unturned.std(axis=1) * turned.std(axis=1), 1e-12)
        x, y = local_maxima(score.reshape(len(steps), -1), side / 2, max(_LEAST_SYMMETRY, 0.8 * score.max()))
        if len(axes := y * len(steps) + x):
            return places[axes[np.argmax(heights[axes])]]
    return places[np.argmax(heights)]


def _autocorrelation(images: Sequence[np.ndarray]) -> np.ndarray:
    """With no shift at index (side, side), where it is 1."""
    side = len(images[0])
    padded = np.zeros((cv2.getOptimalDFTSize(2 * side),) * 2, np.float32)
    power = np.zeros_like(padded)
    for image in images:
        detail = blur(image, 1.5) - cv2.blur(image, (side // 3 | 1,) * 2)
        heights = np.sort(detail[::2, ::2], axis=None)
        limits = np.interp(np.array([0.01, 0.99]) * (len(heights) - 1), np.arange(len(heights)), heights)
        detail = detail.clip(*limits.tolist())  # or one tall speck would be all of it
        padded[:side, :side] = detail - detail.mean()
        spectrum = cv2.dft(padded, nonzeroRows=side)
        power += cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True)
    products = np.roll(cv2.idft(power, flags=cv2.DFT_REAL_OUTPUT), side, axis=(0, 1))[: 2 * side, : 2 * side]
    shares = side / np.maximum(side - np.abs(np.arange(-side, side, dtype=np.float32)), 1)
    return products * (shares / max(products[side, side], 1e-30)) * shares[:, None]
