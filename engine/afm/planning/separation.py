"""How far apart two shapes stand under one microscope, at every level of noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, stdtrit

from engine.afm.instrument import trace
from engine.afm.planning.observer import Observer
from engine.afm.planning.pair import Pair
from engine.afm.planning.settings import SURE_ERROR
from engine.afm.planning.shapes import SAMPLES
from engine.afm.simulation import Imaging
from engine.afm.structures.ensemble import Envelope

NOISES_NM = tuple(0.2 * 2.5**power for power in range(-2, 6))
SCORED_FRAMES = 2 * SAMPLES  # of each shape
FALSE_DIFFERENCES = 0.002  # how often shapes that are alike may pass for different at one level of noise
SURE = float(-ndtri(SURE_ERROR))
_FIRST_LEVEL = 3
_BLOCKS = 8  # runs of scored frames that are taken as independent, since neighbours in a trajectory are not
_DECISIVE = 8.0  # no frame's log-likelihood ratio counts for more, so that a freak cannot outvote the others
_FAINT = 0.25  # under this score, moments tell more than a count of errors, and the score falls as 1 / noise
_LEVELLED_OFF = 1.1  # if a level of noise less gains no more than this, motion is the limit and less will not help
_HARDLY_ANY = 0.007  # an error rate that less noise need not improve on
_SAME_NM = 1e-3  # images that agree this well differ only by rounding of the coordinates
_EXACT_NOISES_NM = np.geomspace(1e-7, 1e3, 81)


@dataclass(frozen=True, eq=False)
class Separation:
    """Standard scores at rising levels of noise; none at all if the shapes cannot be told apart.

    One frame is mistaken with probability Φ(-`single`), and n frames together with Φ(-`summed` √n).
    """

    noises_nm: np.ndarray
    single: np.ndarray
    summed: np.ndarray

    def scaled(self, factor: float) -> "Separation":
        """That of a microscope that bears `factor` times the noise."""
        return replace(self, noises_nm=self.noises_nm * factor)

    def scores(self, noise_nm: float) -> tuple[float, float]:
        """`single` and `summed` at any noise. Under the lowest level they stay as they are there."""
        if not len(self.noises_nm):
            return 0.0, 0.0
        within = min(max(noise_nm, self.noises_nm[0]), self.noises_nm[-1])
        single, summed = np.exp(self._logarithms(math.log(within))) * within / max(noise_nm, within)
        return float(single), float(summed)

    def at(self, noise_nm: float) -> tuple[float, float]:
        """The error rate of one frame, and the number of frames that give a 95% sure answer."""
        single, summed = self.scores(noise_nm)
        frames = 1 if single >= SURE else max(2, math.ceil((SURE / summed) ** 2)) if summed else math.inf
        return float(ndtr(-single)), float(frames)

    @cached_property
    def _logarithms(self) -> Callable[[float], np.ndarray]:
        scores = np.log([self.single, self.summed])
        if len(self.noises_nm) == 1:
            return lambda _: scores[:, 0]
        return PchipInterpolator(np.log(self.noises_nm), scores, axis=1)

    @property
    def most_noise_nm(self) -> float:
        """The noise up to which one frame is 95% sure; 0 if it never is."""
        if not len(self.noises_nm) or self.single[0] < SURE:
            return 0.0
        beyond_nm = self.noises_nm[-1] * (1 + self.single[-1])
        return float(brentq(lambda noise_nm: self.scores(noise_nm)[0] - SURE, 0, beyond_nm))


def measured_separation(observer: Observer) -> Separation:
    """Score the observer at each level of noise, from where it hardly errs to where it hardly beats chance."""
    evidence = observer.evidence(observer.frames(SCORED_FRAMES, observer.appearance.scene.pair.seed))
    found: dict[float, tuple[float, float]] = {}
    before = 0.0
    for noise_nm in NOISES_NM[_FIRST_LEVEL::-1]:
        single, summed = found[noise_nm] = _scores(evidence(noise_nm, noise_nm))
        if ndtr(-single) < _HARDLY_ANY or 0 < summed < _LEVELLED_OFF * before:
            break
        before = summed
    for below, noise_nm in zip(NOISES_NM[_FIRST_LEVEL:], NOISES_NM[_FIRST_LEVEL + 1 :], strict=False):
        if found[below][0] < 2 * _FAINT:
            break
        found[noise_nm] = _scores(evidence(noise_nm, noise_nm))
    noises_nm = np.array(sorted(found))
    # An observer may add noise of its own, so it never does worse with less.
    single, summed = np.maximum.accumulate([found[level] for level in noises_nm[::-1]])[::-1].T
    shown = single > 0
    return Separation(noises_nm[shown], single[shown], summed[shown])


def exact_separation(pair: Pair, imaging: Imaging) -> Separation:
    """For rigid shapes in a known pose the score is |A - B| / 2σ, with line noise taken out of each line's mean."""
    shapes = [pair.frames(which, range(1)) for which in (0, 1)]
    grids = [imaging.grid_around(Envelope.of(positions), radii) for positions, radii in shapes]
    grid = max(grids, key=lambda each: each.shape)
    a, b = (trace(*shape, imaging.tip, grid, imaging.artefacts)[0].astype(float) for shape in shapes)
    if np.abs(a - b).max() < _SAME_NM:
        return Separation(np.zeros(0), np.zeros(0), np.zeros(0))
    side, variances = grid.shape[1], _EXACT_NOISES_NM**2
    of_lines = side * ((a - b).mean(axis=1) ** 2).sum()
    within_lines = max(((a - b) ** 2).sum() - of_lines, 0)
    scores = np.sqrt(within_lines / variances + of_lines / (variances + side * imaging.artefacts.line_noise_nm**2)) / 2
    return Separation(_EXACT_NOISES_NM, scores, scores)


def _scores(evidence: np.ndarray) -> tuple[float, float]:
    """`single` and `summed` from the (2, frame) log-likelihood ratios; 0 unless they differ beyond chance."""
    of_a, of_b = evidence.clip(-_DECISIVE, _DECISIVE)
    gaps = (of_a - of_b).reshape(_BLOCKS, -1).mean(axis=1)
    if gaps.mean() <= stdtrit(_BLOCKS - 1, 1 - FALSE_DIFFERENCES) * gaps.std(ddof=1) / math.sqrt(_BLOCKS):
        return 0.0, 0.0
    summed = float(gaps.mean() / max(of_a.std() + of_b.std(), 1e-3 * gaps.mean()))
    wrong = (1 - np.sign(evidence * [[1], [-1]])).sum() / 2
    counted = float(-ndtri(max(wrong, 0.5) / evidence.size))
    single = summed if min(summed, counted) < _FAINT else counted
    return min(single, max(counted, _FAINT)), summed
