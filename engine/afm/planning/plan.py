"""The plan: for every tip radius and pixel size, how often one frame would mistake one shape for the other."""

import functools
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from engine.afm import offload
from engine.afm.offload import costs
from engine.afm.planning.appearance import COMPONENTS, Appearance, Scene, appearance_of, sampling_of, scene_of
from engine.afm.planning.observer import Observer
from engine.afm.planning.pair import Pair
from engine.afm.planning.recording import Raster
from engine.afm.planning.separation import SCORED_FRAMES, Separation, exact_separation, measured_separation
from engine.afm.planning.settings import PlanSettings
from engine.afm.planning.shapes import SAMPLES
from engine.afm.planning.steps import PLANNED
from engine.afm.scanning import Tip
from engine.history import History
from engine.running.blas import blas_threads
from engine.running.parallel import fan_out, over_cores
from engine.running.progress import Progress, silent
from engine.storing.cache import cached

if TYPE_CHECKING:
    import pandas as pd

_CHECKED_FRAMES, _CHECKED_NOISE_NM = 32, 0.2
_EVIDENCE_TOLERANCE = 0.02  # of a log-likelihood ratio, and of its size; the rounding of float32 sums reaches a tenth
_DISC_SHARE = 0.55  # of a fine grid, on which the molecule is seen in some pose


@dataclass(frozen=True, eq=False)
class Plan:
    """`rows` has a `Separation` for each pixel size, for each tip radius that is known so far."""

    pair: Pair
    settings: PlanSettings
    rows: tuple[tuple[Separation, ...], ...] = ()

    def at_noise(self, noise_nm: float) -> "Plan":
        """The same plan at another noise, with no more scanning."""
        return replace(self, settings=replace(self.settings, noise_nm=noise_nm))

    @property
    def error_rate(self) -> np.ndarray:
        """(tip, pixel): the share of single frames that the best observer gets wrong. NaN where not yet known."""
        return self._answers[..., 0]

    @property
    def frames_needed(self) -> np.ndarray:
        """(tip, pixel): independent frames of one shape for a 95% sure answer. Infinite where no number will do."""
        return self._answers[..., 1]

    @cached_property
    def _answers(self) -> np.ndarray:
        answers = np.full((len(self.settings.tip_radii_nm), len(self.settings.pixels_nm), 2), np.nan)
        for tip, row in enumerate(self.rows):
            answers[tip] = [cell.at(self.settings.noise_nm) for cell in row]
        return answers

    def separation(self, tip_nm: float, pixel_nm: float) -> Separation:
        return self.rows[self.settings.tip_radii_nm.index(tip_nm)][self.settings.pixels_nm.index(pixel_nm)]

    def nearest_cell(self, tip_nm: float, pixel_nm: float) -> tuple[float, float]:
        return min(self.settings.cells, key=lambda cell: (abs(cell[0] - tip_nm), abs(cell[1] - pixel_nm)))

    @cached_property
    def history(self) -> History:
        method: dict[str, Any] = {"fitted_frames": SAMPLES, "scored_frames": SCORED_FRAMES, "components": COMPONENTS}
        exact = self.pair.rigid and self.settings.aligned
        return self.pair.history.then(PLANNED, self.settings.record, exact=exact, **({} if exact else method))

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(self.settings.cells, columns=["tip_radius_nm", "pixel_nm"])
        return table.assign(error_rate=self.error_rate.ravel().round(4), frames_needed=self.frames_needed.ravel())


def plan_experiment(
    pair: Pair, settings: PlanSettings | None = None, *, executor: Executor | None = None, progress: Progress = silent
) -> Plan:
    """How well each microscope tells the pair's shapes apart, with their motion and, unless `aligned`, any pose.

    `progress` gets the plan so far as `plan`. Each row is cached for every noise at once, so a stopped plan goes on
    where it was, and another noise takes no scanning.
    """
    settings = settings or PlanSettings()
    plan, scene = Plan(pair, settings), scene_of(pair, settings.aligned)
    tips = settings.tip_radii_nm
    progress(0.0, f"Scanning {pair.name}", plan=plan)
    # The matrices are small, and the rows already share the cores.
    with blas_threads(1):
        for row in fan_out(functools.partial(cached_row, scene, settings), tips, executor):
            plan = replace(plan, rows=(*plan.rows, row))
            progress(len(plan.rows) / len(tips), f"{len(plan.rows)} of {len(tips)} tips", plan=plan)
    return plan


def cached_row(scene: Scene, settings: PlanSettings, tip_nm: float) -> tuple[Separation, ...]:
    """The separation on each of the settings' pixel sizes."""
    own = replace(settings.imaged, tip_radii_nm=(tip_nm,))
    return cached(lambda: _row(scene, own), "plan", scene.key, own.record)


def _row(scene: Scene, settings: PlanSettings) -> tuple[Separation, ...]:
    tip_nm, artefacts = settings.tip_radii_nm[0], settings.artefacts
    if scene.pair.rigid and scene.aligned:
        return tuple(exact_separation(scene.pair, settings.imaging(tip_nm, nm)) for nm in settings.pixels_nm)
    tip = Tip(tip_nm, settings.half_angle_deg)
    grid, finest_nm = sampling_of(scene, tip, artefacts.tip_surface)
    rasters = {pixel_nm: Raster.of(artefacts, pixel_nm, max(pixel_nm, finest_nm)) for pixel_nm in settings.pixels_nm}
    distinct = list(dict.fromkeys(rasters.values()))

    def measured(on_gpu: bool) -> list[Separation]:
        appearance = appearance_of(scene, tip, artefacts.tip_surface, on_gpu=on_gpu)
        return over_cores(
            lambda at, _: measured_separation(_observer(appearance, distinct[at])), len(distinct), chunk=1
        )

    fine = grid.shape[0] * grid.shape[1]
    pixels = [_DISC_SHARE * fine * (grid.pixel_nm / raster.pixel_nm) ** 2 for raster in distinct]
    work = costs.planning(4 * SAMPLES * (not artefacts.tip_surface), len(scene.draws[0].radii), fine, pixels)
    found = offload.attempt(lambda: measured(on_gpu=True)) if offload.worth_trying(None, work) else None
    found = found or measured(on_gpu=False)
    # Averaging n x n pixels that show no more detail divides their noise by n.
    return tuple(found[distinct.index(raster)].scaled(raster.pixel_nm / nm) for nm, raster in rasters.items())


def _observer(appearance: Appearance, raster: Raster) -> Observer:
    """On a GPU, the first of each kind has to weigh some frames as the CPU does, which tries all its kernels."""

    def evidence(own: Observer) -> np.ndarray:
        return own.evidence(own.frames(_CHECKED_FRAMES, 0))(_CHECKED_NOISE_NM, _CHECKED_NOISE_NM)

    def agree(found: np.ndarray, expected: np.ndarray) -> bool:
        # Rounding may swap two poses at the end of a shortlist, in a rare frame.
        return bool(np.isclose(found, expected, _EVIDENCE_TOLERANCE, _EVIDENCE_TOLERANCE).mean() > 0.9)

    observer = Observer(appearance, raster)
    if offload.on_device(appearance.scored):
        kind = observer.aligned, raster.isotropic, bool(raster.line_noise_nm)
        offload.check_once(
            "observer",
            kind,
            lambda: evidence(observer),
            lambda: evidence(Observer(appearance.on_host(), raster)),
            agree,
        )
    return observer
