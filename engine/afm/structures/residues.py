"""Which atoms are protein, lipid, water and so on. Known names decide; an unknown residue is judged by its atoms."""

import re
from collections import Counter
from enum import IntEnum

import numpy as np

from engine.afm.structures.atoms import Atoms


class Kind(IntEnum):
    PROTEIN = 0
    NUCLEIC_ACID = 1
    LIGAND = 2  # also cofactors and sugars
    LIPID = 3  # also sterols and detergents
    WATER = 4  # also other solvents, and what crystals are frozen in
    ION = 5
    MARKER = 6  # OPM's dummy atoms


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_AMINO_ACIDS = _words(
    "ALA ARG ASN ASP CYS GLN GLU GLY HIS ILE LEU LYS MET PHE PRO SER THR TRP TYR VAL MSE SEC PYL HYP UNK ACE NME NMA "
    "NH2 HSD HSE HSP HID HIE HIP HISD HISE HISH HISA HISB CYX CYM CYS2 CYSH ASH ASPH ASPP GLH GLUH GLUP LYN LYSH LSN"
)
_NUCLEOTIDE = re.compile(r"[DR]?[ACGTU][35N]?|ADE|CYT|GUA|THY|URA")
_WATERS = _words(
    "HOH DOD H2O WAT SOL TIP TIP2 TIP3 TIP4 TIP5 TP3 T3P T4P T5P SPC SPCE OPC SWM4 W WF WN PW SW TW "
    "GOL EDO PEG PGE PG4 1PE P6G MPD DMS"
)
_IONS = _words("ION SO4 PO4 NO3 SCN ACT FMT ZNM")
_LIPIDS = _words(
    "CHOL CHL1 CHL CLR ERG Y01 CDL PA PC PE PS PGR PH- OL MY ST LAL AR DHA SPM SA "  # sterols; Amber's lipid pieces
    "OLC OLA OLB PLM MYR STE LI1 SQU L2P L3P LFA D10 D12 C14 R16 HEX OCT HP6 UND DD9 "  # chains seen in crystals
    "LMT LMN LMU DMU UMQ BOG BNG HTG LDA C8E SDS DPC AJP LMG DGD SQD"  # detergents and glycolipids
)
_PHOSPHOLIPID = re.compile(r"(D[ABDEFGILMNOPSTUVXY]|P[AEGILMOQRUY]|S[ADLO]|Y[OP])P[ACEGIS]|POP[1-7]?|[PS]SM|D[A-Z]SM")
_MARKERS = _words("DUM")

_BACKBONE_BEADS = ("BB", "BAS")
_HEAD_ATOMS = ("P", "P8", "P31", "P1", "P3", "PO4", "PO41", "PO42")
_IN_PLANE_PHOSPHATES = (("P", "PO4", "P8", "P31"), ("P1", "P2", "P3"))  # a lipid with one of these has no others there
_MANY_COPIES = 8
_SOLVENT_COPIES = 50
_MOST_SOLVENT_ATOMS = 8  # without hydrogens; a sugar of a glycan has at least nine


def kinds_of(atoms: Atoms) -> np.ndarray:
    """Each atom's `Kind`."""
    starts = atoms.residue_starts
    sizes = np.diff(starts, append=len(atoms))
    names, by_name = np.unique(atoms.residue_names[starts], return_inverse=True)
    # A name can stand for two things, such as a nucleotide and an ion, so single atoms are judged apart.
    groups, firsts, by_group, copies = np.unique(
        2 * by_name + (sizes == 1), return_index=True, return_inverse=True, return_counts=True
    )
    coarse = is_coarse_grained(atoms)
    kinds = [
        _kind_of(names[group // 2].upper(), set(atoms.names[starts[first] :][: sizes[first]].tolist()), count, coarse)
        for group, first, count in zip(groups, firsts, copies, strict=True)
    ]
    return np.array(kinds, np.int8)[by_group][atoms.residues]


def _kind_of(name: str, atom_names: set[str], copies: int, coarse: bool) -> Kind:
    if name in _MARKERS:
        return Kind.MARKER
    if name in _AMINO_ACIDS or {"N", "CA", "C"} <= atom_names or atom_names.intersection(_BACKBONE_BEADS):
        return Kind.PROTEIN
    if name in _WATERS:
        return Kind.WATER
    if _NUCLEOTIDE.fullmatch(name):
        return Kind.NUCLEIC_ACID
    if (name in _LIPIDS and "MG" not in atom_names) or _PHOSPHOLIPID.fullmatch(name):  # CHL is chlorophyll b too
        return Kind.LIPID
    if len(atom_names) == 1 and atom_names.intersection(_HEAD_ATOMS):  # a bilayer stripped to its phosphates
        return Kind.LIPID
    if name in _IONS or len(atom_names) == 1:
        return Kind.ION
    letters = Counter(atom.lstrip("0123456789")[:1] for atom in atom_names)
    greasy = letters["N"] <= 2 and letters["C"] >= (20 if letters["P"] else 14)
    if coarse:
        return Kind.LIPID if copies >= _MANY_COPIES or "PO4" in atom_names else Kind.LIGAND
    if copies >= _SOLVENT_COPIES and len(atom_names) - letters["H"] <= _MOST_SOLVENT_ATOMS:
        return Kind.WATER
    return Kind.LIPID if greasy and (letters["P"] or copies >= _MANY_COPIES) else Kind.LIGAND


def is_coarse_grained(atoms: Atoms) -> bool:
    """Whether these are Martini beads."""
    return bool(np.isin(atoms.names, (*_BACKBONE_BEADS, "BB1", "PO4")).any())


def is_backbone_bead(atoms: Atoms) -> np.ndarray:
    return np.isin(atoms.names, _BACKBONE_BEADS)


def is_polymer(kinds: np.ndarray) -> np.ndarray:
    return kinds <= Kind.NUCLEIC_ACID


def is_backbone(atoms: Atoms, kinds: np.ndarray) -> np.ndarray:
    """One atom for each residue of a chain: Cα, the backbone bead, or a nucleotide's phosphorus."""
    return is_polymer(kinds) & np.isin(atoms.names, ("CA", *_BACKBONE_BEADS, "P", "BB1"))


def is_phosphate(atoms: Atoms, kinds: np.ndarray) -> np.ndarray:
    """The phosphorus atoms or beads of lipids."""
    chosen = (kinds == Kind.LIPID) & (np.strings.startswith(atoms.names, "P") | (atoms.elements == "P"))
    # A phosphoinositide has more of them up on its sugar. Both of a cardiolipin's are in the plane.
    for in_plane in _IN_PLANE_PHOSPHATES:
        named = chosen & np.isin(atoms.names, in_plane)
        chosen &= named | ~(np.bincount(atoms.residues, named) > 0)[atoms.residues]
    return chosen


def is_first_location(atoms: Atoms) -> np.ndarray:
    """Leaves out the second and later positions of atoms that a crystal shows in several."""
    keep = np.ones(len(atoms), bool)
    first_label: dict[tuple[str, int, str], str] = {}
    for atom in np.flatnonzero(atoms.alternate_locations != ""):
        place = (atoms.chains[atom], atoms.residue_numbers[atom], atoms.insertion_codes[atom])
        keep[atom] = first_label.setdefault(place, atoms.alternate_locations[atom]) == atoms.alternate_locations[atom]
    return keep
