"""The biological assembly that a file describes, built only where the description still fits its coordinates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine import limits
from engine.afm.structures import packing
from engine.afm.structures.atoms import Atoms, Coordinates, Structure, Trajectory, usable_boxes
from engine.afm.structures.residues import Kind, is_polymer, kinds_of
from engine.errors import InputError

# A deposited peptide may be the only ordered part of its subunit. Its copies need not touch, since what joins them is
# not in the file.
_PEPTIDE_GAP_NM = 4.0
_IDENTITY = np.eye(3, 4)


class Copy(NamedTuple):
    atoms: np.ndarray  # indices into the file's atoms
    operator: np.ndarray  # (3, 4): a rotation, then a shift in nm

    def of(self, positions: np.ndarray) -> np.ndarray:
        return positions[..., self.atoms, :] @ self.operator[:, :3].T + self.operator[:, 3]


class AssemblyFrames:
    """Each frame of a trajectory, with its copies."""

    def __init__(self, source: Trajectory, copies: Sequence[Copy]) -> None:
        self._source, self._copies, self.cut_short = source, copies, source.cut_short
        self.atom_count = sum(len(copy.atoms) for copy in copies)

    def __len__(self) -> int:
        return len(self._source)

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        found = self._source.read(frames, np.arange(self._source.atom_count))
        positions = np.concatenate([copy.of(found.positions) for copy in self._copies], axis=1, dtype=np.float32)
        return found._replace(positions=positions.take(atoms, axis=1))


def with_assembly(structure: Structure, *, keep_chains: bool = False) -> Structure:
    """The structure's first assembly, or else its own atoms, with a note on which and why.

    With `keep_chains`, an assembly that would leave some of the file's chains out is not built.
    """
    atoms, assembly, frames = structure.atoms, structure.assembly, structure.trajectory
    if assembly is None or frames is None:
        return structure
    if not assembly.generators:
        return _warning(structure, "Its records of a biological assembly cannot be read, so it is scanned as it is.")
    kinds = kinds_of(atoms)
    polymer, unnamed = is_polymer(kinds), ~np.isin(atoms.subchains, assembly.all_chains)
    members = [np.flatnonzero(np.isin(atoms.subchains, chains)) for chains, _ in assembly.generators]
    copies = [
        Copy(own, operator)
        for own, (_, operators) in zip(members, assembly.generators, strict=True)
        for operator in operators
        if len(own)
    ]
    left_out = polymer & ~unnamed
    left_out[np.concatenate(members)] = False
    moves = not all(np.allclose(copy.operator, _IDENTITY, atol=1e-4) for copy in copies)
    if not copies or not (moves or left_out.any()) or (keep_chains and left_out.any()):
        return structure

    ends = frames.read(np.unique([0, len(frames) - 1]), np.arange(len(atoms)))
    if (kinds == Kind.MARKER).any():
        return _note(structure, "OPM has assembled and moved it, so its records of an assembly are not applied.")
    expected = sum(int(polymer[copy.atoms].sum()) for copy in copies)
    if usable_boxes(ends.boxes).any() or (unnamed & (polymer | (kinds == Kind.LIPID))).any():
        return _not_built(structure, "it has been added to or simulated since", expected > polymer.sum())
    if unnamed.any():
        copies.append(Copy(np.flatnonzero(unnamed), _IDENTITY))
    try:
        limits.ATOMS.check(sum(len(copy.atoms) for copy in copies))
    except InputError as error:
        raise InputError(f"in its biological assembly, {error} Scan the file as it is (--no-assembly).") from error
    if moves and (fault := _misfit(copies, packing.is_landmark(atoms, kinds), ends.positions, assembly.deposited)):
        return _not_built(structure, f"the copies would {fault}, so it has been moved or completed since", True)

    built = replace(structure, atoms=_copied_atoms(atoms, copies), trajectory=AssemblyFrames(frames, copies))
    note = f"The biological assembly is scanned: {expected:,} polymer atoms, from the file's {polymer.sum():,}."
    if left_out.any():
        chains = ", ".join(np.unique(atoms.chains[left_out])[:12])
        built = _warning(built, f"Chains that are not in its first biological assembly are left out: {chains}.")
    return _note(built, note)


def _misfit(copies: Sequence[Copy], landmark: np.ndarray, frames: np.ndarray, deposited: bool) -> str:
    outlines = [Copy(copy.atoms[landmark[copy.atoms]], copy.operator) for copy in copies]
    if not any(len(outline.atoms) for outline in outlines):
        return "hold no chain"
    peptide = deposited and max(len(outline.atoms) for outline in outlines) < packing.FOLDED_RESIDUES
    for positions in frames:
        parts = [outline.of(positions) for outline in outlines]
        if packing.clash(parts):
            return "clash"
        if not packing.connected(parts, _PEPTIDE_GAP_NM if peptide else packing.CONTACT_NM):
            return "float apart"
    return ""


def _copied_atoms(atoms: Atoms, copies: Sequence[Copy]) -> Atoms:
    """Copies keep their chain's name. Their segments are A, A2, A3 and so on, so that one can be selected."""
    made = np.zeros(len(atoms), int)
    parts = []
    for copy in copies:
        made[copy.atoms] += 1
        part, number = atoms.take(copy.atoms), made[copy.atoms].max()
        segments = np.where(part.segments == "", part.chains, part.segments) + str(number)
        parts.append(part if number == 1 else replace(part, segments=segments))
    return Atoms.joined(parts)


def _not_built(structure: Structure, reason: str, may_be_incomplete: bool) -> Structure:
    sentence = f"The biological assembly that the file describes was not built: {reason}. It is scanned as it is."
    return _warning(structure, sentence) if may_be_incomplete else _note(structure, sentence)


def _note(structure: Structure, sentence: str) -> Structure:
    return replace(structure, notes=(*structure.notes, sentence))


def _warning(structure: Structure, sentence: str) -> Structure:
    return replace(structure, warnings=(*structure.warnings, sentence))
