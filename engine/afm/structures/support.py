"""What the molecule stands in or on: a bilayer, a marked or given membrane, or a flat support."""

from dataclasses import dataclass, field

import numpy as np

from engine.afm.structures.atoms import Atoms
from engine.afm.structures.preparation import Preparation
from engine.afm.structures.residues import Kind, is_phosphate

HEAD_GROUP_NM = 0.45  # from the hydrocarbon boundary to the phosphates

_FEWEST_IN_A_LEAFLET = 4
_FEWEST_TO_OVERRULE_MARKERS = 25  # a crystal's few bound lipids are not a bilayer
_THICKNESS_NM = (2.0, 6.5)
_ROUGHEST_NM = 0.9  # standard deviation of a leaflet's z; a vesicle or a bilayer on edge is far rougher


@dataclass(frozen=True, eq=False)
class Membrane:
    """Two level planes, in the file's coordinates.

    `source` is "phosphates", "markers" or "given". With phosphates the planes are found anew in each frame, and
    `offsets_nm` are their heights above the middle in the first.
    """

    source: str
    middle_nm: float
    thickness_nm: float
    cytoplasm: str | None = None
    phosphates: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    offsets_nm: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def planes(self, phosphate_z: np.ndarray, near_z: np.ndarray, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper plane of each frame, in the periodic image nearest `near_z`. A period may be 0."""
        if self.source != "phosphates":
            middle = near_z + wrapped(self.middle_nm - near_z, periods)
            return middle - self.thickness_nm / 2, middle + self.thickness_nm / 2
        few = slice(None, None, max(1, len(self.offsets_nm) // 32))
        middle = near_z + wrapped(_periodic_mean(phosphate_z[:, few] - self.offsets_nm[few], periods) - near_z, periods)
        heights = wrapped(phosphate_z - middle[:, None].astype(np.float32), periods[:, None].astype(np.float32))
        above = np.count_nonzero(heights > 0, axis=1)
        lower = np.minimum(heights, 0).sum(axis=1) / np.maximum(heights.shape[1] - above, 1)
        upper = np.maximum(heights, 0).sum(axis=1) / np.maximum(above, 1)
        return middle + lower, middle + upper


def find_membrane(
    atoms: Atoms, kinds: np.ndarray, z: np.ndarray, period: float, preparation: Preparation
) -> Membrane | None:
    """The membrane in a frame with these z and this box height (0 for none), or None for a flat support."""
    if preparation.support == "flat":
        return None
    if preparation.support == "membrane":
        return Membrane("given", preparation.membrane_z_nm, preparation.membrane_thickness_nm)
    markers = kinds == Kind.MARKER
    fewest = _FEWEST_TO_OVERRULE_MARKERS if markers.any() else _FEWEST_IN_A_LEAFLET
    bilayer = _bilayer(np.flatnonzero(is_phosphate(atoms, kinds)), kinds == Kind.LIPID, z, period, fewest)
    return bilayer or (_marked(atoms.names[markers], z[markers]) if markers.any() else None)


def wrapped(offsets: np.ndarray, periods: np.ndarray | float) -> np.ndarray:
    """Offsets brought within half a period of zero; a period of 0 leaves them as they are."""
    return offsets - periods * np.rint(offsets / np.where(periods > 0, periods, np.inf).astype(offsets.dtype))


def _periodic_mean(z: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """The mean of each row, on a circle where there is a period."""
    turn = 2 * np.pi / np.where(periods > 0, periods, 1.0)
    angles = z * turn[:, None]
    return np.where(
        periods > 0, np.arctan2(np.sin(angles).sum(axis=1), np.cos(angles).sum(axis=1)) / turn, z.mean(axis=1)
    )


def _bilayer(phosphates: np.ndarray, lipids: np.ndarray, z: np.ndarray, period: float, fewest: int) -> Membrane | None:
    if len(phosphates) < 2 * fewest:
        return None
    # The tails tell the bilayer's core from the water between it and its periodic image.
    core = _periodic_mean(z[None, lipids], np.array([period]))[0]
    offsets = wrapped(z[phosphates] - core, period)
    lower, upper = offsets[offsets <= 0], offsets[offsets > 0]
    if min(len(lower), len(upper)) < fewest:
        return None
    thickness, shift = upper.mean() - lower.mean(), (upper.mean() + lower.mean()) / 2
    if not _THICKNESS_NM[0] < thickness < _THICKNESS_NM[1]:
        return None
    if max(lower.std(), upper.std()) > min(_ROUGHEST_NM, 0.23 * thickness):
        return None
    return Membrane("phosphates", float(core + shift), float(thickness), None, phosphates, offsets - shift)


def _marked(names: np.ndarray, z: np.ndarray) -> Membrane:
    """OPM marks the inner boundary with N atoms and the outer with O; for a peripheral protein it marks only one."""
    levels = np.unique(z.round(2))
    if len(levels) == 1:
        lower, upper = -abs(levels[0]), abs(levels[0])
    elif len(levels) <= 4:  # one membrane, or the two of an envelope
        lower, upper = z.min(), z.max()
    else:
        lower, upper = z[z < z.mean()].mean(), z[z >= z.mean()].mean()
    middle, inner = float(lower + upper) / 2, z[names == "N"]
    cytoplasm = ("bottom" if inner.mean() < middle else "top") if len(inner) and len(levels) == 2 else None
    return Membrane("markers", middle, float(upper - lower) + 2 * HEAD_GROUP_NM, cytoplasm)
