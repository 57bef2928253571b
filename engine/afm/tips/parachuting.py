"""Parachuting: a tip that cannot fall as fast as the surface does, and so draws a ramp behind each object."""

from typing import NamedTuple

import numpy as np

from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.findings import Parachuting
from engine.afm.tips.morphology import dilate
from engine.afm.tips.survey import Survey

_FLANK = 0.7  # of the top: falls are taken over as many pixels as the steepest flank needs to climb this much
_FURTHEST_SKIRT = 32  # pixels


class Fall(NamedTuple):
    """The gentler fall along x, with its `steepness` and `spread` between lines as ratios to the other directions'."""

    parachuting: Parachuting
    steepness: float
    spread: float

    @property
    def is_limited(self) -> bool:
        """Whether all lines fall at one slope. A flank that is merely gentle falls differently in each."""
        is_gentle = self.steepness < thresholds.PARACHUTE_STEEPNESS
        return is_gentle and self.spread < thresholds.PARACHUTE_SPREAD and self.parachuting.slope > 0


def slowest_fall(survey: Survey) -> Fall:
    heights = survey.frames.heights
    steepest = np.median(np.abs(np.diff(heights, axis=1)).max(axis=(1, 2)))
    lag = int(np.clip(round(_FLANK * survey.top_nm / max(steepest, 1e-9)), 1, min(heights.shape[1:]) // 4))
    quantiles = []
    for view in (heights, heights.transpose(0, 2, 1)):
        lines = view[view.max(axis=2) > _FLANK * survey.top_nm]
        falls = lines[:, :-lag] - lines[:, lag:]
        quantiles += [np.quantile(each.max(axis=1), [0.25, 0.5, 0.75, 0.95]) for each in (falls, -falls)]
    low, middle, high, steep = np.transpose(quantiles)
    way = int(steep[1] < steep[0])
    # The largest of a line's falls owes about one standard deviation to noise.
    slope = float(middle[way] - 2**0.5 * survey.noise_nm) / (lag * survey.frames.pixel_nm)
    steepness = steep[way] / max(np.delete(steep, way).min(), 1e-9)
    spread = (high - low)[way] / max(np.median(np.delete(high - low, way)), 1e-9)
    return Fall(Parachuting(slope, 1 - 2 * way), float(steepness), float(spread))


def with_skirts(stack: Stack, parachuting: Parachuting) -> np.ndarray:
    """The frames with a ramp on every side. That buries the tip's own, so they look the same at any angle."""
    slope, relief = thresholds.SKIRT_SLOPE * parachuting.slope, float(np.median(np.ptp(stack.heights, axis=(1, 2))))
    reach = int(np.clip(relief / max(slope * stack.pixel_nm, 1e-9), 1, _FURTHEST_SKIRT))
    distance = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1])
    return dilate(stack.heights, np.where(distance <= reach, -slope * stack.pixel_nm * distance, -np.inf))
