"""A network's 3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3), which takes a quarter of the multiplications.

Overlapping tiles of 6 x 6 pixels are transformed, so that each of their 36 terms needs one matrix product over the
channels, and the products are transformed back into 4 x 4 pixels (Lavin and Gray 2016).
"""

import numba
import numpy as np

from engine.running.simd import WIDTH, Vector, load, spread, store

_ALONG_ONE_AXIS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_WEIGHTS_TO_TERMS = np.kron(_ALONG_ONE_AXIS, _ALONG_ONE_AXIS).astype(np.float32)
_TILES = 16  # at once, a multiple of four
_PANEL = 2 * WIDTH  # output channels at once; for four tiles their sums fill half of the registers


def convolve_relu(image: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Convolve (y, x, in), which is 0 beyond its edges, with weights (3, 3, in, out); add the bias and apply ReLU."""
    channels, width = weights.shape[2:]
    image, weights, bias = _widened(image, WIDTH), _widened(weights, _PANEL), _widened(bias, _PANEL)
    panels = _WEIGHTS_TO_TERMS @ weights.reshape(9, channels, -1, _PANEL).swapaxes(1, 2).reshape(9, -1)
    out = np.empty((*image.shape[:2], len(bias)), np.float32)
    terms, products = (np.zeros((_TILES, 36, each.shape[2]), np.float32) for each in (image, out))
    _convolve(image, panels.reshape(36, -1, channels, _PANEL), bias.copy(), terms, products, out)
    return out[..., :width]


def _widened(values: np.ndarray, multiple: int) -> np.ndarray:
    """Contiguous float32, with zeros that make the last axis a multiple of this."""
    if not (missing := -values.shape[-1] % multiple):
        return np.ascontiguousarray(values, np.float32)
    wider = np.zeros((*values.shape[:-1], values.shape[-1] + missing), np.float32)
    wider[..., :-missing] = values
    return wider


@numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # it allocates nothing, so counts no references
def _convolve(
    image: np.ndarray, panels: np.ndarray, bias: np.ndarray, terms: np.ndarray, products: np.ndarray, out: np.ndarray
) -> None:
    """`panels` is (term, panel, in, out of the panel); `terms` and `products` are room for (tile, term, channel)."""
    (rows, columns, channels), width = image.shape, len(bias)
    across = (columns + 3) // 4
    tiles = (rows + 3) // 4 * across
    for first in range(0, tiles, _TILES):
        count = min(_TILES, tiles - first)
        for tile in range(count):
            top, left = 4 * ((first + tile) // across) - 1, 4 * ((first + tile) % across) - 1
            for channel in range(0, channels, WIDTH):
                at = 36 * channels * tile + channel
                for i in range(6):
                    for j in range(6):
                        values = spread(0.0)
                        if (0 <= top + i < rows) & (0 <= left + j < columns):
                            values = load(image, ((top + i) * columns + left + j) * channels + channel)
                        store(terms, at + (6 * i + j) * channels, values)
                    _to_terms(terms, at + 6 * i * channels, channels)
                for j in range(6):
                    _to_terms(terms, at + j * channels, 6 * channels)
        _multiply(terms, panels, products, count)
        for tile in range(count):
            top, left = 4 * ((first + tile) // across), 4 * ((first + tile) % across)
            for channel in range(0, width, WIDTH):
                at = 36 * width * tile + channel
                for j in range(6):
                    _to_pixels(products, at + j * width, 6 * width)
                for i in range(min(4, rows - top)):
                    _to_pixels(products, at + 6 * i * width, width)
                    for j in range(min(4, columns - left)):
                        values = load(products, at + (6 * i + j) * width) + load(bias, channel)
                        store(out, ((top + i) * columns + left + j) * width + channel, max(values, 0.0))


@numba.njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _six(values: np.ndarray, at: int, step: int) -> tuple[Vector, ...]:
    a, b, c = load(values, at), load(values, at + step), load(values, at + 2 * step)
    return a, b, c, load(values, at + 3 * step), load(values, at + 4 * step), load(values, at + 5 * step)


@numba.njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _to_terms(values: np.ndarray, at: int, step: int) -> None:
    """Transform six pixels in place, along one axis."""
    a, b, c, d, e, f = _six(values, at, step)
    even, odd, wide_even, wide_odd = e - 4 * c, d - 4 * b, e - c, 2 * (d - b)
    store(values, at, 4 * a - 5 * c + e)
    store(values, at + step, even + odd)
    store(values, at + 2 * step, even - odd)
    store(values, at + 3 * step, wide_even + wide_odd)
    store(values, at + 4 * step, wide_even - wide_odd)
    store(values, at + 5 * step, 4 * b - 5 * d + f)


@numba.njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _to_pixels(values: np.ndarray, at: int, step: int) -> None:
    """Replace the first four of six terms with their pixels, along one axis."""
    a, b, c, d, e, f = _six(values, at, step)
    even, odd, wide_even, wide_odd = b + c, b - c, d + e, d - e
    store(values, at, a + even + wide_even)
    store(values, at + step, odd + 2 * wide_odd)
    store(values, at + 2 * step, even + 4 * wide_even)
    store(values, at + 3 * step, odd + 8 * wide_odd + f)


@numba.njit(cache=True, nogil=True, _nrt=False)
def _multiply(terms: np.ndarray, panels: np.ndarray, products: np.ndarray, tiles: int) -> None:
    width, channels = products.shape[2], panels.shape[2]
    for term in range(36):
        for panel in range(panels.shape[1]):
            start = (term * panels.shape[1] + panel) * channels * _PANEL
            for tile in range(0, tiles, 4):
                a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = spread(0.0)
                a, b, c, d = terms[tile, term], terms[tile + 1, term], terms[tile + 2, term], terms[tile + 3, term]
                for k in range(channels):
                    w0, w1 = load(panels, start + k * _PANEL), load(panels, start + k * _PANEL + WIDTH)
                    a0, a1, b0, b1 = a0 + a[k] * w0, a1 + a[k] * w1, b0 + b[k] * w0, b1 + b[k] * w1
                    c0, c1, d0, d1 = c0 + c[k] * w0, c1 + c[k] * w1, d0 + d[k] * w0, d1 + d[k] * w1
                at = (36 * tile + term) * width + panel * _PANEL
                for low, high in ((a0, a1), (b0, b1), (c0, c1), (d0, d1)):
                    store(products, at, low)
                    store(products, at + WIDTH, high)
                    at += 36 * width
