"""Taking the second apex's image out of frames, and measuring that apex against the molecule that remains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.afm.noise import noise_nm
from engine.afm.registration import Poses, register
from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.findings import SecondApex
from engine.afm.tips.survey import Survey, read_at
from engine.afm.tips.template import Template

_UNSEEN = 1e6  # nm: beyond the frame a copy may lie at any height
_NOISE_REACH = 3.0  # standard deviations by which a height may exceed the other apex's reading of the same point
_FITTING_STEPS = 5


class Unghosted(NamedTuple):
    """Frames as one apex would give them, and the pixels that neither apex touched."""

    stack: Stack
    hidden: np.ndarray


def first_guess(stack: Stack, apex: SecondApex, support_nm: np.ndarray | float = 0.0) -> Stack:
    """The highest frames that one apex could have given, but bare where a ghost hides all that is lower than itself."""
    lowest, reach = np.minimum(stack.heights, _through_second(stack, apex)), _NOISE_REACH * _noise(stack)
    is_bound = (lowest < support_nm + apex.depth_nm + reach) & (stack.heights > lowest + reach)
    return Stack(np.where(is_bound, np.float32(support_nm), lowest), stack.pixel_nm)


def above_leftovers(guess: Stack, level_nm: np.ndarray | float) -> Stack:
    """A first guess cut off at the level under which it is unsure. That part stays put, and would hold the poses."""
    return replace(guess, heights=np.maximum(guess.heights, np.float32(level_nm + _NOISE_REACH * _noise(guess))))


def ghost_of(stack: Stack, apex: SecondApex) -> np.ndarray:
    """The second apex's image of single frames."""
    return read_at(stack, (-apex.x_nm, -apex.y_nm), -_UNSEEN) - np.float32(apex.depth_nm)


def unghosted(stack: Stack, apex: SecondApex, expected: Stack) -> Unghosted:
    """Read each point through the apex that touched it, judging which did from the `expected` single frames.

    Taking the lower reading instead would bias noise downwards, and fill the valleys that neither apex reaches.
    """
    first, second = stack.heights, _through_second(stack, apex)
    first_clear = expected.heights - ghost_of(expected, apex)
    second_clear = expected.heights - _through_second(expected, apex)
    second_clear[second > _UNSEEN / 2] = -_UNSEEN
    noise = _noise(stack)
    hidden = np.maximum(first_clear, second_clear) < 0
    heights = np.where(
        hidden, expected.heights, np.where(first_clear > np.minimum(second_clear, 2 * noise), first, second)
    )
    highest = np.minimum(first, second) + np.float32(_NOISE_REACH * noise)
    return Unghosted(Stack(np.minimum(heights, highest), stack.pixel_nm), hidden)


def fitted_apex(survey: Survey, start: SecondApex) -> tuple[SecondApex, float]:
    """The apex with which one rotating template fits the frames best, and its misfit over that without the apex.

    The opening's loss only bounds an apex: any point inside the true tip does as well. This places it.
    """
    frames, apex = survey.frames, np.array(start)
    nudges = np.diag([frames.pixel_nm / 3, frames.pixel_nm / 3, survey.top_nm / 50])

    def residual(trial: np.ndarray, poses: Poses, single: Stack) -> np.ndarray:
        apex = SecondApex(*trial.tolist())
        expected = Template.of(unghosted(frames, apex, single).stack, poses, 0).expected(frames, poses)
        return (frames.heights - np.maximum(expected.heights, ghost_of(expected, apex))).ravel()

    guess = first_guess(frames, start)
    poses = register(above_leftovers(guess, start.depth_nm))
    single = Template.of(guess, poses, 0).expected(frames, poses)
    for _ in range(_FITTING_STEPS):
        here = residual(apex, poses, single)
        slopes = np.array([residual(apex + nudge, poses, single) - here for nudge in nudges])
        step = np.linalg.lstsq(slopes @ slopes.T, -slopes @ here, rcond=1e-6)[0].clip(-3, 3)
        apex += step @ nudges
        restored = unghosted(frames, SecondApex(*apex.tolist()), single).stack
        poses = register(restored)
        single = Template.of(restored, poses, 0).expected(frames, poses)
        if np.abs(step).max() < 0.3:
            break
    noise = min(survey.noise_nm**2, 0.8 * (without := misfit(frames)))
    gain = (float(np.mean(residual(apex, poses, single) ** 2)) - noise) / (without - noise)
    if abs(apex[2]) < thresholds.MODEL_ERROR * survey.top_nm:  # of equal apexes, the one on the left is the first
        apex *= np.array([1, 1, 0]) * (1 if apex[0] > 0 else -1)
    x_nm, y_nm, depth_nm = (apex + 0.0 if apex[2] >= 0 else -apex).tolist()
    return SecondApex(x_nm, y_nm, depth_nm), gain


def misfit(stack: Stack) -> float:
    """The mean square, in nm², that one rotating template leaves of the frames."""
    poses = register(stack)
    return max(
        float(np.mean((stack.heights - Template.of(stack, poses, 0).expected(stack, poses).heights) ** 2)), 1e-12
    )


def _through_second(stack: Stack, apex: SecondApex) -> np.ndarray:
    return read_at(stack, apex[:2], _UNSEEN) + np.float32(apex.depth_nm)


def _noise(stack: Stack) -> float:
    return noise_nm(stack.heights[:: len(stack) // 16 + 1])
