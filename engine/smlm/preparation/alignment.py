"""Aligning channels on the beads that they share."""

import numpy as np
from scipy.spatial import KDTree

from engine.smlm.field import Field
from engine.smlm.preparation.beads import Bead

_FARTHEST_NM = 1000.0
_FEWEST_FOR_AFFINE = 6
_CLOSE_ENOUGH_NM = 30.0


def align_channels(field: Field, beads: list[Bead]) -> tuple[Field, str]:
    """Move each channel onto the first that has beads, and say how it went. Correct drift first."""
    centres = {
        channel: np.array([bead.centre(field) for bead in beads if bead.channel == channel])
        for channel in sorted({bead.channel for bead in beads})
    }
    if len(centres) < 2:
        return field, "Channels were not aligned: that needs beads in at least two of them."
    names, reference = field.channel_names, min(centres)
    x, y = (field.table[axis].to_numpy(np.float64, copy=True) for axis in "xy")
    reports, aligned = [], field
    for channel in (channel for channel in range(len(names)) if channel != reference):
        moving, fixed = _matched(centres.get(channel, np.empty((0, 2))), centres[reference])
        if not len(moving):
            reports.append(f"Channel {names[channel]} shares no bead with {names[reference]} and was not moved.")
            continue
        transform, error_nm = _fit(moving, fixed)
        rows = np.flatnonzero(field.channels == channel)
        x[rows], y[rows] = (np.column_stack([x[rows], y[rows]]) @ transform[:2] + transform[2]).T
        aligned = field.with_columns(x=x, y=y)
        moved_nm = np.hypot(*(moving @ transform[:2] + transform[2] - moving).T).mean()
        check = f", which leaves {error_nm:.1f} nm on a bead held out" if len(moving) > 1 else ""
        reports.append(
            f"Channel {names[channel]} was moved {moved_nm:.0f} nm onto {names[reference]} by "
            f"{len(moving)} bead{'s' * (len(moving) > 1)}{check}."
        )
    return aligned, " ".join(reports)


def _matched(moving: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Beads that are each other's nearest, less those whose offset is unlike the rest."""
    if not len(moving):
        return moving, moving
    distances, nearest = KDTree(fixed).query(moving)
    mutual = (KDTree(moving).query(fixed)[1][nearest] == np.arange(len(moving))) & (distances < _FARTHEST_NM)
    moving, fixed = moving[mutual], fixed[nearest[mutual]]
    if len(moving) < 3:
        return moving, fixed
    oddness = np.hypot(*(fixed - moving - np.median(fixed - moving, axis=0)).T)
    usual = oddness <= max(4 * np.median(oddness), _CLOSE_ENOUGH_NM)
    return moving[usual], fixed[usual]


def _fit(moving: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, float]:
    """A shift or an affine map as (3, 2), whichever better predicts each bead from the others, and that error."""
    design = np.column_stack([moving, np.ones(len(moving))])
    fits = []
    for terms in [slice(2, 3)] + [slice(0, 3)] * (len(moving) >= _FEWEST_FOR_AFFINE):
        solver = np.linalg.pinv(design[:, terms])
        change = np.zeros((3, 2))
        change[terms] = solver @ (fixed - moving)
        leverage = np.minimum(np.einsum("ij,ji->i", design[:, terms], solver), 1 - 1e-9)
        held_out = (fixed - moving - design @ change) / (1 - leverage[:, None])
        fits.append((np.eye(3, 2) + change, float(np.sqrt((held_out**2).sum(axis=1).mean()))))
    # Beads in a line or a huddle fit an affine map that is wild elsewhere, so it has to be clearly better.
    return fits[-1] if fits[-1][1] < 0.7 * fits[0][1] else fits[0]
