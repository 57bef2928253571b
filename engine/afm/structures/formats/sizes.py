"""The limits, checked before MDAnalysis opens a file: it makes room for whatever a header claims."""

import math
import re
import sqlite3
import struct
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from engine import limits
from engine.afm.structures.formats.columns import LINES, mapped
from engine.afm.structures.formats.unpacking import blocks_of, ending_of
from engine.errors import InputError

_LINE_BYTES = limits.Limit(2**22, "bytes in one line")
_HEADER_BYTES = 2**12
_MMTF_RUN_LENGTH_CODECS = (6, 7, 8, 9)


def check_size(path: Path) -> None:
    """Refuse a plain file that claims or holds more than the limits."""
    if count_atoms := _ATOM_COUNTS.get(ending_of(path)):  # the others are given their count
        limits.ATOMS.check(count_atoms(path))


def count_lines(path: Path) -> int:
    """Lines that a text has, the last with or without its ending."""
    lines = open_bytes = 0
    for block in blocks_of(path):
        lines += block.count(b"\n")
        open_bytes = len(block) - 1 - block.rfind(b"\n") if b"\n" in block else open_bytes + len(block)
        if b"\r" not in block:
            _LINE_BYTES.check(open_bytes)
    return lines + bool(open_bytes)


def _first_word_of_line(number: int) -> Callable[[Path], float]:
    def count(path: Path) -> float:
        with path.open("rb") as file:
            return float(file.read(_HEADER_BYTES).splitlines()[number].split()[0])

    return count


def _stated(pattern: bytes) -> Callable[[Path], float]:
    """For a topology, all of whose lines are parsed, with its count in the pattern's group."""

    def count(path: Path) -> float:
        LINES.check(count_lines(path))
        with mapped(path) as content:
            if (found := re.search(pattern, content)) is None:
                raise InputError("it does not state its number of atoms; it is damaged or something else.")
            stated, found = float(found[1]), None  # the match would keep the file open
        return stated

    return count


def _lines_with(*records: bytes) -> Callable[[Path], int]:
    def count(path: Path) -> int:
        LINES.check(count_lines(path))
        return sum(block.count(record) for block in blocks_of(path) for record in records)

    return count


def _in_section(start: bytes, end: bytes) -> Callable[[Path], int]:
    """For a text that is held whole, with a line for each atom between two marks."""

    def count(path: Path) -> int:
        LINES.check(count_lines(path))
        text = path.read_bytes()
        first = opening.end() if (opening := re.search(start, text)) else len(text)
        return text.count(b"\n", first, close.start() if (close := re.compile(end).search(text, first)) else None) - 1

    return count


def _namdbin(path: Path) -> int:
    return int(np.fromfile(path, np.uint32, 1)[0])


def _dcd(path: Path) -> int:
    with path.open("rb") as file:
        header = file.read(100)
    if header[:8] not in (b"T\0\0\0CORD", b"\0\0\0TCORD"):
        raise InputError("it is not a DCD file.")
    title_lines = struct.unpack_from("<I" if header[0] else ">I", header, 96)[0]
    if 80 * title_lines > min(path.stat().st_size, _LINE_BYTES.most):
        raise InputError("its title is cut short or damaged.")
    with path.open("rb") as file:
        file.seek(108 + 80 * title_lines)
        return int(struct.unpack("<I" if header[0] else ">I", file.read(4))[0])


def _dms(path: Path) -> int:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if missing := {"particle", "bond", "global_cell"} - tables:  # a view in its place could yield rows for ever
            raise InputError(f"it has no table called {min(missing)}.")
        return int(database.execute("SELECT count(*) FROM particle").fetchone()[0])


def _mmtf(path: Path) -> int:
    """Columns are stored as runs, and a residue as its type's number, so either can stand for any number of atoms."""
    import msgpack

    fields = msgpack.unpackb(path.read_bytes())
    counts = [fields.get(name, 0) for name in ("numAtoms", "numGroups", "numChains", "numModels")]
    for column in fields.values():
        if isinstance(column, bytes) and int.from_bytes(column[:4]) in _MMTF_RUN_LENGTH_CODECS:
            counts.append(np.abs(np.frombuffer(column, ">i4")[4::2].astype(int)).sum())
    limits.ATOMS.check(max(*counts, sum(fields["groupsPerChain"]), sum(fields["chainsPerModel"])))
    from mmtf.codecs import decode_array

    sizes = np.array(
        [max(len(own) for own in group.values() if isinstance(own, list)) for group in fields["groupList"]]
    )
    return int(sizes[decode_array(fields["groupTypeList"])].sum()) // 3  # the longest list has two ends for each bond


