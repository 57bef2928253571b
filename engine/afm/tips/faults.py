"""Whether one stretch of a movie shows a second apex or parachuting, or cannot tell.

Both add to the image something that stays put while the molecule rotates. In a molecule that lies at one angle the
same could be part of it, so nothing is established there.
"""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.findings import Parachuting, SecondApex, Stretch
from engine.afm.tips.ghosts import above_leftovers, first_guess, fitted_apex
from engine.afm.tips.parachuting import slowest_fall, with_skirts
from engine.afm.tips.rotation import turned_share
from engine.afm.tips.second_apex import apex_loss, best_apex
from engine.afm.tips.survey import superposed, survey_of, variation

NO_RELIEF = "nothing stands clear of the noise"
TOO_FEW = f"it takes at least {thresholds.FEWEST_FRAMES} frames to tell the tip from the molecule"
AT_REST = "the molecule is not seen to rotate, so the data cannot tell its shape from the tip's"
NO_BETTER = "a second apex is possible, but one rotating molecule fits no better with it"
BESIDE = "a faint bump stays beside the molecule as it rotates, as a neighbour on the support would too"
_MOST_BUMPS = 4  # more are a field of particles
_DEEPEST_LEFTOVER = 0.3  # of the top: what erosion leaves of a ghost is cut off, but never the molecule's own outline


class Examination:
    """The questions about some frames of a stack. Each is answered when first asked, since the later ones cost more."""

    def __init__(self, stack: Stack, frames: np.ndarray) -> None:
        self.survey = survey_of(stack, frames)

    @cached_property
    def superposed(self) -> Stack:
        return superposed(self.survey.frames)

    @cached_property
    def rotates(self) -> bool:
        # A fault holds the poses, so the molecule is also sought with the fault buried or taken out.
        return bool(self.parachuting or (self._varies and self._turns(self.survey.frames)) or self.likely_apex)

    @cached_property
    def _varies(self) -> bool:
        """Whether the frames differ as much as rotation would make them, which is quicker to ask."""
        return variation(self.superposed, self.survey.noise_nm) > 2 * thresholds.LEAST_VARIATION

    def _turns(self, frames: Stack, least: float = thresholds.TURNED_SHARE) -> bool:
        return turned_share(frames, self.survey.noise_nm) > least

    @cached_property
    def volumes(self) -> np.ndarray:
        """The lower quartile, median and upper quartile of the frames' volumes, in nm³."""
        raised = (self.survey.frames.heights - 2 * self.survey.noise_nm).clip(0)
        return np.quantile(raised.sum(axis=(1, 2)), [0.25, 0.5, 0.75]) * self.survey.frames.pixel_nm**2

    @cached_property
    def searched_apex(self) -> tuple[SecondApex, float]:
        return best_apex(self.survey)

    @cached_property
    def parachuting(self) -> Parachuting | None:
        fall, frames = slowest_fall(self.survey), self.survey.frames
        if not fall.is_limited or not (self._varies or self.likely_apex):
            return None
        return fall.parachuting if self._turns(replace(frames, heights=with_skirts(frames, fall.parachuting))) else None

    @cached_property
    def likely_apex(self) -> SecondApex | None:
        """An apex that the opening allows, whose image changes in step with the first, of a molecule that rotates."""
        (apex, ratio), survey = self.searched_apex, self.survey
        if ratio > thresholds.APEX_LOSS_RATIO / (2 if apex.depth_nm > thresholds.DEEP_APEX * survey.top_nm else 1):
            return None
        alike = replace(survey, frames=self.superposed)
        others = alike.frames.take(np.roll(np.arange(len(alike.frames)), len(alike.frames) // 3))
        if apex_loss(alike, apex, others) < thresholds.OWN_COPY_GAIN * apex_loss(alike, apex):
            return None
        guess, leftover_nm = first_guess(survey.frames, apex), min(apex.depth_nm, _DEEPEST_LEFTOVER * survey.top_nm)
        single = replace(guess, heights=(guess.heights - leftover_nm).clip(0))
        if variation(superposed(single), survey.noise_nm) <= thresholds.LEAST_VARIATION:
            return None
        return apex if self._turns(above_leftovers(guess, leftover_nm), thresholds.TURNED_SHARE_OF_GUESS) else None

    @cached_property
    def second_apex(self) -> SecondApex | None:
        if self.likely_apex is None:
            return None
        apex, gain = fitted_apex(self.survey, self.likely_apex)
        return apex if gain < thresholds.MODEL_GAIN else None

    @property
    def has_satellite(self) -> bool:
        """Whether most frames show a low bump apart from the molecule, as a very short apex would give."""
        usual, least = np.median(self.superposed.heights, axis=0), thresholds.SATELLITE * self.survey.top_nm
        for level in least * 1.15 ** np.arange(8):
            count, parts = cv2.connectedComponents((usual > level).view(np.uint8))
            tops = sorted(top for part in range(1, count) if (top := usual[parts == part].max()) > 1.15 * level)
            if 2 <= len(tops) <= _MOST_BUMPS:
                return bool(least > 2 * self.survey.noise_nm and tops[-2] < thresholds.TALLEST_SATELLITE * tops[-1])
        return False

    @property
    def obstacle(self) -> str:
        """Why nothing can be asked; empty if it can."""
        if not self.survey.has_relief:
            return NO_RELIEF
        return TOO_FEW if len(self.survey.frames) < thresholds.FEWEST_FRAMES else ""

    def verdict(self, first_frame: int) -> Stretch:
        if self.obstacle:
            return Stretch(first_frame, doubt=self.obstacle)
        apex, ratio = self.searched_apex
        # A point on the ramp passes for an apex.
        on_ramp = (fall := self.parachuting) and apex.depth_nm > 0.5 * fall.slope * abs(apex.x_nm) > 2 * abs(apex.y_nm)
        found = Stretch(first_frame, None if on_ramp else self.second_apex, fall)
        if found.faulty:
            return found
        if self.rotates and self.has_satellite:
            return Stretch(first_frame, doubt=BESIDE, suspect=True)
        if self.rotates and not self.likely_apex:
            return found
        is_like = ratio < thresholds.LIKE_PARTS_RATIO
        is_like &= apex.depth_nm < thresholds.LIKE_PARTS_DEPTH * self.survey.top_nm
        return Stretch(first_frame, doubt=NO_BETTER if self.likely_apex else AT_REST, suspect=is_like)
