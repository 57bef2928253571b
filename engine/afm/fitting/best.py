"""The public `fit_structure`: a coarse search, then fewer and fewer candidates on finer and finer pixels."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from engine.afm.fitting.molecule import Molecule
from engine.afm.fitting.refinement import refined, tilt_deg
from engine.afm.fitting.search import Candidate, Sweep, best_candidates
from engine.afm.fitting.settings import FitSettings
from engine.afm.fitting.target import Target, centroids, find_target
from engine.afm.recorded import FITTED
from engine.afm.registration.resampling import grid_points
from engine.afm.scanning import Grid, scan
from engine.afm.sharpening.noise_aware_finder import stack_noise_nm
from engine.afm.stack import Stack
from engine.errors import InputError, naming
from engine.history import History
from engine.running.parallel import over_cores
from engine.running.progress import Progress, silent

_SEARCH_BEADS = 1500
_WIDE_SWEEP = Sweep(views=300, angles=36, tip_step=1.7, shift_rings=2, shift_step=1.2)
_CLOSE_SWEEP = Sweep(views=1000, angles=60, tip_step=1.18, shift_rings=1, shift_step=0.35)
_TIP_DOUBT = 1.5  # times, either way
_FOUND = ("tip_radius_nm", "score", "rms_nm", "tilt_deg", "lift_nm")


class _Round(NamedTuple):
    candidates: int
    beads: int
    pixels_across: int
    steps: int
    nudge: float  # of the molecule's radius


_ROUGH, _FINE, _FINAL = (
    _Round(20, 5000, 40, 5, 0.06),
    _Round(10, 20_000, 64, 10, 0.03),
    _Round(3, 200_000, 128, 12, 0.01),
)


@dataclass(frozen=True, eq=False)
class Fit:
    """The best match of a structure to an image.

    Attributes
    ----------
    measured, simulated : Stack
        One frame each, on one grid. The simulated support is at the level that fits the measured one.
    mask : ndarray of bool, shape (y, x)
        The pixels that were compared: the particle and its surroundings, without any neighbours.
    positions : ndarray, shape (atom, 3)
        The atoms as they were scanned, nm: x and y from the image's centre, z from the support.
    rotation : ndarray, shape (3, 3)
        What rotated them from the way they were given.
    tilt_deg : float
        How far that leaned the structure's z axis: 180 is upside down.
    lift_nm : float
        How far above its resting place the molecule fits best; negative if it seems pressed down.
    score, rms_nm : float
        The correlation of the two images within the mask, and the root mean square of their difference.
    """

    measured: Stack
    simulated: Stack
    mask: np.ndarray
    positions: np.ndarray
    rotation: np.ndarray
    tilt_deg: float
    lift_nm: float
    tip_radius_nm: float
    score: float
    rms_nm: float
    settings: FitSettings
    notes: tuple[str, ...] = ()

    @property
    def history(self) -> History:
        return self.simulated.history

    @property
    def difference(self) -> np.ndarray:
        """Measured less simulated heights, (y, x); NaN outside the mask."""
        return np.where(self.mask, self.measured.heights[0] - self.simulated.heights[0], np.nan)

    @property
    def record(self) -> dict[str, Any]:
        """What to store with the result, as plain values."""
        found = {name: getattr(self, name) for name in _FOUND}
        return {**found, "rotation": self.rotation.tolist(), **asdict(self.settings), "notes": list(self.notes)}


def fit_structure(
    image: Stack, molecule: Molecule, settings: FitSettings | None = None, *, progress: Progress = silent
) -> Fit:
    """Search the orientation, position and tip radius at which the molecule looks most like a one-frame `image`."""
    settings = settings or FitSettings()
    with naming(image.source):
        image = image.without_left_out()
        _check(image)
        target = find_target(image, molecule.radius_nm, settings.tip(settings.tip_range_nm[1]))
    beads = molecule.coarsened(_SEARCH_BEADS)

    def improved(candidates: list[Candidate], plan: _Round) -> list[Candidate]:
        refine = partial(
            refined,
            molecule=molecule.coarsened(plan.beads),
            target=target.coarsened(plan.pixels_across),
            settings=settings,
            steps=plan.steps,
            nudge_nm=plan.nudge * molecule.radius_nm,
        )
        better = over_cores(lambda index, _: refine(candidates[index]), len(candidates[: plan.candidates]), chunk=1)
        return sorted(better, key=lambda candidate: candidate.misfit)

    progress(0.0, "Trying every orientation and tip")
    first = improved(best_candidates(beads, target, settings, _WIDE_SWEEP, _ROUGH.candidates), _ROUGH)
    # Even a wrong orientation gives the particle's middle, and roughly the tip, so a second sweep can be finer.
    progress(0.4, "Trying every orientation again, more finely")
    (least, most), likely = settings.tip_range_nm, first[0].tip_radius_nm
    narrowed = replace(settings, tip_range_nm=(max(least, likely / _TIP_DOUBT), min(most, likely * _TIP_DOUBT)))
    centred = replace(target, centre_nm=_middle(first[0], beads, settings))
    second = improved(best_candidates(beads, centred, narrowed, _CLOSE_SWEEP, _ROUGH.candidates), _ROUGH)
    progress(0.85, "Refining the best matches")
    candidates = improved(improved(sorted(first + second, key=lambda candidate: candidate.misfit), _FINE), _FINAL)
    fit = _fit_of(candidates[0], image, molecule, target, settings)
    fit = replace(fit, notes=_notes(fit))
    found = {name: getattr(fit, name) for name in _FOUND} | {"in_membrane": molecule.thickness_nm is not None}
    history = History.of(FITTED, [image.history, molecule.history], settings, notes=fit.notes, **found)
    return replace(fit, simulated=replace(fit.simulated, settings=fit.record, recorded=history))


def _check(image: Stack) -> None:
    if len(image) != 1:
        raise InputError(f"a structure is fitted to one image, such as a mean image; this has {len(image):,} frames.")
    if not np.isfinite(image.heights).all():
        raise InputError("the image holds heights that are NaN or infinite.")
    if np.ptp(image.heights) == 0:
        raise InputError("the image is flat, so there is nothing to fit.")


def _middle(candidate: Candidate, molecule: Molecule, settings: FitSettings) -> np.ndarray:
    """The centroid of a candidate's whole image, which no noise, neighbour or edge disturbs."""
    tip, height = settings.tip(candidate.tip_radius_nm), candidate.shift_nm * (0, 0, 1)
    positions = molecule.placed(candidate.rotation.as_matrix()[None], height[None])
    half_width = float(np.abs(positions[..., :2]).max() + tip.reach_nm(positions[..., 2].max(), molecule.radii.max()))
    grid = Grid((96, 96), half_width / 48)
    heights = scan(positions, molecule.radii, tip, grid).heights.ravel()
    return candidate.shift_nm[:2] + centroids(heights, grid_points(grid.shape, grid.pixel_nm))


