"""Blind reconstruction: the bluntest tip that could have taken a stretch's frames.

Opening an image with its own tip changes nothing, and opening it with a blunter one takes the sharpest features off.
Any sharper tip passes as well, so the result is an outer bound, which is the tip itself only where the sample has
features that are much sharper than the tip.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from engine.afm.noise import noise_nm
from engine.afm.registration.resampling import coarsened
from engine.afm.scanning.geometry import Tip
from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.findings import SecondApex, Stretch, TipDiagnosis
from engine.afm.tips.morphology import dilate, erode, tip_shape
from engine.afm.tips.survey import on_support, spread_over, survey_of
from engine.running.blas import blas_threads

_OPENED_PIXELS = 30_000
_FURTHEST = 24  # pixels from an apex
_HALVINGS = 5
_MOST_MOVES = 12  # at each length of step
_ANGLES_DEG = (2.0, 70.0)


@dataclass(frozen=True, eq=False)
class TipShape:
    """The bluntest tip that a stretch allows.

    Attributes
    ----------
    image : Stack
        The image that it would give of a needle, on the stack's pixels: 0 at the apex, which is the central pixel.
    tip : Tip
        The radius and half-angle of each apex. Both are upper bounds.
    second_apex : SecondApex, optional
    depth_nm : float
        How far up the tip the sample reaches. Beyond that the image only continues the cone.
    """

    image: Stack
    tip: Tip
    second_apex: SecondApex | None
    depth_nm: float


def reconstruct_tips(stack: Stack, diagnosis: TipDiagnosis) -> tuple[TipShape | None, ...]:
    """A shape for each stretch; None for one in which nothing is sharp enough, above the noise, to bound it."""
    members = (np.flatnonzero((diagnosis.stretch == at) & stack.usable) for at in range(len(diagnosis.stretches)))
    with blas_threads(1):
        return tuple(_reconstruct(stack, *each) for each in zip(members, diagnosis.stretches, strict=True))


def _reconstruct(stack: Stack, frames: np.ndarray, stretch: Stretch) -> TipShape | None:
    frames = frames[np.ptp(stack.heights, axis=(1, 2))[frames] > 0]
    if not len(frames) or min(stack.heights.shape[1:]) < thresholds.SMALLEST_SIDE:
        return None
    if not (survey := survey_of(stack, frames)).has_relief:
        return None
    pixel_nm = survey.frames.pixel_nm
    chosen = spread_over(frames, max(_OPENED_PIXELS // survey.frames.heights[0].size, 1))
    heights = coarsened(Stack(on_support(stack.heights[chosen]), stack.pixel_nm), pixel_nm).heights
    top_nm = float(np.quantile(survey.frames.heights.max(axis=(1, 2)), 0.9))
    noise = math.hypot(noise_nm(heights), thresholds.MODEL_ERROR * top_nm, thresholds.SAMPLING_ERROR * pixel_nm)
    deepest_nm = top_nm + 4 * noise
    raised = heights > max(0.1 * top_nm, 3 * noise)
    # On a flank, the same small misplacement costs more height.
    errors = np.hypot(noise, thresholds.FLANK_ERROR * np.hypot(*np.gradient(heights, axis=(1, 2))))[raised]
    reach = min(_FURTHEST + round((stretch.second_apex or SecondApex(0, 0, 0)).distance_nm / pixel_nm), 2 * _FURTHEST)
    reach = min(reach, min(heights.shape[1:]) - 1)

    def cost(values: np.ndarray) -> float:
        """What the opening takes off beyond noise, less a reward for bluntness, without which a needle wins."""
        shape = tip_shape(*_tip_of(values), reach, pixel_nm)
        lost = (heights - dilate(erode(heights, shape, deepest_nm), shape, deepest_nm))[raised] / errors
        bulk = (1 + shape / top_nm).clip(0).sum()
        excess = (lost - thresholds.OPENING_NOISE).clip(0, thresholds.OPENING_OUTLIER)
        return float(np.mean(excess**2) - thresholds.BLUNTNESS_REWARD * np.log(bulk))

    apex = () if stretch.second_apex is None else stretch.second_apex
    starts = [np.array([np.log(pixel_nm * radius), np.log(15.0), *apex]) for radius in (1, 2, 4, 8)]
    steps = np.array([0.4, 0.6, pixel_nm / 4, pixel_nm / 4, top_nm / 30])[: 2 + len(apex)]
    tip, second = _tip_of(_pattern_search(cost, min(starts, key=cost), steps))
    if tip.radius_nm > max(stack.heights.shape[1:]) * stack.pixel_nm:
        return None
    tip = replace(tip, radius_nm=max(tip.radius_nm, pixel_nm))  # pixels cannot show it to be smaller
    width_nm = float(tip.reach_nm(top_nm)) + (second.distance_nm if second else 0.0)
    image = tip_shape(
        tip, second, min(int(width_nm / stack.pixel_nm) + 2, max(stack.heights.shape[1:])), stack.pixel_nm
    )
    return TipShape(Stack(image, stack.pixel_nm, source=stack.source), tip, second, top_nm)


def _tip_of(values: np.ndarray) -> tuple[Tip, SecondApex | None]:
    radius_nm, angle_deg = np.exp(values[:2]).tolist()
    apex = SecondApex(float(values[2]), float(values[3]), max(float(values[4]), 0.0)) if len(values) > 2 else None
    return Tip(float(np.clip(radius_nm, 0.01, 1000)), float(np.clip(angle_deg, *_ANGLES_DEG))), apex


def _pattern_search(cost: Callable[[np.ndarray], float], values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A minimum by trial steps, since the cost has kinks. Radius and angle also step against each other."""
    moves = np.diag(steps)
    moves = np.concatenate([moves, moves[:1] / 2 - moves[1:2], moves[:1] - moves[1:2] / 2])
    moves, least = np.concatenate([moves, -moves]), cost(values)
    for _ in range(_HALVINGS):
        for _ in range(_MOST_MOVES):
            before = least
            for move in moves:
                if (trial := cost(values + move)) < least:
                    values, least = values + move, trial
            if least > before - 1e-3:
                break
        moves = moves / 2
    return values
