"""The models of a PDB, mmCIF or GRO file: the frames of one molecule, or the subunits of a larger one."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from engine import limits
from engine.afm.structures import packing
from engine.afm.structures.atoms import NO_BOX, Atoms, Coordinates, HeldFrames, Structure
from engine.afm.structures.placement import best_rotations
from engine.afm.structures.residues import is_polymer, kinds_of
from engine.errors import InputError

_RIGID_NM = 0.005  # RMSD of a symmetry copy, which is rounding alone; a frame of MD differs by ten times more
_SAME_PLACE_NM = 0.4  # no two chains lie this close all along
_LEAST_SHARED = 0.95  # of the polymer's atoms; models may differ by protons or a terminal residue and still be frames
_EVERY_ATOM = slice(None)


class Models(Protocol):
    counts: list[int]  # of each model's atoms
    cut_short: bool  # a last, incomplete model was left out

    def atoms(self, model: int) -> Atoms: ...

    def coordinates(self, model: int, atoms: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The positions of these atoms, and the box."""


class ModelFrames:
    """Models as frames. Where they hold different atoms, `shared` has each one's indices of those that all hold."""

    def __init__(self, models: Models, shared: Sequence[np.ndarray] | None = None) -> None:
        self._models, self._shared, self.cut_short = models, shared, models.cut_short
        self.atom_count = models.counts[0] if shared is None else len(shared[0])

    def __len__(self) -> int:
        return len(self._models.counts)

    def read(self, frames: np.ndarray, atoms: np.ndarray) -> Coordinates:
        positions, boxes = np.empty((len(frames), len(atoms), 3), np.float32), np.empty((len(frames), 3, 3))
        for row, frame in enumerate(frames.tolist()):
            own = atoms if self._shared is None else self._shared[frame][atoms]
            positions[row], boxes[row] = self._models.coordinates(frame, own)
        return Coordinates(positions, boxes, np.full(len(frames), np.nan))


def as_frames(path: Path, models: Models) -> Structure:
    atoms, count = models.atoms(0), len(models.counts)
    if count == 1:
        return Structure(path, atoms, HeldFrames(*models.coordinates(0, _EVERY_ATOM), cut_short=models.cut_short))
    if len(set(models.counts)) == 1:
        return Structure(path, atoms, ModelFrames(models))

    common = functools.reduce(np.intersect1d, (_identities(models.atoms(model)) for model in range(count)))
    kept, polymer = np.isin(identities := _identities(atoms), common), is_polymer(kinds_of(atoms))
    if kept[polymer if polymer.any() else _EVERY_ATOM].mean() < _LEAST_SHARED:
        warning = f"Its {count:,} models do not hold the same molecule, so only the first is used."
        return Structure(path, atoms, HeldFrames(*models.coordinates(0, _EVERY_ATOM)), warnings=(warning,))
    shared = [_places(identities[kept], _identities(models.atoms(model))) for model in range(count)]
    note = f"Its models have up to {max(models.counts):,} atoms; the {len(common):,} that all of them have are used."
    return Structure(path, atoms.take(kept), ModelFrames(models, shared), notes=(note,))


def as_frames_or_subunits(path: Path, models: Models, *, named_assembly: bool, deposited: bool) -> Structure:
    """`named_assembly` is for a file whose name says so, and `deposited` for one with an archive's records."""
    count = len(models.counts)
    if count == 1 or not _are_subunits(models, named_assembly, deposited):
        return as_frames(path, models)
    limits.ATOMS.check(sum(models.counts))
    atoms = Atoms.joined([models.atoms(model) for model in range(count)])
    positions = np.concatenate([models.coordinates(model, _EVERY_ATOM)[0] for model in range(count)])
    note = f"Its {count:,} models are parts of one molecule, so they are scanned together."
    return Structure(path, atoms, HeldFrames(positions, NO_BOX), notes=(note,))


def _are_subunits(models: Models, named_assembly: bool, deposited: bool) -> bool:
    """Subunits lie side by side. Frames overlap, or drift apart in a box."""
    if len(models.counts) > packing.COPIES.most:
        return False
    (first, here), (second, there) = _landmarks(models, 0), _landmarks(models, 1)
    _, own, other = np.intersect1d(first, second, return_indices=True)
    different = len(own) < min(len(first), len(second)) / 2
    if different and models.counts[0] != models.counts[1]:  # files joined with cat, such as a protein and its lipids
        return True
    if not different and np.median(np.linalg.norm(here[own] - there[other], axis=1)) < _SAME_PLACE_NM:
        return False
    rigid = not different and _is_rigid_copy(here[own], there[other])
    # Two frames of a peptide can miss each other by chance; those of a folded protein cannot, and still touch.
    if not (different or named_assembly or rigid or len(own) >= packing.FOLDED_RESIDUES) or packing.clash(
        [here, there]
    ):
        return False
    parts = [here, there, *(_landmarks(models, model)[1] for model in range(2, len(models.counts)))]
    if packing.clash(parts):
        return False
    simulated = models.coordinates(0, np.zeros(1, int))[1].any()
    return different or named_assembly or (deposited and rigid) or (not simulated and packing.connected(parts))


def _landmarks(models: Models, model: int) -> tuple[np.ndarray, np.ndarray]:
    atoms = models.atoms(model)
    chosen = np.flatnonzero(packing.is_landmark(atoms, kinds_of(atoms)))
    positions = models.coordinates(model, chosen)[0].astype(float)
    if not np.isfinite(positions).all():
        raise InputError(f"model {model + 1:,} has coordinates that are huge or not numbers.")
    return _identities(atoms.take(chosen)), positions


def _is_rigid_copy(here: np.ndarray, there: np.ndarray) -> bool:
    if len(here) < 3:  # too few to have a shape
        return False
    here, there = here - here.mean(axis=0), there - there.mean(axis=0)
    residuals = there @ best_rotations((here.T @ there)[None])[0].T - here
    return bool((residuals**2).sum(axis=1).mean() < _RIGID_NM**2)


def _identities(atoms: Atoms) -> np.ndarray:
    """A label for each atom that is unique in its model, and the same in other models."""
    columns = [atoms.segments, atoms.chains, atoms.residue_numbers.astype("U9"), atoms.insertion_codes]
    columns += [atoms.residue_names, atoms.names, atoms.alternate_locations]
    labels = functools.reduce(lambda label, column: label + "/" + column, columns)
    order = np.argsort(labels, kind="stable")
    repeats = np.empty(len(labels), int)
    repeats[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return labels + "/" + repeats.astype("U7")


def _places(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    order = np.argsort(among)
    return order[np.searchsorted(among, wanted, sorter=order)]
