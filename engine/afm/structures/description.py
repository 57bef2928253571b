"""What `nanoloupe info` says about a structure."""

from pathlib import Path
from typing import Any

import numpy as np

from engine.afm.structures.atoms import usable_boxes
from engine.afm.structures.formats import open_frames, read_structure
from engine.afm.structures.notes import KIND_NAMES
from engine.afm.structures.preparation import Preparation
from engine.afm.structures.residues import Kind, is_coarse_grained, kinds_of
from engine.afm.structures.support import find_membrane


def describe_structure(path: str | Path) -> dict[str, Any]:
    """Counts, chains, frames, box and membrane, as plain values."""
    structure = read_structure(path)
    atoms, kinds = structure.atoms, kinds_of(structure.atoms)
    facts: dict[str, Any] = {
        "kind": "structure",
        "atoms": len(atoms),
        "contents": {KIND_NAMES[Kind(kind)]: int(count) for kind, count in enumerate(np.bincount(kinds)) if count},
        "residues": len(atoms.residue_starts),
        "chains": [chain for chain in np.unique(atoms.chains).tolist() if chain],
        "coarse_grained": is_coarse_grained(atoms),
        "frames": len(structure.trajectory or ()),
    }
    if structure.trajectory is not None:
        frames = open_frames(structure, [])
        if said := [*structure.notes, *structure.warnings, *frames.warnings]:
            facts["notes"] = said
        first = structure.trajectory.read(np.zeros(1, int), np.arange(len(atoms)))
        box = usable_boxes(first.boxes)[0]
        membrane = find_membrane(atoms, kinds, first.positions[0, :, 2], box[2, 2], Preparation())
        facts["support"] = membrane.source if membrane else "flat"
        if membrane:
            facts["membrane_thickness_nm"] = round(membrane.thickness_nm, 3)
        if box.any():
            facts["box_nm"] = np.linalg.norm(box, axis=1).round(3).tolist()
    return facts
