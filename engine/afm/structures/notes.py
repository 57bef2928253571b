"""Sentences that tell the user what was decided about their structure. An empty one means nothing to say."""

import numpy as np

from engine.afm.structures.atoms import Atoms
from engine.afm.structures.faces import Face
from engine.afm.structures.preparation import Preparation
from engine.afm.structures.radii import ASSUMED_NM, Radii
from engine.afm.structures.residues import Kind, is_backbone
from engine.afm.structures.support import HEAD_GROUP_NM, Membrane

KIND_NAMES = {
    Kind.PROTEIN: "protein",
    Kind.NUCLEIC_ACID: "nucleic acid",
    Kind.LIGAND: "ligands",
    Kind.LIPID: "lipids",
    Kind.WATER: "water",
    Kind.ION: "ions",
    Kind.MARKER: "membrane markers",
}
UNMARKED_MEMBRANE = (
    "It looks like a membrane protein centred on z = 0; set a membrane there to scan only what protrudes."
)
ASSEMBLY_NOT_FOR_TRAJECTORY = "The structure describes a biological assembly, which is not built for a trajectory."
UNKNOWN_BOXES = (
    "Whole chains cross the periodic box, which the file states only for its first model. If the box changed size, "
    "they are off by as much; give the XTC, TRR or DCD file instead."
)
NO_FACE_IN_MEMBRANE = "It stands in a membrane, so the resting face does not apply; choose a flat support for that."
_LOW_NM = 0.3


def on_support(membrane: Membrane | None) -> str:
    if membrane is None:
        return "The molecule rests whole on a flat support."
    return {
        "phosphates": "Heights are from the bilayer's phosphate plane in each frame.",
        "markers": f"Heights are from OPM's membrane markers plus {HEAD_GROUP_NM} nm of head groups.",
        "given": f"Heights are from a membrane {membrane.thickness_nm:g} nm thick at z = {membrane.middle_nm:g} nm.",
    }[membrane.source]


def on_side(side: str, side_name: str, membrane: Membrane | None, preparation: Preparation) -> str:
    named = side if side_name == side else f"{side_name} ({side})"
    return (
        f"The tip scans the {named} side{', where more protrudes' if membrane and preparation.side == 'auto' else ''}."
    )


def on_face(faces: tuple[Face, ...], preparation: Preparation) -> str:
    if not (faces and preparation.face):
        return ""
    share = faces[preparation.face - 1].share
    return f"It lies on stable face {preparation.face} of {len(faces)}, where {share:.0%} of random landings end."


def on_frames(available: int, used: int, sampled: bool, membrane: Membrane | None, preparation: Preparation) -> str:
    if sampled:
        given = "The structure is" if available == 1 else f"The trajectory's {available:,} frames are"
        return f"{given} filled out to {used:,} frames by an elastic network, an approximation of thermal motion."
    if available == 1:
        return "The structure is scanned once, as it is."
    fit = "aligned on the transmembrane backbone" if membrane else "aligned on the backbone"
    share = f"All {used:,} frames are" if used == available else f"Of {available:,} frames, {used:,} are"
    return f"{share} scanned, {fit if preparation.aligned else 'unaligned'}."


def on_atoms(count: int, kinds: np.ndarray, radii: Radii) -> str:
    contents = ", ".join(KIND_NAMES[kind] for kind in np.unique(kinds))
    return f"The tip can touch {count:,} atoms ({contents}); radii: {radii.source}."


def on_unknown_radii(radii: Radii) -> str:
    names = ", ".join(radii.unknown[:6]) + (" and others" if len(radii.unknown) > 6 else "")
    return f"The radius of atoms named {names} is unknown; {ASSUMED_NM} nm was used." if radii.unknown else ""


def on_low_side(top_nm: float, side_name: str) -> str:
    return f"Almost nothing protrudes on the {side_name} side; try the other." if top_nm < _LOW_NM else ""


def on_bare_side(side_name: str) -> str:
    return f"nothing protrudes from the membrane on the {side_name} side, so there is nothing to scan there."


def on_lost_phosphates(count: int) -> str:
    return (
        f"Its {count:,} lipid phosphates do not form one level bilayer, so they were not used." if count >= 30 else ""
    )


def on_short_trajectory(used: int, preparation: Preparation) -> str:
    short = preparation.frames is not None and used < preparation.frames
    return f"{preparation.frames:,} frames were asked for, but the trajectory has only {used:,}." if short else ""


def on_unmarked_membrane(atoms: Atoms, kinds: np.ndarray, positions: np.ndarray) -> str:
    """A transmembrane protein that is centred on z = 0 has a belt there with hardly a charged residue."""
    backbone = is_backbone(atoms, kinds)
    inside = np.abs(positions[backbone, 2]) < 1.0
    charged = np.isin(atoms.residue_names[backbone], ("ASP", "GLU", "LYS", "ARG"))
    if min(inside.sum(), (~inside).sum()) < 40 or charged[inside].mean() > min(0.085, 0.7 * charged[~inside].mean()):
        return ""
    return UNMARKED_MEMBRANE