def _tpr(path: Path) -> int:
    """A molecule is stored once, with its number of copies; the header's total does not bind the parser."""
    from MDAnalysis.topology.tpr import setting, utils

    data = utils.TPXUnpacker(path.read_bytes())
    header = utils.read_tpxheader(data)
    limits.ATOMS.check(header.natoms)
    if not header.bTop:
        return 0
    if header.fver >= setting.tpxv_AddSizeField and header.fgen >= 27:
        if len(data.get_buffer()) - data.get_position() == 4 * header.sizeOfTprBody:
            raise InputError("it is from a beta version of GROMACS 2020, whose files cannot be read.")
        data = utils.TPXUnpacker2020.from_unpacker(data)
    if header.bBox:
        utils.extract_box_info(data, header.fver)
    utils.ndo_real(data, header.ngtc * (2 if header.fver < 69 else 1))
    utils.do_symstr(data, symbols := utils.do_symtab(data))
    utils.do_ffparams(data, header.fver)
    molecules = [utils.do_moltype(data, symbols, header.fver) for _ in range(data.unpack_int())]
    blocks = [utils.do_molblock(data) for _ in range(data.unpack_int())]
    return int(sum(abs(block.molb_nmol) * max(1, len(molecules[block.molb_type].atomkinds)) for block in blocks))


def _h5md(path: Path) -> int:
    import h5py

    from engine.storing import hdf5

    sizes = [0]

    def check(group: h5py.Group, depth: int) -> None:
        found = hdf5.members(group)
        if len(found) < len(group) or depth > 8:
            raise InputError("it links to other data, which are not opened.")
        for member in found.values():
            if isinstance(member, h5py.Group):
                check(member, depth + 1)
            elif member.size:
                limits.FRAMES.check(member.shape[0] if member.name.endswith("/value") else 0)
                sizes.append(math.prod(member.shape[1:]) // 3)
                limits.ATOMS.check(sizes[-1])
                hdf5.check_dataset(member)

    with h5py.File(path, "r") as file:
        for name in {"particles", "observables"} & set(file):
            if (group := hdf5.member(file, name)) is None:
                raise InputError("it links to other data, which are not opened.")
            check(group, 0)
    return max(sizes)


def _gsd(path: Path) -> int:
    import gsd.fl

    with gsd.fl.open(str(path), "r") as file:
        limits.FRAMES.check(file.nframes)
        names = [name for name in file.find_matching_chunk_names("") if name.endswith("/N")]
        stated = ((frame, name) for frame in range(file.nframes) for name in names if file.chunk_exists(frame, name))
        counts = (int(file.read_chunk(*at)[0]) // (1 if at[1] == "particles/N" else 4) for at in stated)
        return max(counts, default=0)  # an atom has a few bonds and angles


def _tng(path: Path) -> int:
    import pytng

    with pytng.TNGFileIterator(str(path), "r") as file:
        return int(file.n_atoms)


_ATOM_COUNTS: dict[str, Callable[[Path], float]] = {
    **dict.fromkeys((".xyz", ".txyz", ".arc"), _first_word_of_line(0)),
    **dict.fromkeys((".inpcrd", ".restrt", ".rst7"), _first_word_of_line(1)),
    **dict.fromkeys((".lammpsdump", ".lammpstrj"), _first_word_of_line(3)),
    ".psf": _stated(rb"\n[ \t]{0,20}(\S{1,40})[ \t]{1,20}!?NATOM"),
    **dict.fromkeys(
        (".prmtop", ".parm7", ".prm7", ".top"), _stated(rb"%FLAG POINTERS[^\n]*\n(?:%[^\n]*\n)+([ \d]{1,8})")
    ),
    **dict.fromkeys((".pqr", ".pdbqt"), _lines_with(b"ATOM", b"HETATM")),
    ".crd": _in_section(rb"\n *\d", rb"\n\*"),
    ".mol2": _in_section(rb"@<TRIPOS>ATOM", rb"@"),
    ".data": _in_section(rb"\n *Atoms", rb"\n[A-Z]"),
    **dict.fromkeys((".coor", ".namdbin"), _namdbin),
    **dict.fromkeys((".dcd", ".lammps"), _dcd),
    ".dms": _dms,
    ".mmtf": _mmtf,
    ".tpr": _tpr,
    ".h5md": _h5md,
    ".gsd": _gsd,
    ".tng": _tng,
}
