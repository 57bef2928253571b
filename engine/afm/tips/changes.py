"""Whether a step in a movie is the tip's doing.

A new tip either has a fault that the old one rules out, or shows the same molecule dilated: as tall as before,
nowhere lower, and all at once. A molecule that changes state moves height from one place to another instead.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from engine.afm.registration import register, registered_mean
from engine.afm.registration.resampling import coarsened
from engine.afm.scanning.geometry import Tip
from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.faults import Examination
from engine.afm.tips.findings import Parachuting, SecondApex
from engine.afm.tips.ghosts import ghost_of
from engine.afm.tips.morphology import dilate, tip_shape
from engine.afm.tips.parachuting import slowest_fall
from engine.afm.tips.second_apex import apex_loss
from engine.afm.tips.survey import on_support, read_at, smoothed, spread_over, superposed

_AVERAGED_FRAMES = 100
_WIDEST_MEAN = 48  # pixels
_SMALLEST_RADIUS = 0.02  # nm
_FITTING_STEPS = 8
_SETTLED = 0.03  # of the misfit: a step that promises less is the last


class Change(NamedTuple):
    """What the tip gains at a step (`sign` 1) or loses (-1), beyond the faults that each stretch shows by itself."""

    sign: int = 1
    radius_nm: float = 0.0
    second_apex: SecondApex | None = None
    parachuting: Parachuting | None = None


def tip_change(
    stack: Stack, frames: tuple[np.ndarray, np.ndarray], before: Examination, after: Examination, jump: float
) -> Change | None:
    """How the tip differs between two sets of frames; None if it is not shown to. `jump` is from `volume_jump`."""
    if before.obstacle or after.obstacle:
        return None
    if _rules_out(before, after) or _rules_out(after, before):
        return Change()
    sign = 1 if after.volumes[1] > before.volumes[1] else -1
    sharp, blunt = (before, after)[::sign]
    # A blunter tip widens every frame, so it moves the volumes clear of their own spread.
    if blunt.volumes[1] < thresholds.LEAST_GROWTH * sharp.volumes[1] or blunt.volumes[0] < sharp.volumes[2]:
        return None
    # A molecule that swells ends up as dilated as a new tip would show it, but does not get there at once.
    if sign * jump * sharp.volumes[1] < thresholds.ABRUPT_SHARE * (blunt.volumes[1] - sharp.volumes[1]):
        return None
    if abs(blunt.survey.top_nm / sharp.survey.top_nm - 1) > thresholds.SAME_TOP:
        return None
    change = _dilation(*_means(stack, frames[::sign], sharp.rotates or blunt.rotates), at_rest=not sharp.rotates)
    return change and change._replace(sign=sign)


def _rules_out(sound: Examination, faulty: Examination) -> bool:
    """Whether the one has a fault that would not have let the other's frames be taken."""
    if fall := faulty.parachuting:
        own = slowest_fall(sound.survey).parachuting
        return own.slope * thresholds.PARACHUTE_STEEPNESS > fall.slope
    apex = faulty.searched_apex[0]  # establishing it costs far more, so that comes last
    is_absent = apex_loss(sound.survey, apex) > thresholds.REFUTING_LOSS * apex_loss(faulty.survey, apex)
    return is_absent and faulty.second_apex is not None


def _means(stack: Stack, frames: tuple[np.ndarray, ...], rotating: bool) -> tuple[Stack, Stack]:
    """The mean of each set of frames, both at one angle."""
    parts = [Stack(on_support(stack.heights[spread_over(each, _AVERAGED_FRAMES)]), stack.pixel_nm) for each in frames]
    parts = [coarsened(part, max(stack.heights.shape[1:]) * stack.pixel_nm / _WIDEST_MEAN) for part in parts]
    if rotating:
        both = Stack(np.concatenate([part.heights for part in parts]), parts[0].pixel_nm)
        poses = register(both)
        means = [registered_mean(both, poses, own) for own in np.split(np.arange(len(both)), [len(parts[0])])]
    else:
        means = [superposed(part).mean() for part in parts]
    sharp, blunt = (Stack(smoothed(mean.heights, 0.5), mean.pixel_nm) for mean in means)
    return sharp, blunt


