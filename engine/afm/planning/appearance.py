"""How two shapes look under one tip, finely sampled: a Gaussian model of each, and frames that it has not seen."""

import math
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from engine.afm.instrument import Artefacts, TipSurface, trace
from engine.afm.offload import namespace, on_device, on_host
from engine.afm.planning.pair import Pair
from engine.afm.planning.shapes import SAMPLES
from engine.afm.scanning import Grid, Tip
from engine.afm.structures.ensemble import Envelope
from engine.afm.structures.placement import Placements, placed

COMPONENTS = 32  # of the thermal motion and of small errors of pose; what they leave is independent in each pixel
ORIENTATIONS = 8  # of a tip that is not round, against the molecule
POSE_STEP_NM = 0.35  # between the poses that the observer tries, at the molecule's edge
_POSE_SPREAD = 0.33  # of a step: each pose stands for those around it
_FLOOR_NM = 0.1  # a pixel that varies less than this is not weighted up further, as any noise would hide it
_MOST_FINE_PIXELS = 112  # along a side


class Draws(NamedTuple):
    """One shape's frames for fitting, each a little out of pose, and for scoring, each moved by a known shift."""

    fitted: np.ndarray
    scored: np.ndarray
    radii: np.ndarray


class Scene:
    """A pair's frames, drawn once for all tips and threads. A cluster's worker keeps the latest."""

    def __init__(self, pair: Pair, aligned: bool) -> None:
        self.pair, self.aligned, self.key = pair, aligned, (pair.key, aligned)
        self._lock = threading.Lock()
        self._draws: tuple[Draws, Draws] | None = None
        self._sent: tuple[Draws, Draws] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return scene_of, (self.pair, self.aligned)

    @cached_property
    def radius_nm(self) -> float:
        """Of the part that the tip can see."""
        seen = [
            shape.mean[(shape.positions[:, :, 2].max(axis=0) > 0) | (shape.support == "flat"), :2]
            for shape in self.pair.shapes
        ]
        return max(0.2, *(float(np.quantile(np.linalg.norm(xy - xy.mean(axis=0), axis=1), 0.9)) for xy in seen))

    @property
    def pose_step_nm(self) -> float:
        return float(np.clip(POSE_STEP_NM, self.radius_nm / 14, self.radius_nm / 5))

    @property
    def angles(self) -> int:
        """How many rotations the observer tries."""
        return ORIENTATIONS * math.ceil(2 * math.pi * self.radius_nm / self.pose_step_nm / ORIENTATIONS)

    @cached_property
    def scored_shifts_nm(self) -> np.ndarray:
        """So that the scored frames, like the fitted ones, meet the fine pixels in every way."""
        spread_nm = 0.0 if self.aligned else _POSE_SPREAD * self.pose_step_nm
        return np.random.default_rng([self.pair.seed, 1]).normal(0, spread_nm, (SAMPLES, 2))

    @property
    def draws(self) -> tuple[Draws, Draws]:
        with self._lock:
            if self._draws is None:
                self._draws = self._draw(0), self._draw(1)
            return self._draws

    @property
    def sent(self) -> tuple[Draws, Draws]:
        """The draws on the GPU."""
        from engine.afm.offload.runtime import to_device

        draws = self.draws
        with self._lock:
            if self._sent is None:
                a, b = (Draws(*(to_device(np.asarray(each, np.float32)) for each in own)) for own in draws)
                self._sent = a, b
            return self._sent

    @cached_property
    def envelope(self) -> tuple[Envelope, np.ndarray]:
        """Of the atoms of both shapes, and their radii."""
        parts = [Envelope.of(own.fitted).merged([Envelope.of(own.scored)]) for own in self.draws]
        return Envelope(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(
            [own.radii for own in self.draws]
        )

    def _draw(self, which: int) -> Draws:
        fitted, radii = self.pair.frames(which, range(SAMPLES))
        scored = self.pair.frames(which, range(SAMPLES, 2 * SAMPLES))[0]
        if self.aligned:
            return Draws(fitted, scored, radii)
        errors = np.random.default_rng([self.pair.seed, 2]).normal(0, _POSE_SPREAD, (SAMPLES, 3))
        centre = fitted[0, fitted[0, :, 2] >= min(0, fitted[0, :, 2].max()), :2].mean(axis=0)
        return Draws(
            posed(fitted, errors[:, 2] * 2 * np.pi / self.angles, errors[:, :2] * self.pose_step_nm, centre),
            posed(scored, np.zeros(SAMPLES), self.scored_shifts_nm, centre),
            radii,
        )


_latest: dict[tuple[str, bool], Scene] = {}


def scene_of(pair: Pair, aligned: bool) -> Scene:
    scene = _latest.get((pair.key, aligned)) or Scene(pair, aligned)
    _latest.clear()
    _latest[scene.key] = scene
    return scene


def posed(positions: np.ndarray, angles: np.ndarray, shifts_nm: np.ndarray, centre_nm: np.ndarray) -> np.ndarray:
    """Each frame with `centre_nm` brought to the origin, rotated about z by an angle in radians, and shifted."""
    rotations, shifts = np.tile(np.eye(3), (len(positions), 1, 1)), np.zeros((len(positions), 3))
    rotations[:, 0, 0] = rotations[:, 1, 1] = np.cos(angles)
    rotations[:, 1, 0], rotations[:, 0, 1] = np.sin(angles), -np.sin(angles)
    shifts[:, :2] = shifts_nm - rotations[:, :2, :2] @ centre_nm
    return placed(positions, np.arange(positions.shape[1]), Placements(rotations, shifts, rotations))


@dataclass(frozen=True, eq=False)
class Appearance:
    """Images on square pixels of `step_nm`, centred on the origin. The first axis of each array is the shape, A or B.

    A tip that is not round sees the molecule in several orientations, evenly spaced; a round one needs only one.
    The variances, loadings and scored frames may be on the GPU.

    Attributes
    ----------
    means, variances : ndarray, shape (2, orientation, y, x)
        The variance is that which the loadings leave.
    loadings : ndarray, shape (2, orientation, y, x, component)
        The largest component comes first.
    centres_nm : ndarray, shape (2, orientation, 2)
        The centre of each mean's volume; 0 if the pose is known.
    scored : ndarray, shape (2, frame, y, x)
        Frame `i` is in orientation `i % orientations`, and is moved by `scene.scored_shifts_nm[i]`.
    finest_nm : float
        Finer pixels show the observer no more detail, and only average the noise.
    """

    scene: Scene
    step_nm: float
    finest_nm: float
    means: np.ndarray
    variances: np.ndarray
    loadings: np.ndarray
    centres_nm: np.ndarray
    scored: np.ndarray
    _variations: dict[int, tuple[np.ndarray, ...]] = field(default_factory=dict, init=False, repr=False)

    def variation(self, rank: int) -> tuple[np.ndarray, ...]:
        """The first so many loadings, and the variance without them and with them."""
        if rank not in self._variations:
            xp = namespace(self.loadings)
            loadings, dropped = xp.ascontiguousarray(self.loadings[..., :rank]), self.loadings[..., rank:]
            left = self.variances + (dropped * dropped).sum(axis=-1) if dropped.size else self.variances
            self._variations[rank] = loadings, left, left + (loadings * loadings).sum(axis=-1)
        return self._variations[rank]

    def on_host(self) -> "Appearance":
        variances, loadings, scored = map(on_host, (self.variances, self.loadings, self.scored))
        return replace(self, variances=variances, loadings=loadings, scored=scored)

    @cached_property
    def reach_nm(self) -> float:
        """From a shape's centre to the furthest point at which it lifts the tip."""
        which, orientation, *place = np.nonzero(self.means > 0)
        points = (np.column_stack(place[::-1]) - (self.means.shape[-1] - 1) / 2) * self.step_nm
        return float(np.linalg.norm(points - self.centres_nm[which, orientation], axis=1).max(initial=0)) + self.step_nm


def sampling_of(scene: Scene, tip: Tip, surface: TipSurface | None = None) -> tuple[Grid, float]:
    """The fine grid of an `Appearance`, and its `finest_nm`."""
    envelope, radii = scene.envelope
    if surface and not scene.aligned:  # the molecule is turned
        envelope = envelope._replace(sideways_nm=envelope.sideways_nm * math.sqrt(2))
    width_nm = envelope.grid(radii, surface or tip, 0.05).shape[0] * 0.05
    finest_nm = _finest_pixel_nm(0.0 if surface else tip.radius_nm, width_nm)
    step_nm = max(min(finest_nm / 2, 0.3), width_nm / _MOST_FINE_PIXELS)
    return Grid.covering(width_nm + 4 * step_nm, step_nm), finest_nm


def appearance_of(scene: Scene, tip: Tip, surface: TipSurface | None = None, *, on_gpu: bool = False) -> Appearance:
    """Scan the scene's frames with a round `tip`, or with a `surface` in its place, which only the CPU can do."""
    (grid, finest_nm), touching = sampling_of(scene, tip, surface), Artefacts(tip_surface=surface)
    orientations = ORIENTATIONS if surface and not scene.aligned else 1
    xp: Any = np
    if on_gpu:
        from engine.afm.offload import runtime
        from engine.afm.scanning.cuda import scan_sent

        xp = runtime.xp
    draws = scene.sent if on_gpu and not surface else scene.draws

    def scanned(positions: np.ndarray, radii: np.ndarray, angle: float) -> np.ndarray:
        if on_device(positions):
            return scan_sent(positions, radii, tip, grid)
        if angle:
            positions = posed(positions, np.full(len(positions), angle), np.zeros(2), np.zeros(2))
        return xp.asarray(trace(positions, radii, tip, grid, touching))

    models, scored = [], xp.empty((2, SAMPLES, *grid.shape), np.float32)
    for number in range(orientations):
        angle, some = 2 * np.pi * number / orientations, slice(None, None, 2 if orientations > 1 else 1)
        models.append(_gaussian_model(xp.stack([scanned(own.fitted[some], own.radii, angle) for own in draws])))
        for which, own in enumerate(draws):
            scored[which, number::orientations] = scanned(own.scored[number::orientations], own.radii, angle)
    means, variances, loadings = (xp.stack(arrays, axis=1) for arrays in zip(*models, strict=True))
    means, step_nm = on_host(means), grid.pixel_nm
    volumes = np.maximum(means.sum(axis=(2, 3)), 1e-9)[..., None]
    centres = np.stack([means.sum(axis=2) @ grid.x_nm, means.sum(axis=3) @ grid.y_nm], axis=-1) / volumes
    return Appearance(scene, step_nm, finest_nm, means, variances, loadings, centres * (not scene.aligned), scored)


def _finest_pixel_nm(tip_nm: float, width_nm: float) -> float:
    """About the width of one residue's image; but from 16 to 40 pixels go across the whole."""
    return round(float(np.clip(0.5 + 0.07 * tip_nm, width_nm / 40, width_nm / 16)), 2)


def _gaussian_model(images: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means, remaining variances and loadings of (shape, frame, y, x) images.

    Matching frames of the two shapes move alike, so both are regressed on the same principal components. The models
    then differ only where the shapes do.
    """
    xp, count, size = namespace(images), images.shape[1], images.shape[2:]
    means = images.mean(axis=1)
    covered = xp.flatnonzero(means.sum(axis=0) > 0)
    moves = images.reshape(2, count, -1).take(covered, axis=2)
    moves -= means.reshape(2, 1, -1)[:, :, covered]
    total = xp.einsum("sfp,sfp->sp", moves, moves) / count
    weighted = moves / xp.sqrt(total.mean(axis=0) + np.float32(_FLOOR_NM**2))
    gram = on_host(weighted[0] @ weighted[0].T + weighted[1] @ weighted[1].T)
    scores = scipy.linalg.eigh(gram, subset_by_index=(count - COMPONENTS, count - 1), check_finite=False)[1][:, ::-1]
    own = moves.swapaxes(1, 2) @ xp.asarray(np.ascontiguousarray(scores)) / np.float32(math.sqrt(count))
    loadings, variances = xp.zeros((2, means[0].size, COMPONENTS), np.float32), xp.zeros((2, means[0].size), np.float32)
    # New frames fit the components less well than those that chose them.
    unseen = (count + COMPONENTS) / (count - COMPONENTS)
    loadings[:, covered], variances[:, covered] = own, unseen * (total - (own**2).sum(axis=2)).clip(0)
    return means, variances.reshape(2, *size), loadings.reshape(2, *size, COMPONENTS)
