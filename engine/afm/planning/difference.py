"""Where two shapes differ under a tip, and from which side they differ most."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.afm.instrument import trace
from engine.afm.planning.appearance import Scene
from engine.afm.planning.pair import Pair
from engine.afm.planning.plan import cached_row
from engine.afm.planning.separation import Separation
from engine.afm.planning.settings import PlanSettings
from engine.afm.planning.shapes import SAMPLES, View
from engine.afm.scanning import Grid
from engine.afm.simulation import Imaging
from engine.afm.stack import Stack
from engine.afm.states.residues import residue_labels
from engine.afm.structures.ensemble import Envelope
from engine.errors import InputError
from engine.history import History
from engine.running.blas import blas_threads
from engine.running.parallel import fan_out

MOST_RESIDUES = 5
_EVERY = 6  # of the frames, for the means
_FINE_NM, _MOST_PIXELS = 0.2, 96
_TRACED_PIXELS = 400  # the most telling ones, which are traced back to a residue
_LEAST_SHARE = 0.02
_LEAST_SPREAD_NM = 0.03


class Site(NamedTuple):
    """A residue on which the tip rests in `shape` (A or B), and its share of the evidence."""

    shape: str
    residue: str
    share: float


@dataclass(frozen=True, eq=False)
class Difference:
    """The shapes' mean images on their common core, finely sampled, and the residues where they differ most."""

    mean_a: Stack
    mean_b: Stack
    sites: tuple[Site, ...]

    @property
    def heights(self) -> np.ndarray:
        """How much higher B is than A."""
        return np.asarray(self.mean_b.heights[0] - self.mean_a.heights[0])


def find_difference(pair: Pair, imaging: Imaging, history: History) -> Difference:
    """A place counts by its squared difference over the variance that motion and noise give it."""
    frames = [pair.frames(which, range(1) if pair.rigid else range(0, 2 * SAMPLES, _EVERY)) for which in (0, 1)]
    still = replace(imaging, pixel_nm=_FINE_NM, artefacts=replace(imaging.artefacts, drift_nm_per_s=(0.0, 0.0)))
    width_nm = _FINE_NM * max(still.grid_around(Envelope.of(positions), radii).shape[0] for positions, radii in frames)
    grid = Grid.covering(width_nm, max(_FINE_NM, width_nm / _MOST_PIXELS))
    images = np.array([trace(*own, imaging.tip, grid, still.artefacts) for own in frames])
    means = images.mean(axis=1)
    rise = (means[1] - means[0]).ravel()
    evidence = rise**2 / (images.var(axis=1).mean(axis=0).ravel() + max(imaging.noise_nm, _LEAST_SPREAD_NM) ** 2)
    telling, shares = np.argsort(-evidence)[:_TRACED_PIXELS], Counter[tuple[str, str]]()
    for which, (positions, radii) in enumerate(frames):
        own = telling[rise[telling] * (2 * which - 1) > _LEAST_SPREAD_NM / 3]
        if (atoms := pair.shapes[which].atoms) is None or not len(own):
            continue
        middle, (rows, cols) = positions.mean(axis=0), np.unravel_index(own, grid.shape)
        tops = np.where(middle[:, 2] > 0, middle[:, 2] + radii, -np.inf)
        touched = [
            (tops - imaging.tip.profile((np.hypot(middle[:, 0] - x, middle[:, 1] - y) - radii).clip(0))).argmax()
            for x, y in zip(grid.x_nm[cols], grid.y_nm[rows], strict=True)
        ]
        labels = residue_labels(atoms, pair.reachable(which)[touched])
        several = max(len(np.unique(names)) for names in (atoms.chains, atoms.segments)) > 1
        for residue, chain, share in zip(*map(np.asarray, labels.values()), evidence[own], strict=True):
            shares["AB"[which], f"{residue} of chain {chain}" if several else str(residue)] += share
    total = evidence[telling].sum()
    sites = tuple(Site(*place, float(own / total)) for place, own in shares.most_common(MOST_RESIDUES))
    a, b = (Stack(mean, grid.pixel_nm, source=pair.name, recorded=history) for mean in means)
    return Difference(a, b, tuple(site for site in sites if site.share >= _LEAST_SHARE))


class ViewResult(NamedTuple):
    """`separation` is None where nothing stands above the support."""

    view: View
    separation: Separation | None


def compare_views(pair: Pair, settings: PlanSettings, tip_nm: float, pixel_nm: float) -> list[ViewResult]:
    """One cell of the plan for each side of a membrane protein, or each stable face of a soluble one."""

    def seen(view: View) -> ViewResult:
        try:
            turned = pair.seen_from(view)
        except InputError:
            return ViewResult(view, None)
        is_planned = pixel_nm in settings.pixels_nm and turned.key == pair.key  # so its row is in the cache
        own = settings if is_planned else replace(settings, pixels_nm=(pixel_nm,))
        return ViewResult(view, cached_row(Scene(turned, own.aligned), own, tip_nm)[own.pixels_nm.index(pixel_nm)])

    with blas_threads(1):
        return list(fan_out(seen, pair.views))


def best_view(results: list[ViewResult], noise_nm: float) -> ViewResult | None:
    """That with the fewest errors; among those that make next to none, that which bears most noise."""
    ranked = [
        (-round(separation.at(noise_nm)[0], 2), separation.most_noise_nm, -number)
        for number, (_, separation) in enumerate(results)
        if separation and separation.scores(noise_nm)[0]
    ]
    return results[-max(ranked)[2]] if ranked else None
