"""Parachuting: a tip that cannot fall as fast as the surface does, and so draws a ramp behind each object."""

import numpy as np

from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.findings import Parachuting
from engine.afm.tips.morphology import dilate
from engine.afm.tips.survey import Survey

_FLANK = 0.7  # of the top: falls are taken over as many pixels as the steepest flank needs to climb this much
_STEEP_FRAMES = 0.8  # quantile over frames of each one's steepest fall; the rest allows for spikes
_FURTHEST_SKIRT = 32  # pixels


def slowest_fall(survey: Survey) -> tuple[Parachuting, float]:
    """The direction along x in which frames fall least steeply, and that slope over the least of the other three."""
    heights = survey.frames.heights
    steepest = np.median(np.abs(np.diff(heights, axis=1)).max(axis=(1, 2)))
    lag = int(np.clip(round(_FLANK * survey.top_nm / max(steepest, 1e-9)), 1, min(heights.shape[1:]) // 4))
    along, across = heights[..., :-lag] - heights[..., lag:], heights[:, :-lag] - heights[:, lag:]
    right, left, up, down = (
        float(np.quantile(falls.max(axis=(1, 2)), _STEEP_FRAMES)) for falls in (along, -along, across, -across)
    )
    direction, fall = (1, right) if right < left else (-1, left)
    # A frame's largest fall owes a share to noise; the ramp's own slope is where falls crowd below it.
    falls = direction * along
    ramp = falls[falls >= fall - max(2.5 * survey.margin_nm, 0.05 * fall)]
    slope = float(np.median(ramp)) / (lag * survey.frames.pixel_nm)
    return Parachuting(slope, direction), fall / max(min(max(right, left), up, down), 1e-9)


def with_skirts(stack: Stack, parachuting: Parachuting) -> np.ndarray:
    """The frames with a ramp on every side. That buries the tip's own, so they look the same at any angle."""
    slope, relief = thresholds.SKIRT_SLOPE * parachuting.slope, float(np.median(np.ptp(stack.heights, axis=(1, 2))))
    reach = int(np.clip(relief / max(slope * stack.pixel_nm, 1e-9), 1, _FURTHEST_SKIRT))
    distance = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1])
    return dilate(stack.heights, np.where(distance <= reach, -slope * stack.pixel_nm * distance, -np.inf))
