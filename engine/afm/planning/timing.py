"""What finer pixels cost in time: how many of a molecule's visits to a shape are seen, and called right."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from engine.afm.bounds import require_within
from engine.afm.planning.plan import Plan

LIFETIME_S = 1.0
LIFETIMES_S = (1e-6, 1e6)
FOLLOWED_SHARE = 0.8  # of the visits, for a lifetime to count as followed
_TIED_SHARE = 0.005  # of the visits: shares are stated in whole per cent
_VISITS = -np.log1p(-(np.arange(500) + 0.5) / 500)  # evenly spread lengths of visit, for a mean of 1
_LIFETIMES_IN_FRAMES = np.geomspace(1, 1e7, 141)


@dataclass(frozen=True, eq=False)
class Timing:
    """One tip's row of a plan, for shapes that last `lifetime_s` on average. Each array has an entry for each pixel.

    The line rate and the scan size are those of the plan's artefacts. A pixel's noise is the same at any pixel size.
    """

    plan: Plan
    tip_nm: float
    lifetime_s: float = LIFETIME_S

    def __post_init__(self) -> None:
        require_within("The lifetime", self.lifetime_s, *LIFETIMES_S, "s")

    @property
    def pixels_nm(self) -> tuple[float, ...]:
        return self.plan.settings.pixels_nm

    @cached_property
    def frame_times_s(self) -> np.ndarray:
        return np.array([self.plan.settings.artefacts.frame_time_s(pixel_nm) for pixel_nm in self.pixels_nm])

    @cached_property
    def visits_right(self) -> np.ndarray:
        lifetimes = self.lifetime_s / self.frame_times_s
        return np.array([visits_right(own, *scores) for own, scores in zip(lifetimes, self._scores, strict=True)])

    @cached_property
    def shortest_lifetimes_s(self) -> np.ndarray:
        """From which `FOLLOWED_SHARE` of the visits are called right; infinite if they never are."""
        shares = [visits_right(_LIFETIMES_IN_FRAMES, *scores) for scores in self._scores]
        frames = [np.interp(FOLLOWED_SHARE, own, _LIFETIMES_IN_FRAMES, right=math.inf) for own in shares]
        return self.frame_times_s * frames

    @property
    def tied(self) -> range:
        """The run of pixel sizes at which most visits are called right, or as good as most."""
        top = int(self.visits_right.argmax())
        behind = [-1, *np.flatnonzero(self.visits_right < self.visits_right[top] - _TIED_SHARE), len(self.pixels_nm)]
        return range(max(at for at in behind if at < top) + 1, min(at for at in behind if at > top))

    @property
    def best(self) -> int:
        """Of those, the one whose single frames tell most."""
        return max(self.tied, key=lambda at: (self._scores[at][0], self.visits_right[at]))

    @cached_property
    def _scores(self) -> list[tuple[float, float]]:
        return [self.plan.separation(self.tip_nm, nm).scores(self.plan.settings.noise_nm) for nm in self.pixels_nm]


def visits_right(lifetime_frames: np.ndarray | float, single: float, summed: float) -> np.ndarray:
    """The share of visits that hold a whole frame and are called right from all their whole frames.

    Their lengths are exponential, with a mean of `lifetime_frames`. The scores are those of a `Separation`.
    """
    whole, part = np.divmod(np.multiply.outer(lifetime_frames, _VISITS), 1)

    def right(frames: np.ndarray) -> np.ndarray:
        return np.where(frames < 1, 0, ndtr(np.maximum(single, (frames > 1) * summed * np.sqrt(frames.clip(0)))))

    # A visit starts anywhere in a frame, so it holds either as many whole frames as fit in it, or one fewer.
    return np.asarray((part * right(whole) + (1 - part) * right(whole - 1)).mean(axis=-1))