def _fit_of(best: Candidate, image: Stack, molecule: Molecule, target: Target, settings: FitSettings) -> Fit:
    rotation, shift_nm = best.rotation.as_matrix()[None], best.shift_nm + np.append(target.origin_nm, 0)
    positions, measured = molecule.placed(rotation, shift_nm[None])[0], image.heights[0]
    grid = Grid((measured.shape[0], measured.shape[1]), image.pixel_nm)
    heights = scan(positions, molecule.radii, settings.tip(best.tip_radius_nm), grid).heights[0]
    mask = target.holds(grid_points(grid.shape, grid.pixel_nm) - target.origin_nm).reshape(grid.shape)
    seen, made = measured[mask].astype(float), heights[mask].astype(float)
    return Fit(
        measured=image,
        simulated=image.as_image(heights + (seen - made).mean()),
        mask=mask,
        positions=positions,
        rotation=rotation[0],
        tilt_deg=tilt_deg(best.rotation),
        lift_nm=float(shift_nm[2] - molecule.resting_nm(rotation)[0]),
        tip_radius_nm=best.tip_radius_nm,
        score=float(np.corrcoef(seen, made)[0, 1]) if np.ptp(made) * np.ptp(seen) > 0 else 0.0,
        rms_nm=float((seen - made).std()),
        settings=settings,
    )


def _notes(fit: Fit) -> tuple[str, ...]:
    notes = []
    relief_nm = float(fit.measured.heights[0][fit.mask].std())
    if fit.score < 0.5 or fit.rms_nm > np.hypot(stack_noise_nm(fit.measured), 0.35 * relief_nm):
        notes.append(
            "The structure matches this image poorly, so the tip radius means little. Check the pixel size, the "
            "support and that it is the same molecule."
        )
    least, most = fit.settings.tip_range_nm
    if least < most and not 1.02 * least < fit.tip_radius_nm < most / 1.02:
        notes.append(f"The tip radius is at an end of the range that was searched, {least:g} to {most:g} nm.")
    return tuple(notes)