def _dilation(sharp: Stack, blunt: Stack, *, at_rest: bool) -> Change | None:
    """The simplest addition to a tip that makes the one image of the other, if any does."""
    pixel_nm, top, reach = sharp.pixel_nm, float(sharp.heights.max()), min(sharp.heights.shape[1:]) // 3
    floor = np.float32(0.05 * top)  # the support's noise is not to be explained

    def widened(radius_nm: float) -> Stack:
        shape = tip_shape(Tip(max(radius_nm, _SMALLEST_RADIUS)), None, reach, pixel_nm)
        return Stack(dilate(sharp.heights, shape, top), pixel_nm)

    def doubled(radius_nm: float, *apex: float) -> Stack:
        single = widened(radius_nm)
        return Stack(np.maximum(single.heights, ghost_of(single, SecondApex(*apex))), pixel_nm)

    def ramped(slope: float) -> Stack:
        run = np.arange(-2 * reach, 2 * reach + 1)[None] * pixel_nm * slope
        return Stack(dilate(sharp.heights, np.where(run >= 0, -run, -np.inf), top), pixel_nm)

    def fit(model: Callable[..., Stack], *start: float) -> tuple[list[float], np.ndarray]:
        """Gauss-Newton on the model's lengths and a shift, since either mean may lie a little aside."""

        def residual(values: np.ndarray) -> np.ndarray:
            image = read_at(model(*values[2:].tolist()), values[:2], 0.0)
            return (image.clip(floor) - blunt.heights.clip(floor)).ravel()

        values, nudge = np.array([0.0, 0.0, *start]), pixel_nm / 4
        for _ in range(_FITTING_STEPS):
            here = residual(values)
            slopes = np.array([residual(values + each) - here for each in nudge * np.eye(len(values))])
            step = np.linalg.lstsq(slopes.T, -here, rcond=1e-3)[0].clip(-6, 6)
            values += nudge * step
            if np.sum((step @ slopes) ** 2) < _SETTLED * (here @ here):
                break
        # Of two equal apexes, the first is the one that leaves the molecule where it was.
        return values[2:].tolist(), residual(values) * (1 + at_rest * np.hypot(*values[:2]) / (10 * pixel_nm))

    difference = fit(lambda: sharp)[1]
    if np.sum(difference.clip(0) ** 2) > thresholds.NOWHERE_LOWER * (difference @ difference):
        return None
    (radius_nm,), left = fit(widened, 3 * pixel_nm)
    fits = [(0.5, left @ left, Change(radius_nm=radius_nm))]  # by this weight the simpler model wins a near tie
    if at_rest:
        x_nm, y_nm = 2 * (_centroid(blunt) - _centroid(sharp))
        starts = [(x_nm, y_nm), *(3 * pixel_nm * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]))]
        for (extra_nm, *apex), left in (fit(doubled, pixel_nm, *start, 0.1 * top) for start in starts):
            if -0.05 < apex[2] / top < thresholds.LIKE_PARTS_DEPTH and np.hypot(apex[0], apex[1]) > 2 * pixel_nm:
                found = SecondApex(apex[0], apex[1], max(apex[2], 0.0))
                fits.append((1.0, left @ left, Change(radius_nm=extra_nm * (extra_nm > pixel_nm), second_apex=found)))
        for (slope,), left in (fit(ramped, start) for start in (1.0, -1.0)):
            fits.append((1.0, left @ left, Change(parachuting=Parachuting(abs(slope), 1 if slope > 0 else -1))))
    _, misfit, change = min(fits, key=lambda each: each[0] * each[1])
    return change if misfit < (1 - thresholds.DILATION_SHARE) * (difference @ difference) else None


def _centroid(image: Stack) -> np.ndarray:
    weights = (image.heights[0] - 0.2 * image.heights.max()).clip(0)
    rows, cols = np.indices(weights.shape)
    return np.array([np.average(cols, weights=weights), np.average(rows, weights=weights)]) * image.pixel_nm
