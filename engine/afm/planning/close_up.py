"""One setting of a plan up close, each part worked out when it is first wanted."""

from dataclasses import dataclass
from functools import cached_property

from engine.afm.planning.appearance import Appearance, appearance_of, scene_of
from engine.afm.planning.difference import Difference, ViewResult, compare_views, find_difference
from engine.afm.planning.pair import Pair
from engine.afm.planning.plan import Plan
from engine.afm.planning.quiz import Quiz, make_quiz
from engine.afm.planning.settings import PlanSettings
from engine.running.blas import blas_threads


@dataclass(frozen=True, eq=False)
class CloseUp:
    """It serves at any noise, so a page can keep it while the noise changes."""

    pair: Pair
    settings: PlanSettings
    tip_nm: float
    pixel_nm: float

    @cached_property
    def views(self) -> list[ViewResult]:
        return compare_views(self.pair, self.settings, self.tip_nm, self.pixel_nm)

    def quiz(self, plan: Plan, seed: int = 0) -> Quiz:
        return make_quiz(self._appearance, plan.settings.imaging(self.tip_nm, self.pixel_nm), seed)

    def difference(self, plan: Plan) -> Difference:
        return find_difference(self.pair, plan.settings.imaging(self.tip_nm, self.pixel_nm), plan.history)

    @cached_property
    def _appearance(self) -> Appearance:
        imaging = self.settings.imaging(self.tip_nm, self.pixel_nm)
        scene = scene_of(self.pair, self.settings.aligned)
        with blas_threads(1):
            return appearance_of(scene, imaging.tip, imaging.artefacts.tip_surface)
