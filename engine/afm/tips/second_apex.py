"""Looking for a second apex.

Under a double tip every height is accounted for in one of two ways: it has a copy at the apex's offset that is lower
by no more than the apex's depth, or it is such a copy. The loss sums the squares by which heights fail both, which is
what opening the image with those two points takes away.
"""

import numba
import numpy as np

from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.findings import SecondApex
from engine.afm.tips.survey import Survey, read_at

_TESTED_PIXELS = 2000
_UNSEEN = 1e6  # nm: beyond the frame a copy may lie at any height


def best_apex(survey: Survey) -> tuple[SecondApex, float]:
    """The apex whose loss is least against that of other directions at its distance and depth, and that ratio."""
    heights, pixel_nm = survey.frames.heights, survey.frames.pixel_nm
    reach = min(thresholds.FURTHEST_APEX, min(heights.shape[1:]) // 2)
    raised = np.flatnonzero(heights > survey.top_nm / 2)
    tested = np.column_stack(np.unravel_index(raised[:: len(raised) // _TESTED_PIXELS + 1], heights.shape))
    padded = np.pad(heights, ((0, 0), (reach, reach), (reach, reach)), "edge")
    depths = np.array(thresholds.APEX_DEPTHS, np.float32) * np.float32(survey.top_nm)
    losses = np.zeros((len(depths), (2 * reach + 1) ** 2), np.float32)
    room = np.empty((2, losses.shape[1]), np.float32)
    _add_losses(padded, np.ascontiguousarray(tested), reach, depths, np.float32(survey.margin_nm), *room, losses)
    losses = losses / len(tested) + _least_loss(survey)

    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    distance = np.hypot(x, y)
    ring = distance.round().astype(int)
    medians = np.array([np.median(losses[:, ring == each], axis=1) for each in range(reach + 1)])
    usual = np.array([np.interp(distance, np.arange(reach + 1), row) for row in medians.T])
    ratios = np.where((ring >= 2) & (ring <= reach), losses / usual, 1.0)
    depth, at = np.unravel_index(ratios.argmin(), ratios.shape)
    return SecondApex(float(x[at] * pixel_nm), float(y[at] * pixel_nm), float(depths[depth])), float(ratios.min())


def apex_loss(survey: Survey, apex: SecondApex, copies: Stack | None = None) -> float:
    """The loss in nm², with each height's copies looked for in its own frame or in the matching one of `copies`."""
    copies, heights = copies or survey.frames, survey.frames.heights
    if not (raised := heights > survey.top_nm / 2).any():
        return _least_loss(survey)
    ahead, behind = (read_at(copies, (sign * apex.x_nm, sign * apex.y_nm), _UNSEEN)[raised] for sign in (1, -1))
    failure = heights[raised] - np.maximum(ahead + apex.depth_nm, behind - apex.depth_nm) - survey.margin_nm
    return float(np.mean(failure.clip(0) ** 2)) + _least_loss(survey)


def _least_loss(survey: Survey) -> float:
    return (thresholds.MODEL_ERROR * survey.top_nm) ** 2 + (survey.noise_nm / 2) ** 2


@numba.njit(cache=True, nogil=True, fastmath=True, _nrt=False)
def _add_losses(
    padded: np.ndarray,
    tested: np.ndarray,
    reach: int,
    depths: np.ndarray,
    margin: np.float32,
    ahead: np.ndarray,
    behind: np.ndarray,
    losses: np.ndarray,
) -> None:
    side = 2 * reach + 1
    for pixel in range(len(tested)):
        frame, row, col = tested[pixel, 0], tested[pixel, 1], tested[pixel, 2]
        height = padded[frame, row + reach, col + reach] - margin
        for y in range(side):
            for x in range(side):
                ahead[y * side + x] = behind[(side - y) * side - x - 1] = height - padded[frame, row + y, col + x]
        for index in range(len(depths)):
            depth = depths[index]
            for at in range(side * side):
                failure = max(min(ahead[at] - depth, behind[at] + depth), np.float32(0))
                losses[index, at] += failure * failure
