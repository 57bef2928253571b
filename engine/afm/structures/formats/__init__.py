"""Structure and trajectory files, by their endings. Nothing is ever written beside them.

PDB, GRO, XTC and TRR have readers here, which read only the atoms asked for. gemmi and MDAnalysis read the rest.
"""

import functools
import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from engine import limits
from engine.afm.structures.atoms import Structure, Trajectory
from engine.afm.structures.formats.joined import JoinedTrajectory
from engine.afm.structures.formats.unpacking import ASSEMBLY_ENDINGS, ending_of, stamp_of
from engine.errors import InputError, reading

_TOPOLOGIES = (".psf", ".prmtop", ".parm7", ".prm7", ".top", ".tpr")
_MDANALYSIS_STRUCTURES = (".crd", ".pqr", ".pdbqt", ".mol2", ".mmtf", ".dms", ".xyz", ".arc", ".txyz", ".gsd", ".data")
_MDANALYSIS_TRAJECTORIES = (
    *(".dcd", ".nc", ".ncdf", ".netcdf", ".trj", ".mdcrd", ".crdbox", ".h5md", ".tng", ".trz", ".trc"),
    *(".lammpsdump", ".lammpstrj", ".lammps", ".inpcrd", ".restrt", ".rst7", ".coor", ".namdbin"),
)
# Each ending's module in this package, which has `read_structure(path)`, `open_trajectory(path, atom_count)` or both.
_STRUCTURE_READERS = {
    **dict.fromkeys((".pdb", ".ent", *ASSEMBLY_ENDINGS), "pdb"),
    **dict.fromkeys((".cif", ".mmcif", ".pdbx"), "mmcif"),
    ".gro": "gro",
    **dict.fromkeys(_TOPOLOGIES + _MDANALYSIS_STRUCTURES, "others"),
}
_TRAJECTORY_READERS = {".xtc": "xtc", ".trr": "trr", **dict.fromkeys(_MDANALYSIS_TRAJECTORIES, "others")}

_EXTRA_PACKAGES = {".tng": "pytng", ".gsd": "gsd"}  # that MDAnalysis needs but does not bring

STRUCTURE_SUFFIXES = tuple(_STRUCTURE_READERS)
TRAJECTORY_SUFFIXES = tuple(_TRAJECTORY_READERS)


def read_structure(path: str | Path) -> Structure:
    """Read a PDB, mmCIF, GRO, PSF or other structure file, gzipped or not. Further models are read on demand."""
    path = Path(path).absolute()
    with reading(path, f"a {_format_name(path)} structure"):
        if ending_of(path) in _TRAJECTORY_READERS:
            raise InputError("a trajectory does not name its atoms; give its structure (PDB, GRO or PSF) first.")
        if ending_of(path) not in _STRUCTURE_READERS:
            raise InputError("this is not a structure file; give a PDB, mmCIF, GRO or PSF file.")
        return _read_structure(path, stamp_of(path))


@functools.lru_cache(maxsize=2)
def _read_structure(path: Path, stamp: tuple[int, ...]) -> Structure:
    structure: Structure = _reader(_STRUCTURE_READERS, path).read_structure(path)
    if len(structure.atoms) == 0:
        raise InputError("there are no atoms in it.")
    limits.ATOMS.check(len(structure.atoms))
    return structure


def open_frames(structure: Structure, trajectories: Sequence[Path]) -> JoinedTrajectory:
    """The trajectory files one after another or, if there are none, the structure's own coordinates."""
    if trajectories:
        return JoinedTrajectory([(path, _open_part(path.absolute(), structure)) for path in trajectories])
    if structure.trajectory is None:
        raise InputError(f"{structure.path.name}: it has no coordinates; give a trajectory or a PDB file after it.")
    return JoinedTrajectory([(structure.path, structure.trajectory)])


def count_frames(files: Sequence[Path]) -> int:
    """How many frames a structure and the trajectory files after it hold."""
    return len(open_frames(read_structure(files[0]), files[1:]))


def _open_part(path: Path, structure: Structure) -> Trajectory:
    with reading(path, f"a {_format_name(path)} trajectory"):
        if ending_of(path) in _TRAJECTORY_READERS:
            part: Trajectory | None = _open_trajectory(path, stamp_of(path), len(structure.atoms))
        elif ending_of(path) in _STRUCTURE_READERS:
            part = read_structure(path).trajectory
        else:
            raise InputError("this is not a trajectory file; give an XTC, TRR, DCD, NetCDF or PDB file.")
        if part is None or len(part) == 0:
            raise InputError("there are no coordinates in it.")
        if part.atom_count != len(structure.atoms):
            raise InputError(
                f"it has {part.atom_count:,} atoms, but {structure.path.name} has {len(structure.atoms):,}."
            )
        return part


@functools.lru_cache(maxsize=32)
def _open_trajectory(path: Path, stamp: tuple[int, ...], atom_count: int) -> Trajectory:
    return _reader(_TRAJECTORY_READERS, path).open_trajectory(path, atom_count)


def structure_first(paths: Sequence[Path]) -> list[Path]:
    """Order files that were chosen together: the structure, then its trajectory's parts in counting order.

    A topology wins over a coordinate file, which is then left out if there is a real trajectory too.
    """
    counted = sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name))
    structures = [path for path in counted if ending_of(path) in _STRUCTURE_READERS]
    structures.sort(key=lambda path: ending_of(path) not in _TOPOLOGIES)
    trajectories = [path for path in counted if ending_of(path) in _TRAJECTORY_READERS]
    return [*structures[:1], *(trajectories or structures[1:])] or counted


def _reader(modules: dict[str, str], path: Path) -> ModuleType:
    if (package := _EXTRA_PACKAGES.get(ending_of(path))) and not importlib.util.find_spec(package):
        raise InputError(f"this format needs one more package: pip install {package}")
    return importlib.import_module(f"{__name__}.{modules[ending_of(path)]}")


def _format_name(path: Path) -> str:
    return ending_of(path).removeprefix(".").upper()
