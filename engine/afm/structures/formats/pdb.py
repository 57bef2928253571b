"""PDB files, as the archive and as MD programs write them: atoms keep their order, residue names may have 4 letters."""

import codecs
import mmap
import re
from dataclasses import replace
from pathlib import Path

import gemmi
import numpy as np

from engine import limits
from engine.afm.structures.atoms import NO_BOX, Assembly, Atoms, Structure, box_vectors
from engine.afm.structures.formats.columns import Columns, mapped, residue_numbers
from engine.afm.structures.formats.models import as_frames_or_subunits
from engine.afm.structures.formats.unpacking import ASSEMBLY_ENDINGS, ending_of, read_span, unpacked_text
from engine.afm.structures.packing import COPIES
from engine.errors import InputError

_CELL = re.compile(rb"CRYST1(.{9})(.{9})(.{9})(.{7})(.{7})(.{7})(.{0,12})")
_ASSEMBLY_RECORD = re.compile(rb"REMARK 350[^\r\n]*")
_SIGNS_OF_AN_EXPERIMENT = (b"EXPDTA", b"REMARK   2", b"SCALE1", b"bilayer thickness")
_COORDINATES_END = 54


def read_structure(path: Path) -> Structure:
    models = _PdbModels(path)
    first, named_assembly = models.text(0), ending_of(path) in ASSEMBLY_ENDINGS
    assembly = _assembly(first)
    deposited = assembly is not None or b"EXPDTA" in first
    structure = as_frames_or_subunits(path, models, named_assembly=named_assembly, deposited=deposited)
    complete = named_assembly or len(structure.atoms) > models.counts[0]
    return replace(structure, assembly=None if complete else assembly, box_stated_once=models.box_stated_once)


class _PdbModels:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._spans: list[tuple[int, int]] = []
        self.counts: list[int] = []
        with mapped(unpacked_text(path, allow_cr=True)) as content:
            self._find_models(content)
            if not self.counts:
                raise InputError("there are no atoms in it; it is not a PDB file.")
            unclosed = len(self.counts) > 1 and self._spans[-1][1] == len(content)
        self.cut_short = unclosed and self._last_is_cut_short()
        if self.cut_short:
            del self._spans[-1], self.counts[-1]
        first, several = self.text(0), len(self.counts) > 1
        cell_in_each = several and b"CRYST1" in self.text(1)  # a simulation, whichever old records it kept
        crystal = not cell_in_each and any(sign in first for sign in _SIGNS_OF_AN_EXPERIMENT)
        self._box = NO_BOX if crystal else _simulation_box(first)
        self.box_stated_once = bool(self._box.any()) and several and not cell_in_each

    def text(self, model: int) -> bytes:
        return read_span(self._path, *self._spans[model])

    def atoms(self, model: int) -> Atoms:
        columns = _atom_columns(self.text(model))
        chains, codes = columns.text(21, 22), columns.text(26, 27)
        fifth_digit = np.strings.isdecimal(codes)  # some programs let a long number run on into the next column
        return Atoms.named(
            columns.text(12, 16),
            alternate_locations=columns.text(16, 17),
            residue_names=columns.text(17, 21),
            chains=chains,
            subchains=chains,
            residue_numbers=residue_numbers(np.where(fifth_digit, columns.text(22, 27), columns.text(22, 26)), 4),
            insertion_codes=np.where(fifth_digit, "", codes),
            segments=columns.text(72, 76),
            elements=columns.text(76, 78),
        )

    def coordinates(self, model: int, atoms: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        text = self.text(model)
        columns = _atom_columns(text)
        if len(columns.starts) != self.counts[model]:
            raise InputError(f"model {model + 1:,} has {len(columns.starts):,} atoms, not {self.counts[model]:,}.")
        own_box = self._box.any() and not self.box_stated_once and b"CRYST1" in text
        return columns.take(atoms).positions(30, 8) / 10, _simulation_box(text) if own_box else self._box

    def _find_models(self, content: mmap.mmap) -> None:
        """The stretches with atoms between END or ENDMDL records."""
        end_record = b"\nEND" if content.find(b"\n") >= 0 else b"\rEND"
        start, stretches, last_size, count = 0, 0, 0, 0
        while start < len(content):
            found = content.find(end_record, start)
            stop = len(content) if found < 0 else found + 1
            if stop - start != last_size or found < 0:  # a run's frames are all of one size, and are counted once
                last_size, count = stop - start, _count_atoms(content[start:stop])
            if count:
                self._spans.append((start, stop))
                self.counts.append(count)
            limits.FRAMES.check((stretches := stretches + 1) // 2)  # a model may end in both records
            start = stop

    def _last_is_cut_short(self) -> bool:
        before, last = (_atom_columns(self.text(model)) for model in (-2, -1))
        whole = int((last.lengths >= _COORDINATES_END).sum())
        same_start = np.array_equal(before.take(slice(whole)).raw(12, 27), last.take(slice(whole)).raw(12, 27))
        return whole < self.counts[-1] or (whole < self.counts[-2] and same_start)


def _count_atoms(model: bytes) -> int:
    return len(_atom_columns(model).starts) if b"ATOM" in model or b"HETA" in model else 0


def _atom_columns(model: bytes) -> Columns:
    # Files that were joined with cat can each start with a byte order mark.
    lines = Columns.of(model.replace(codecs.BOM_UTF8, b"") if codecs.BOM_UTF8[:1] in model else model)
    records = lines.raw(0, 4)
    atoms = lines.take((records == b"ATOM") | (records == b"HETA"))
    limits.ATOMS.check(len(atoms.starts))
    return atoms


def _assembly(model: bytes) -> Assembly | None:
    if b"BIOMT" not in model:
        return None
    COPIES.check(model.count(b"BIOMT3"))
    try:
        found = gemmi.read_pdb_string(b"\n".join([*_ASSEMBLY_RECORD.findall(model), b""])).assemblies
        generators = [(own.chains, np.stack([*map(_matrix, own.operators)])) for own in found[0].generators]
    except (RuntimeError, ValueError, IndexError):  # the atoms are of use without it
        return Assembly.of([], [], deposited=False)
    every_chain = [chain for assembly in found for own in assembly.generators for chain in own.chains]
    return Assembly.of(generators, every_chain, deposited=b"EXPDTA" in model)


def _matrix(operator: gemmi.Assembly.Operator) -> np.ndarray:
    return np.column_stack([operator.transform.mat.tolist(), np.array(operator.transform.vec.tolist()) / 10])


def _simulation_box(model: bytes) -> np.ndarray:
    """The periodic box of a simulation. A crystal's cell is not one: nothing in it needs to be made whole."""
    cell = _CELL.search(model, max(0, model.rfind(b"CRYST1")))
    if cell is None or cell[7].replace(b" ", b"").strip() not in (b"P1", b""):
        return NO_BOX
    try:
        numbers = np.array(cell.groups()[:6]).astype(float)
    except ValueError:  # the atoms are of use without it
        return NO_BOX
    return box_vectors(numbers[:3] / 10, numbers[3:])
