"""Where a tip touches an atom: the one formula that the CPU and the GPU share."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from engine.afm.scanning.geometry import Tip
from engine.running.simd import Vector, where

Cone = tuple[Any, Any, Any]


def cone_of(tip: Tip) -> Cone:
    """The terms of the tip's half-angle that `contact` needs: 1/sin, tan² and 1/tan²."""
    angle = math.radians(tip.half_angle_deg)
    return np.float32(1 / math.sin(angle)), np.float32(math.tan(angle) ** 2), np.float32(math.tan(angle) ** -2)


@register_jitable(forceinline=True)
def contact(dx: Vector, dy: Vector, radius: Vector, cone: Cone) -> tuple[Vector, Vector]:
    """How far the centre of the tip's sphere rests above an atom's centre, and the `run` of that surface.

    The tip is (dx, dy) from the atom, and `radius` is the sum of their radii. The surface is concave, and its
    gradient is -(dx, dy) / run. Takes numbers or lanes.
    """
    gap_squared = dx * dx + dy * dy
    by_sphere, by_cone = radius * radius - gap_squared, gap_squared * cone[1]
    on_sphere = by_sphere > by_cone
    run = math.sqrt(where(on_sphere, by_sphere, by_cone))
    return where(on_sphere, run, radius * cone[0] - run * cone[2]), run
