"""The residues that an image shows: those on which the tip comes to rest when it is right above them."""

import math

import numpy as np
import pandas as pd

from engine.afm.scanning import Grid, scan
from engine.afm.simulation import StackAtoms
from engine.afm.structures.atoms import Atoms

MOST_RESIDUES = 10
_CONTACT_NM = 0.1  # a residue this close under the tip touches it from time to time
_FINE_NM, _MOST_PIXELS = 0.08, 768


def prominent_residues(source: StackAtoms, frame: int, most: int = MOST_RESIDUES) -> pd.DataFrame:
    """The highest of them in one frame, with the top atom's place and the height of its surface over the support."""
    positions, atoms = source.positions(frame), source.atoms
    width_nm = 2 * float(np.abs(positions[:, :2]).max()) + 1
    pixel_nm = max(_FINE_NM, width_nm / _MOST_PIXELS)
    side = math.ceil(width_nm / pixel_nm)
    image = scan(positions[None], source.radii, source.imaging.tip, Grid((side, side), pixel_nm)).heights[0]
    col, row = np.rint(positions[:, :2] / pixel_nm + (side - 1) / 2).astype(int).T
    top = positions[:, 2] + source.radii
    touched = np.flatnonzero((positions[:, 2] > 0) & (image[row, col] - top < _CONTACT_NM))
    touched = touched[np.argsort(-top[touched], kind="stable")]
    chosen = touched[np.sort(np.unique(atoms.residues[touched], return_index=True)[1])][:most]
    return pd.DataFrame(
        {
            **residue_labels(atoms, chosen),
            "height_nm": top[chosen].astype(float).round(2),
            "x_nm": positions[chosen, 0].astype(float).round(2),
            "y_nm": positions[chosen, 1].astype(float).round(2),
        }
    )


def residue_labels(atoms: Atoms, chosen: np.ndarray) -> dict[str, object]:
    """The columns that name the residue and chain of each chosen atom."""
    labels = zip(atoms.residue_names[chosen], atoms.residue_numbers[chosen], atoms.insertion_codes[chosen], strict=True)
    return {
        "residue": [f"{name} {number}{insertion}" for name, number, insertion in labels],
        "chain": np.where(atoms.chains[chosen] == "", atoms.segments[chosen], atoms.chains[chosen]),
    }
