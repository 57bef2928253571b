"""Bicubic interpolation by a whole factor, shared by the CPU and the GPU.

Which pixels of a flat top are maxima hangs on the last bit of the interpolation. The published method uses OpenCV, so
the weights are OpenCV's own and the terms are added in the order that it uses on x86.
"""

from functools import lru_cache

import cv2
import numpy as np
from numba.extending import register_jitable

from engine.running.simd import Vector, fused, product

# As a tuple, its length is part of its type: each expansion gets its own kernel, with the phases unrolled.
Weights = tuple[tuple[np.float32, ...], ...]


@lru_cache(maxsize=16)
def cubic_weights(expand: int) -> Weights:
    """Each phase's weights for its four nearest pixels, read from OpenCV's answer to one bright pixel."""
    impulse = np.zeros((16, 16), np.float32)
    impulse[:, 8] = 1
    answer = cv2.resize(impulse, None, fx=expand, fy=1, interpolation=cv2.INTER_CUBIC)[8]
    return tuple(
        tuple(answer[(9 + (phase < expand // 2) - tap) * expand + phase] for tap in range(4)) for phase in range(expand)
    )


@register_jitable(forceinline=True)
def interpolate(five: Vector, weights: Weights, phase: int, along_x: bool) -> Vector:
    """One phase of the middle of five pixels. Takes numbers or lanes."""
    if 2 * phase + 1 == len(weights):
        return five[2]
    a, b, c, d = five[:4] if 2 * phase < len(weights) else five[1:]
    w = weights[phase]
    if along_x:
        return (product(a, w[0]) + product(b, w[1])) + (product(c, w[2]) + product(d, w[3]))
    return fused(a, w[0], product(b, w[1])) + fused(c, w[2], product(d, w[3]))
