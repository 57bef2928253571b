"""Small structures and trajectories that claim, or unpack to, huge ones are refused under a cap on memory and time."""

import gzip
import json
import re
import shutil
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import h5py
import msgpack
import pytest
from MDAnalysisTests import datafiles

from tests.afm.molecules import write_pdb

HUGE = 2_000_000_000
UNDER_A_CAP = """
import json, resource, sys
from engine.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20, 1500 * 2**20))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for words in json.loads(sys.argv[1]):
    print(main(words))
"""


def with_integer(source, at, form):
    content = bytearray(Path(source).read_bytes())
    struct.pack_into(form, content, at, HUGE)
    return bytes(content)


def tpr_with_many_molecules():
    """The header's total is left as it was. The last block of this system is its four ions."""
    at = Path(datafiles.TPR).read_bytes().rindex(struct.pack(">5i", 2, 4, 1, 0, 0))
    return with_integer(datafiles.TPR, at + 4, ">i")


def mmtf_with_a_long_run():
    fields = msgpack.unpackb(Path(datafiles.MMTF).read_bytes())
    return msgpack.packb(fields | {"atomIdList": struct.pack(">5i", 8, 10, 0, 1, HUGE)})


def write_structures(folder):
    title_lines = struct.unpack_from("<i", Path(datafiles.DCD).read_bytes(), 96)[0]
    many = 5_100_000
    contents = {
        **dict.fromkeys(("a.xyz", "a.txyz", "a.arc"), f"{HUGE}\n1 C 0 0 0 1\nC 0 0 0\n".encode()),
        "a.psf": f"PSF\n\n       1 !NTITLE\n REMARKS\n\n{HUGE} !NATOM\n".encode(),
        "a.prmtop": b"%VERSION\n%FLAG TITLE\n%FLAG POINTERS\n%FORMAT(10I8)\n99999999       1\n",
        "a.tpr": tpr_with_many_molecules(),
        "a.mmtf": mmtf_with_a_long_run(),
        "a.crd": b"* title\n1\n" + b"1\n" * many,
        "a.mol2": b"@<TRIPOS>MOLECULE\n@<TRIPOS>ATOM\n" + b"1\n" * many,
        "a.data": b"title\nAtoms\n" + b"1\n" * many,
        **dict.fromkeys(("a.pqr", "a.pdbqt", "a.pdb"), b"ATOM\n" * many),
        "a.cif": b"data_a\nloop_\n_atom_site.group_PDB\n" + b"ATOM \n" * many,
        "a.inpcrd": f"title\n{HUGE}\n".encode(),
        "a.lammpstrj": f"ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n{HUGE}\n".encode(),
        "a.coor": struct.pack("<i3d", HUGE, 0, 0, 0),
        "a.dcd": with_integer(datafiles.DCD, 108 + 80 * title_lines, "<i")[:5000],
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
        if name in ("a.xyz", "a.psf", "a.dcd", "a.tpr", "a.crd", "a.cif"):
            (folder / f"{name}.gz").write_bytes(gzip.compress(content, 1))
    with h5py.File(folder / "a.h5md", "w") as file:
        file.create_dataset("particles/all/position/value", (1, HUGE, 3), "f4", chunks=(1, 1024, 3))


def refusals(folder, tmp_path):
    atom = write_pdb(tmp_path / "atom.pdb", ("CA", "ALA", (0, 0, 0)))
    files = sorted(folder.iterdir())
    topologies = (".psf", ".prmtop", ".tpr")
    commands = [
        ["simulate", *([] if path.suffixes[0] in topologies else [str(atom)]), str(path), "-o", str(tmp_path / "a.tif")]
        for path in files
    ]
    finished = subprocess.run([sys.executable, "-c", UNDER_A_CAP, json.dumps(commands)], capture_output=True, text=True)
    assert finished.stdout.split() == ["2"] * len(files), finished.stderr
    return dict(zip((path.name for path in files), finished.stderr.splitlines(), strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_oversized_structures_are_refused_under_a_cap(tmp_path):
    (folder := tmp_path / "files").mkdir()
    write_structures(folder)
    with closing(sqlite3.connect(shutil.copyfile(datafiles.DMS, folder / "endless.dms"))) as database:
        database.executescript(
            "DROP TABLE particle; CREATE VIEW particle AS"
            " WITH RECURSIVE counted(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM counted) SELECT id FROM counted"
        )
    (folder / "title.dcd").write_bytes(with_integer(datafiles.DCD, 96, "<i")[:5000])
    (folder / "frames.ncdf").write_bytes(with_integer(datafiles.NCDF, 4, ">i")[:5000])
    (folder / "open.trc").write_text("TITLE\nt\nEND\nPOSITIONRED\n0.0 0.0 0.0\n")
    causes = {"endless.dms": "no table", "title.dcd": "title", "frames.ncdf": "cut short", "open.trc": "cut short"}
    for name, message in refusals(folder, tmp_path).items():
        assert re.search(f"{name}: .*{causes.get(name, 'over the limit')}", message), message
