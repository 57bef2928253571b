"""The best observer of one microscope's frames: it weighs A against B by their likelihoods, summed over poses.

It works on the processor that holds the appearance's images.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from engine.afm.offload import namespace, on_device, on_host
from engine.afm.planning.appearance import COMPONENTS, Appearance
from engine.afm.planning.likelihood import RANK_STEP, log_likelihoods, shortlist
from engine.afm.planning.recording import Raster, record, values_at
from engine.afm.planning.shapes import SAMPLES

# Components beyond the first `RANK_STEP` are worth their time only on so many pixels, and under so much noise.
_MANY_PIXELS, _LOW_NOISE_NM = 160, 0.3
_MOST_STEPS = 16  # of position across a pixel; a pixel that takes more is wider than the molecule
_EQUAL = 1e-3  # a log-likelihood ratio this small is rounding
# Multiples of these fill a cube more evenly than random points do: the powers of the root of x⁴ = x + 1.
_EVEN_STEPS = 1.2207440846057595 ** -np.arange(1.0, 4.0)


class Frames(NamedTuple):
    """Frames of A and B in the same poses, and noise to add to both.

    `heights` is (2, frame, pixel). `noise` has a standard deviation of 1; `line_noise` is in nm. `node` is the place
    near which the observer looks for the molecule.
    """

    heights: np.ndarray
    noise: np.ndarray
    line_noise: np.ndarray
    node: np.ndarray

    def with_noise(self, noise_nm: float) -> np.ndarray:
        return self.heights + (np.float32(noise_nm) * self.noise + self.line_noise)


class _Variation(NamedTuple):
    """The loadings, and at each (pose, pixel) the variance without them and with them."""

    loadings: np.ndarray
    left: np.ndarray
    totals: np.ndarray


class _Kernels(NamedTuple):
    values_at: Callable[..., Any]
    shortlist: Callable[..., Any]
    log_likelihoods: Callable[..., Any]

    @classmethod
    def beside(cls, array: Any) -> "_Kernels":
        if not on_device(array):
            return cls(values_at, shortlist, log_likelihoods)
        from engine.afm.planning import cuda

        return cls(cuda.values_at, cuda.shortlist, cuda.log_likelihoods)


class Observer:
    """Unless the pose is known, it tries every rotation, at the four nodes of a lattice that are around the molecule.

    It takes all four as equally likely, so it learns nothing from where a shape's centre happens to be put. Its
    arrays of poses hold A's and then B's.
    """

    def __init__(self, appearance: Appearance, raster: Raster) -> None:
        scene, pixel_nm = appearance.scene, raster.pixel_nm
        self.appearance, self.raster, self.aligned = appearance, raster, scene.aligned
        xp, self._kernels = namespace(appearance.scored), _Kernels.beside(appearance.scored)
        # The molecule lies anywhere against the pixels; by symmetry, a quarter of one pixel may stand for all of it.
        period_nm = pixel_nm / 2 if raster.isotropic else pixel_nm
        span_nm = period_nm * max(1, round(scene.pose_step_nm / period_nm))
        self.span_nm, self.inner = span_nm, min(math.ceil(span_nm / scene.pose_step_nm - 0.3), _MOST_STEPS)
        along = np.linspace(0, span_nm, self.inner + 1)
        nodes = np.zeros((1, 2)) if self.aligned else np.stack(np.meshgrid(along, along), axis=-1).reshape(-1, 2)
        self.angles = 1 if self.aligned else scene.angles
        self.side = self._side(float(np.abs(nodes).max()))

        angles = np.tile(2 * np.pi * np.arange(self.angles) / self.angles, len(nodes))
        orientations = appearance.means.shape[1]
        shown = np.rint(angles * orientations / (2 * np.pi)).astype(np.intp) % orientations
        rest, lying = angles - 2 * np.pi * shown / orientations, nodes.repeat(self.angles, axis=0)
        poses = np.vstack([np.column_stack([rest, centres[shown], lying]) for centres in appearance.centres_nm])
        shown, images = np.concatenate([shown, orientations + shown]), xp.asarray(_of_both(appearance.means))
        means, places = record(images, appearance.step_nm, shown[:, None], poses[:, None], self.side, raster)
        lifted = on_host(means.any(axis=0))
        self.seen = np.flatnonzero(lifted | bool(raster.line_noise_nm) | (not lifted.any()))
        self.means, self.places = means.take(self.seen, axis=1), places.take(self.seen, axis=1)
        lines = np.arange(RANK_STEP * math.ceil(self.side / RANK_STEP) if raster.line_noise_nm else 0)
        self.lines = xp.asarray(np.float32(raster.line_noise_nm) * (self.seen[:, None] // self.side == lines))
        self.shown, row = xp.asarray(shown), self.inner + 1
        corners = np.arange(len(nodes))[:, None, None] + np.add.outer([0, len(nodes)], [0, 1, row, row + 1])
        self._around = (corners[..., None] * self.angles + np.arange(self.angles)).reshape(len(nodes), 2, -1)
        self._variations: dict[int, _Variation] = {}

    def frames(self, count: int, seed: int) -> Frames:
        """Frames that it was not fitted to, in order of time, at random poses unless the pose is known."""
        appearance, raster, side = self.appearance, self.raster, self.side
        random, orientations = np.random.default_rng([seed, 3]), appearance.means.shape[1]
        first = (np.arange(count) * SAMPLES) // count
        spread = (random.random(3) + np.arange(count)[:, None] * _EVEN_STEPS) % 1 * (not self.aligned)
        rest, lying = (spread[:, 0] - 0.5 * (not self.aligned)) * 2 * np.pi / orientations, spread[:, 1:] * self.span_nm
        lines = (np.arange(side) - (side - 1) / 2) * raster.pixel_nm if raster.changes else np.zeros(1)
        later = np.floor(lines * raster.changes + random.random((count, 1))).astype(np.intp)
        shown = (first[:, None] + orientations * later) % SAMPLES
        turn = np.exp(2j * np.pi * (shown % orientations) / orientations)
        shifts = (appearance.scene.scored_shifts_nm @ [1, 1j])[shown] * turn
        poses = np.empty((*shown.shape, 5))
        poses[..., 0], poses[..., 3:] = rest[:, None], lying[:, None]
        heights = []
        for images, centres in zip(appearance.scored, appearance.centres_nm, strict=True):
            poses[..., 1:3] = centres[shown % orientations] + np.stack([shifts.real, shifts.imag], axis=-1)
            heights.append(record(images, appearance.step_nm, shown, poses, side, raster)[0])
        node = np.floor(lying / self.span_nm * self.inner)
        offsets = np.float32(raster.line_noise_nm) * random.standard_normal((count, side), np.float32)
        noise = random.standard_normal((count, side * side), np.float32)
        xp, node = namespace(appearance.scored), (node @ [1, self.inner + 1]).astype(int)
        return Frames(xp.stack(heights), xp.asarray(noise), xp.asarray(offsets).repeat(side, axis=1), node)

    def evidence(self, frames: Frames) -> Callable[[float, float], np.ndarray]:
        """The (2, frame) log-likelihood ratio of A over B, for the frames of A and for those of B.

        It is a function of their noise, and of the noise that the observer assumes.
        """
        xp, order = namespace(self.means), np.argsort(frames.node, kind="stable")
        nodes, at = frames.node[order].repeat(2), xp.asarray(order)
        clean = xp.ascontiguousarray(frames.heights.take(self.seen, axis=2).swapaxes(0, 1)[at])
        own, of_lines = (each.take(self.seen, axis=1)[at, None] for each in (frames.noise, frames.line_noise))
        seen = Frames(clean, own, of_lines, nodes)

        def at_noise(noise_nm: float, assumed_nm: float) -> np.ndarray:
            a, b = on_host(
                self._log_likelihoods(seen.with_noise(noise_nm).reshape(len(nodes), -1), nodes, assumed_nm)
            ).T
            ratios = np.empty((2, len(order)))
            ratios[:, order] = np.where(np.abs(a - b) < _EQUAL, 0, a - b).reshape(-1, 2).T
            return ratios

        return at_noise

    def _log_likelihoods(self, heights: np.ndarray, nodes: np.ndarray, noise_nm: float) -> np.ndarray:
        """(frame, shape), for frames in the order of their nodes."""
        xp, means, noise = namespace(heights), self.means, np.float32(noise_nm**2)
        detailed = len(self.seen) >= _MANY_PIXELS and noise_nm < _LOW_NOISE_NM
        loadings, left, totals = self._variation(COMPONENTS if detailed else RANK_STEP)
        if self.aligned:
            chosen, rest = xp.asarray(np.tile([[0], [1]], (len(heights), 1, 1))), 0.0
        else:
            weights = 1 / (totals + noise)
            constants = (xp.log(weights) - weights * means**2).sum(axis=1, keepdims=True) / 2
            terms = xp.hstack([-weights / 2, weights * means, constants])
            powers = xp.hstack([heights**2, heights, xp.ones((len(heights), 1), np.float32)])
            chosen, rest = self._kernels.shortlist(powers, terms, nodes, self._around)
        weights, model = 1 / (left + noise), (self.places, loadings, self.shown, self.lines)
        own = self._kernels.log_likelihoods(heights, chosen.reshape(len(heights), -1), means, weights, *model)
        own = own.reshape(chosen.shape) + xp.log(weights).sum(axis=1)[chosen] / 2
        best = own.max(axis=2)
        return best + xp.log(xp.exp(own - best[:, :, None]).sum(axis=2)) + rest

    def _side(self, furthest_nm: float) -> int:
        """Of a frame that shows the molecule and its artefacts, with bare support all round. It is even."""
        raster, reach_nm = self.raster, self.appearance.reach_nm
        reach_nm += max(abs(raster.apex_x), abs(raster.apex_y))
        reach_nm *= 1 + 2 * max(abs(raster.shear_x), abs(raster.shear_y))
        tail_nm = min(float(self.appearance.means.max()) / abs(raster.fall), reach_nm)
        return 2 * math.ceil((reach_nm + tail_nm + furthest_nm) / raster.pixel_nm + bool(raster.line_noise_nm))

    def _variation(self, rank: int) -> _Variation:
        if rank not in self._variations:
            appearance, raster = self.appearance, self.raster
            loadings, left, total = appearance.variation(rank)
            # A molecule that moves on between lines follows the components only in part.
            left = left + (1 - 1 / max(1, 2 * appearance.scene.radius_nm * raster.changes)) * total / 2
            at_pixels = (
                self._kernels.values_at(_of_both(images), self.shown, self.places)
                for images in (left, total + np.float32(raster.line_noise_nm**2))
            )
            self._variations[rank] = _Variation(_of_both(loadings), *at_pixels)
        return self._variations[rank]


def _of_both(images: np.ndarray) -> np.ndarray:
    """(shape, orientation, ...) as A's orientations and then B's."""
    return images.reshape(-1, *images.shape[2:])
