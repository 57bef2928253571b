"""Our readers against MDAnalysis, and on files that are damaged."""

import gzip
import shutil
from pathlib import Path

import gemmi
import MDAnalysis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from MDAnalysis.lib.formats.libmdaxdr import XTCFile
from MDAnalysisTests import datafiles

from engine.afm.structures import load_specimen, read_structure, structure_first
from engine.afm.structures.formats import open_frames, others, trr, xtc
from engine.errors import InputError
from tests.afm.molecules import pdb_line

pytestmark = pytest.mark.filterwarnings("ignore")
READERS = {".xtc": xtc, ".trr": trr, ".dcd": others}


def sample(name):
    return Path(getattr(datafiles, name))


def everything(trajectory):
    return trajectory.read(np.arange(len(trajectory)), np.arange(trajectory.atom_count))


def assert_same_frames(trajectory, reader, atoms):
    assert (len(trajectory), trajectory.atom_count) == (len(reader), reader.n_atoms)
    frames = np.unique([0, len(reader) // 2, len(reader) - 1])
    found = trajectory.read(frames, atoms)
    for row, frame in enumerate(frames):
        step = reader[int(frame)]
        np.testing.assert_allclose(found.positions[row], step.positions[atoms] / 10, atol=1e-5)
        box = np.zeros((3, 3)) if step.dimensions is None else step.triclinic_dimensions / 10
        np.testing.assert_allclose(found.boxes[row], box, atol=1e-4)
        assert found.times_ps[row] == pytest.approx(step.time, rel=1e-5)


@pytest.mark.parametrize(
    "name", ["XTC", "XTC_MEMPROT", "XTC_sub_sol", "TRR", "TRR_xvf", "DCD", "DCD_TRICLINIC", "DCD_NAMD_TRICLINIC"]
)
def test_trajectories_match_mdanalysis(name, tmp_path):
    path = Path(shutil.copy(sample(name), tmp_path))  # MDAnalysis writes an index beside it
    with MDAnalysis.coordinates.core.reader(str(path)) as reader:
        trajectory = READERS[path.suffix].open_trajectory(path, reader.n_atoms)
        assert_same_frames(trajectory, reader, np.arange(reader.n_atoms))
        assert_same_frames(trajectory, reader, np.arange(7, reader.n_atoms - 50, 13))


@given(st.integers(1, 120), st.sampled_from([0.01, 0.3, 30, 3000]), st.sampled_from([10, 1e3, 1e4]), st.integers(0, 99))
def test_xtc_of_any_size_spread_and_precision_matches_mdanalysis(tmp_path_factory, count, step_nm, precision, seed):
    random = np.random.default_rng(seed)
    steps = random.normal(0, step_nm, (2, count, 3)) * random.choice([0.01, 1], (2, count, 1))
    path = tmp_path_factory.mktemp("xtc") / "walk.xtc"
    with XTCFile(str(path), "w") as file:
        for frame, positions in enumerate(steps.cumsum(axis=1).astype(np.float32)):
            file.write(positions, np.eye(3), frame, frame, precision)
    with XTCFile(str(path)) as file:
        expected = np.array([frame.x.copy() for frame in file])
    atoms = np.unique(random.integers(count, size=1 + count // 3))
    found = xtc.open_trajectory(path, count).read(np.arange(2), atoms)
    np.testing.assert_allclose(found.positions, expected[:, atoms], rtol=1e-6)


@pytest.mark.parametrize("name", ["PDB_small", "PDB_full", "PDB_icodes", "PDB_multiframe", "GRO_velocity", "TRIC"])
def test_structures_match_mdanalysis(name):
    structure, universe = read_structure(sample(name)), MDAnalysis.Universe(sample(name), to_guess=())
    for ours, theirs in (("names", "names"), ("residue_names", "resnames"), ("residue_numbers", "resids")):
        assert getattr(structure.atoms, ours).tolist() == getattr(universe.atoms, theirs).tolist()
    expected = [step.positions / 10 for step in universe.trajectory]
    np.testing.assert_allclose(everything(structure.trajectory).positions, expected, atol=1e-5)


def test_mmcif_gives_the_same_atoms_as_pdb(tmp_path):
    gemmi.read_structure(datafiles.PDB_icodes).make_mmcif_document().write_file(str(tmp_path / "same.cif"))
    from_cif, from_pdb = load_specimen(tmp_path / "same.cif"), load_specimen(datafiles.PDB_icodes)
    np.testing.assert_allclose(from_cif.positions(), from_pdb.positions(), atol=1e-5)
    for column in ("names", "residue_numbers", "insertion_codes", "chains", "elements"):
        assert getattr(from_cif.atoms, column).tolist() == getattr(from_pdb.atoms, column).tolist()


@pytest.mark.parametrize("names", [("PRMncdf", "NCDF"), ("PRM", "TRJ_bz2"), ("PSF", "CRD"), ("XYZ_psf", "XYZ")])
def test_other_formats_come_through_mdanalysis(names):
    topology, coordinates = map(sample, names)
    expected = [step.positions / 10 for step in MDAnalysis.Universe(topology, coordinates).trajectory]
    found = everything(open_frames(read_structure(topology), [coordinates]))
    np.testing.assert_allclose(found.positions, expected, atol=1e-5)


def test_gzipped_parts_join_without_the_repeated_frame_and_leave_no_files(tmp_path):
    with XTCFile(datafiles.XTC_sub_sol) as file:
        content, starts = sample("XTC_sub_sol").read_bytes(), file.offsets
    parts = [tmp_path / "part10.xtc", tmp_path / "part9.XTC.gz"]
    parts[0].write_bytes(content[starts[1] :])
    parts[1].write_bytes(gzip.compress(content[: starts[2]]))
    files = structure_first([*parts, sample("PDB_sub_sol")])
    whole = load_specimen([datafiles.PDB_sub_sol, datafiles.XTC_sub_sol])
    np.testing.assert_array_equal(load_specimen(files).positions(), whole.positions())
    assert sorted(tmp_path.iterdir()) == parts


@pytest.mark.parametrize("start, ending", [("", "\r\n"), ("\ufeff", "\n"), ("", "\r")])
def test_pdb_line_endings_and_marks_change_nothing(tmp_path, start, ending):
    lines = [pdb_line("CA", "ALA", 1, (0, 0, 0)), pdb_line("CA", "GLY", 2, (0.38, 0, 0.1))]
    (path := tmp_path / "saved.pdb").write_bytes((start + "".join(line[:54] + ending for line in lines)).encode())
    np.testing.assert_allclose(everything(read_structure(path).trajectory).positions, [[(0, 0, 0), (0.38, 0, 0.1)]])
    path.write_bytes((start + 2 * "".join(line[:54] + ending for line in [*lines, "ENDMDL"])).encode())
    assert len(read_structure(path).trajectory) == 2
    path.write_bytes((start + 3 * "".join(line[:54] + ending for line in [lines[0], "END"])).encode())
    assert len(read_structure(path).trajectory) == 3


@pytest.mark.parametrize(
    "names", [("PDB_sub_sol", "XTC_sub_sol"), ("PDB_xvf", "TRR_xvf"), ("PSF", "DCD"), ("PRMncdf", "NCDF"), ("TRIC",)]
)
@pytest.mark.parametrize("kept", [0, 30, 2000])
def test_a_file_that_is_cut_short_in_its_first_frame_is_refused_by_name(tmp_path, names, kept):
    *others, whole = map(sample, names)
    (cut := tmp_path / f"cut{whole.suffix}").write_bytes(whole.read_bytes()[:kept])
    with pytest.raises(InputError, match=rf"^{cut.name}: .*(empty|cut short|damaged|not a)"):
        load_specimen([*others, cut]).positions()


def short_run(folder, ending, frames=4):
    """The first 40 atoms of adenylate kinase. Returns the structure and the trajectory."""
    universe = MDAnalysis.Universe(datafiles.PSF, datafiles.DCD)
    atoms, path = universe.atoms[:40], folder / f"run{frames}{ending}"
    atoms.write(structure := folder / "start.pdb")
    steps = universe.trajectory[:frames]
    if ending in TEXT_FRAMES:
        title, frame_text = TEXT_FRAMES[ending]
        path.write_text(title + "".join(frame_text(atoms.positions) for _ in steps))
        return structure, path
    with MDAnalysis.Writer(str(path), len(atoms), multiframe=True) as writer:
        for step in steps:
            step.dimensions = (90, 90, 90, 90, 90, 90)
            writer.write(atoms)
    return structure, path


def rows(template, positions):
    return "".join(template.format(number, *position) + "\n" for number, position in enumerate(positions, 1))


XYZ = "{1:10.3f}{2:10.3f}{3:10.3f}"
DUMP = (
    "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n40\nITEM: BOX BOUNDS pp pp pp\n0 90\n0 90\n0 90\nITEM: ATOMS id x y z\n"
)
NO_CELL = "END\nGENBOX\n0\nEND\n"
TEXT_FRAMES = {
    ".gro": ("", lambda xyz: "t\n40\n" + rows("    1ALA     CA{0:5d}" + XYZ, xyz / 10) + "   9.0   9.0   9.0\n"),
    ".mdcrd": ("t\n", lambda xyz: rows("".join(f"{{{n}:8.3f}}" for n in range(1, 11)), xyz.reshape(-1, 10))),
    ".arc": ("", lambda xyz: "40\n" + rows("{0} C " + XYZ + " 1", xyz)),
    ".lammpstrj": ("", lambda xyz: DUMP + rows("{0} " + XYZ, xyz)),
    ".trc": ("TITLE\nt\nEND\n", lambda xyz: "TIMESTEP\n0 0.0\nEND\nPOSITIONRED\n" + rows(XYZ, xyz / 10) + NO_CELL),
}


@pytest.mark.parametrize("ending", [".xtc", ".trr", ".dcd", ".ncdf", ".trz", ".xyz", ".pdb", *TEXT_FRAMES])
def test_a_killed_run_loses_only_its_last_frame_and_says_so(tmp_path, ending):
    structure, run = short_run(tmp_path, ending)
    whole, content = load_specimen([structure, run]), run.read_bytes()
    assert len(whole) == 4 and not any("killed" in warning for warning in whole.warnings)
    content = content.rpartition(b"ENDMDL")[0][:-30] or content
    for lost in (9, 131, 200):
        (cut := tmp_path / f"cut{lost}{ending}").write_bytes(content[:-lost])
        specimen = load_specimen([structure, cut])
        assert specimen.warnings[0].startswith(f"{cut.name} ends within frame 4")
        np.testing.assert_array_equal(specimen.positions(), whole.positions(0, 3))


@pytest.mark.parametrize("ending", [".xtc", ".trr"])
def test_damage_in_the_middle_is_not_taken_for_a_killed_run(tmp_path, ending):
    structure, run = short_run(tmp_path, ending, 40)
    content, third = bytearray(run.read_bytes()), short_run(tmp_path, ending, 2)[1].stat().st_size
    content[third : third + 4] = bytes(4)
    run.write_bytes(content)
    with pytest.raises(InputError, match="frame 3 is cut short or damaged"):
        load_specimen([structure, run])


@pytest.mark.parametrize("start, end", [("\ufeff", "\n"), ("", ""), ("", "\n\n\n")])
def test_a_mark_or_the_last_line_ending_changes_no_xyz_frame(tmp_path, start, end):
    structure, run = short_run(tmp_path, ".xyz")
    (saved := tmp_path / "saved.xyz").write_bytes((start + run.read_text().rstrip() + end).encode())
    specimen = load_specimen([structure, saved])
    assert specimen.warnings == ()
    np.testing.assert_array_equal(specimen.positions(), load_specimen([structure, run]).positions())


def test_a_dcd_with_a_wrong_title_length_is_read():
    frames = everything(open_frames(read_structure(datafiles.COORDINATES_TOPOLOGY), [sample("COORDINATES_DCD")]))
    planted = 2.0 ** np.arange(5)[:, None, None] * np.arange(15).reshape(5, 3) / 10
    np.testing.assert_allclose(frames.positions, planted, rtol=1e-6)


@pytest.mark.parametrize(
    "labels", ["10000 10001", "0 1", "2710 2711", "A000 A001"], ids=["five digits", "wrapped", "hex", "hybrid-36"]
)
def test_residue_numbers_go_on_past_9999(tmp_path, labels):
    line = pdb_line("CA", "ALA", 1, (0, 0, 0))
    labels = ["9998", "9999", *labels.split(), "7"]
    (path := tmp_path / "long.pdb").write_text(
        "".join(f"{line[:22]}{label:>4}".ljust(27) + line[27:] for label in labels)
    )
    atoms = read_structure(path).atoms
    assert atoms.residue_numbers.tolist() == [9998, 9999, 10000, 10001, 7] and set(atoms.insertion_codes) == {""}


@pytest.mark.parametrize(
    "names, message",
    [
        (["DCD"], "adk_dims.dcd: a trajectory does not name its atoms"),
        (["PSF"], "adk.psf: it has no coordinates"),
        (["PSF", "XTC"], "adk_oplsaa.xtc: it has 47,681 atoms, but adk.psf has 3,341"),
    ],
)
def test_files_that_do_not_belong_together_are_explained(names, message):
    with pytest.raises(InputError, match=message):
        load_specimen([sample(name) for name in names])


def test_a_file_that_unpacks_beyond_reason_is_refused(tmp_path):
    (path := tmp_path / "huge.pdb.gz").write_bytes(gzip.compress(bytes(2**24)) * 200)
    with pytest.raises(InputError, match=r"huge\.pdb\.gz: .*limit"):
        read_structure(path)


@pytest.mark.parametrize("frame, value", [(0, np.nan), (97, 1e30)])
def test_wild_coordinates_are_blamed_on_their_own_part(tmp_path, frame, value):
    content = bytearray(sample("DCD").read_bytes())
    at = len(content) - (97 - frame) * 3 * (4 * 3341 + 8) - 8
    content[at : at + 4] = np.float32(value).tobytes()
    (path := tmp_path / "exploded.dcd").write_bytes(content)
    with pytest.raises(InputError, match=f"^exploded.dcd: frame {frame + 1} has coordinates that are huge or not"):
        load_specimen([datafiles.PSF, path, datafiles.DCD]).positions()


@pytest.mark.parametrize(
    ("name", "saved", "cause"),
    [
        ("a.pdb", lambda text: text.encode("utf-16"), "UTF-16"),
        ("a.pdb", lambda text: gzip.compress(text.encode()), "still compressed"),
        ("a.gro", lambda text: text.replace("\n", "\r").encode(), "line endings"),
        ("a.top", lambda text: b"[ moleculetype ]\n", "from GROMACS"),
    ],
)
def test_a_file_saved_in_an_unusable_way_is_refused_with_the_cause(tmp_path, name, saved, cause):
    (tmp_path / name).write_bytes(saved(2 * pdb_line("CA", "ALA", 1, (0, 0, 0))))
    with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
        read_structure(tmp_path / name)


def test_an_amber_restart_file_gives_the_coordinates():
    files = [datafiles.PRM7_ala2, datafiles.RST7_ala2]
    frame = open_frames(read_structure(files[0]), [Path(files[1])]).read(np.zeros(1, int), np.arange(20))
    expected = MDAnalysis.Universe(*files, format="RESTRT").atoms.positions[:20] / 10
    np.testing.assert_allclose(frame.positions[0], expected, atol=1e-6)
