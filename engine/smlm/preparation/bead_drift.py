"""Drift from beads: the curve that they share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from engine.smlm.field import Field
from engine.smlm.preparation.beads import BEAD_RADIUS_NM, Bead
from engine.smlm.preparation.curves import Evidence, Knots, fit_curve, usual_size
from engine.smlm.preparation.jumps import Jump

_MOST_BEADS_FITTED = 200
_CLOSE_ENOUGH_NM = 5.0


@dataclass(frozen=True)
class BeadFit:
    """`size_nm` holds for nine rows in ten; `error_nm` is how far a bead typically strays from the curve."""

    knots: Knots
    curve: np.ndarray
    size_nm: float
    error_nm: float
    beads: list[Bead]
    count: int


def count_beads(field: Field, beads: list[Bead]) -> int:
    """How many there are, counting one that shows in several channels once."""
    centres = np.array([bead.centre(field) for bead in beads]).reshape(-1, 2)
    twins = KDTree(centres).query_pairs(2 * BEAD_RADIUS_NM)
    return len(beads) - len({later for first, later in twins if beads[first].channel != beads[later].channel})


def fit_beads(
    field: Field, beads: list[Bead], first_frame: int, last_frame: int, jumps: Sequence[Jump] = ()
) -> BeadFit:
    """The curve that the beads share once `jumps` were subtracted. One that has come loose is left out."""
    frames = field.table["frame"].to_numpy()
    beads = beads[:_MOST_BEADS_FITTED]
    knots = Knots.over(first_frame, last_frame, int(np.clip(len(beads[0].rows) // 4, 16, 300)), jumps)
    paths = [(frames[bead.rows], bead.positions(field)) for bead in beads]
    kept = np.ones(len(beads), bool)
    errors = _strays(paths, knots, _median_motion(paths, knots))
    if len(beads) > 2:
        kept = errors <= max(3 * np.median(errors), _CLOSE_ENOUGH_NM)
    paths = [path for path, keep in zip(paths, kept, strict=True) if keep]
    evidence = [_evidence(*path, knots) for path in paths]
    curve = fit_curve(sum(evidence[1:], evidence[0]), knots)
    shifts = knots.basis(np.concatenate([frames for frames, _ in paths])) @ curve
    size_nm, error_nm = usual_size(shifts, np.zeros(len(shifts))), float(np.median(_strays(paths, knots, curve)))
    beads = [bead for bead, keep in zip(beads, kept, strict=True) if keep]
    return BeadFit(knots, curve, size_nm, error_nm, beads, count_beads(field, beads))


def _median_motion(paths: list[tuple[np.ndarray, np.ndarray]], knots: Knots) -> np.ndarray:
    """A curve that no minority of beads can sway."""
    tracks = np.full((len(paths), knots.count, 2), np.nan)
    for track, (frames, xy) in zip(tracks, paths, strict=True):
        basis = knots.basis(frames)
        weights = basis.sum(axis=0)
        track[weights > 0] = (basis.T @ xy)[weights > 0] / weights[weights > 0, None]
    steps = np.ma.median(np.ma.masked_invalid(np.diff(tracks, axis=1)), axis=0).filled(0)
    curve = np.vstack([np.zeros(2), steps.cumsum(axis=0)])
    # Medians of steps wander as they add up; the median of what is left takes that out.
    left = tracks - curve
    left -= np.nanmedian(left, axis=1, keepdims=True)
    return np.asarray(curve + np.ma.median(np.ma.masked_invalid(left), axis=0).filled(0))


def _strays(paths: list[tuple[np.ndarray, np.ndarray]], knots: Knots, curve: np.ndarray) -> np.ndarray:
    """Each bead's RMS distance from the curve, over ten stretches of time so that noise averages out."""
    distances = []
    for frames, xy in paths:
        means = [part.mean(axis=0) for part in np.array_split(xy - knots.basis(frames) @ curve, 10)]
        distances.append(np.sqrt(np.var(means, axis=0).sum()))
    return np.array(distances)


def _evidence(frames: np.ndarray, xy: np.ndarray, knots: Knots) -> Evidence:
    """A bead sits at an unknown place plus the drift; its noise shows in its steps from frame to frame."""
    noise = max((1.4826 * np.median(np.abs(np.diff(xy, axis=0)))) ** 2 / 2, 0.01)
    basis = knots.basis(frames)
    weights = basis.sum(axis=0)
    stiffness = (basis.T @ basis).toarray() - np.outer(weights, weights) / len(frames)
    return Evidence(stiffness / noise, basis.T @ (xy - xy.mean(axis=0)) / noise)
