"""Resolution by Fourier ring correlation (FRC) between two images that share a structure and no noise."""

import functools
from dataclasses import dataclass, field

import numpy as np
from numpy import fft

CUT_OFF = 1 / 7


@dataclass(frozen=True, eq=False)
class Resolution:
    """The FRC curve, and the period `nm` at which it first falls under 1/7.

    Without a resolution `nm` is None, and `remark` says why. It also says when `nm` is only a bound.
    """

    nm: float | None
    remark: str = ""
    frequency_per_nm: np.ndarray = field(default_factory=lambda: np.zeros(0))
    correlation: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def length(self) -> str:
        return "none" if self.nm is None else f"{'≤ ' * bool(self.remark)}{self.nm:.{2 if self.nm < 10 else 0}f} nm"

    def __str__(self) -> str:
        return f"resolution: {self.length.replace('≤', 'at most')}" + (f" ({self.remark})" if self.remark else "")


def ring_correlation(first: np.ndarray, second: np.ndarray, pixel_nm: float, *, pooled: int = 1) -> Resolution:
    """The FRC of two images that are periodic or fade out at their edges, with `pooled` rings either side of each."""
    return spectra_correlation(fft.rfft2(first), fft.rfft2(second), first.shape, pixel_nm, pooled)


def spectra_correlation(
    a: np.ndarray, b: np.ndarray, shape: tuple[int, ...], pixel_nm: float, pooled: int
) -> Resolution:
    """The same from the real transforms of two images of this shape."""
    shared, own_a, own_b = (ring_sums((x * y.conj()).real, shape, pooled) for x, y in ((a, b), (a, a), (b, b)))
    correlation = shared / np.maximum(np.sqrt(own_a * own_b), 1e-300)
    return resolution_from_rings(correlation, min(shape) * pixel_nm)


def ring_sums(terms: np.ndarray, shape: tuple[int, ...], pooled: int) -> np.ndarray:
    """Sums over rings 1, 2, ... of the real transform of an image of this shape, with `pooled` rings either side."""
    ring, weight = _rings(*shape)
    sums = np.bincount(ring, terms.ravel() * weight)
    return np.convolve(sums, np.ones(2 * pooled + 1))[pooled + 1 :][: min(shape) // 2]


def resolution_from_rings(correlation: np.ndarray, side_nm: float) -> Resolution:
    """From the correlation in rings, or shells, 1, 2, ... of an image whose shortest side is `side_nm`."""
    frequencies = np.arange(1, len(correlation) + 1) / side_nm
    under = np.flatnonzero(correlation < CUT_OFF)
    if not len(correlation) or correlation[0] < CUT_OFF:
        return Resolution(None, "the halves have nothing in common", frequencies, correlation)
    if not len(under):
        return Resolution(
            float(1 / frequencies[-1]), "the halves agree down to the map's pixels", frequencies, correlation
        )
    crossing = [under[0], under[0] - 1]
    cut = np.interp(CUT_OFF, correlation[crossing], frequencies[crossing])
    return Resolution(float(1 / cut), "", frequencies, correlation)


@functools.lru_cache(maxsize=4)
def _rings(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The ring of each term of a real transform, and how many terms of the whole transform it stands for."""
    across = fft.rfftfreq(columns)
    ring = np.rint(np.hypot(fft.fftfreq(rows)[:, None], across) * min(rows, columns)).astype(np.intp)
    return ring.ravel(), np.tile(np.where((across > 0) & (across < 0.5), 2, 1).astype(np.float32), rows)
