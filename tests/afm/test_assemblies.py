"""Oligomers are scanned whole, however their files describe them, and frames stay frames."""

from pathlib import Path

import gemmi
import MDAnalysis
import numpy as np
import pytest
from MDAnalysisTests import datafiles
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from engine.afm.structures import Preparation, load_specimen, read_structure
from engine.afm.structures.formats import mmcif
from engine.errors import InputError
from tests.afm.molecules import pdb_line

pytestmark = pytest.mark.filterwarnings("ignore")
ROTATIONS = Rotation.from_euler("z", [[0], [120], [240]], degrees=True).as_matrix()
EXPERIMENT = "EXPDTA    X-RAY DIFFRACTION\n"


def helix(residues=60, x_nm=0.6):
    step = np.arange(residues)
    return np.column_stack([x_nm + 0.23 * np.cos(1.745 * step), 0.23 * np.sin(1.745 * step), 0.15 * step])


def chain(positions, name="A"):
    return "".join(pdb_line("CA", "ALA", number, at, "C", chain=name) for number, at in enumerate(positions, 1))


def records(rotations=ROTATIONS, number=1, chains="A"):
    rows = [
        f"REMARK 350   BIOMT{axis}{copy:4d}{row[0]:10.6f}{row[1]:10.6f}{row[2]:10.6f}{0:15.5f}\n"
        for copy, rotation in enumerate(rotations, 1)
        for axis, row in enumerate(rotation, 1)
    ]
    return f"REMARK 350 BIOMOLECULE: {number}\nREMARK 350 APPLY THE FOLLOWING TO CHAINS: {chains}\n" + "".join(rows)


def trimer(subunit):
    return [subunit @ rotation.T for rotation in ROTATIONS]


def models(texts):
    return "".join(f"MODEL     {number:4d}\n{text}ENDMDL\n" for number, text in enumerate(texts, 1))


@pytest.fixture(params=[".pdb", ".cif"])
def saved(request, tmp_path):
    def save(text):
        (path := tmp_path / "molecule.pdb").write_text(text)
        if request.param == ".cif":
            (structure := gemmi.read_pdb(str(path))).setup_entities()
            structure.make_mmcif_document().write_file(str(path := path.with_suffix(".cif")))
        return path

    return save


def assert_is(specimen, parts):
    expected, (found,) = np.concatenate(parts), specimen.positions()
    np.testing.assert_allclose(found - found.mean(axis=0), expected - expected.mean(axis=0), atol=3e-4)


@pytest.mark.parametrize("subunit", [helix(), helix(14, 2.0)], ids=["touching", "peptides"])
def test_the_assembly_is_built_unless_the_file_is_wanted_as_it_is(saved, subunit):
    path = saved(EXPERIMENT + records() + chain(subunit))
    assert_is(specimen := load_specimen(path), trimer(subunit))
    assert "biological assembly is scanned" in specimen.summary[-1]
    assert_is(load_specimen(path, Preparation(assembly=False)), [subunit])
    assert_is(load_specimen(path, Preparation(selection="segid A2")), trimer(subunit)[1:2])


def test_the_command_can_scan_the_file_as_it_is(nanoloupe, tmp_path):
    (path := tmp_path / "unit.pdb").write_text(records() + chain(helix()))
    assert "180 atoms" in nanoloupe("simulate", path, "-o", tmp_path / "whole.tif").out
    assert "60 atoms" in nanoloupe("simulate", path, "-o", tmp_path / "one.tif", "--no-assembly").out


def test_an_assembly_matches_gemmis():
    path = str(Path(datafiles.PSF).parent / "mmcif/1YJP.cif")
    structure = gemmi.read_structure(path)
    built = gemmi.make_assembly(structure.assemblies[0], structure[0], gemmi.HowToNameCopiedChain.Dup)
    expected = np.array([site.atom.pos.tolist() for site in built.all() if not site.residue.is_water()]) / 10
    (found,) = load_specimen(path).positions()
    assert len(found) == len(expected)
    assert KDTree(expected - expected.mean(axis=0)).query(found - found.mean(axis=0))[0].max() < 1e-4


def test_in_a_product_of_operators_the_last_acts_first():
    shift, rotation = np.eye(4), np.eye(4)
    shift[0, 3], rotation[:3, :3] = 5, ROTATIONS[1]
    found = mmcif._operators("(1-2)(X0)", {"1": np.eye(4), "2": rotation, "X0": shift})
    np.testing.assert_allclose(found, [shift, rotation @ shift])


@pytest.mark.parametrize(
    "atoms, count, reason",
    [
        (chain(helix(x_nm=0)), 60, "would clash"),
        (chain(helix(x_nm=2)), 60, "would float apart"),
        (chain(helix(14, 9)), 14, "would float apart"),
        (chain(np.concatenate(trimer(helix()))), 180, "would clash"),
        ("".join(map(chain, trimer(helix()), "ABC")), 180, "added to"),
        (chain(helix()) + pdb_line("N", "DUM", 1, (0, 0, -1)) + pdb_line("O", "DUM", 2, (0, 0, 1)), 60, "OPM"),
    ],
    ids=["centred", "moved", "moved peptide", "completed", "completed with new chains", "OPM"],
)
def test_records_that_no_longer_fit_are_not_applied(saved, atoms, count, reason):
    specimen = load_specimen(saved(EXPERIMENT + records() + atoms))
    assert len(specimen.atoms) == count and any(reason in note for note in specimen.notes)


def test_a_simulation_that_kept_the_records_gets_no_copies(tmp_path):
    cell = "CRYST1  200.000  200.000  200.000  90.00  90.00  90.00 P 1\n"
    (path := tmp_path / "md.pdb").write_text(records() + cell + chain(helix()))
    for files in ([path], [path, path]):
        specimen = load_specimen(files)
        assert len(specimen.atoms) == 60 and any("not built" in note for note in specimen.notes)


def test_of_two_molecules_in_a_crystal_one_is_scanned_unless_a_chain_is_named(saved):
    both = records([np.eye(3)]) + records([np.eye(3)], 2, "B") + chain(helix()) + chain(helix(55, 3), "B")
    specimen = load_specimen(path := saved(both))
    assert len(specimen.atoms) == 60 and "left out: B" in specimen.warnings[0]
    assert len(load_specimen(path, Preparation(selection="chainID B")).atoms) == 55


def test_an_assembly_past_the_limit_is_refused_before_it_is_built(tmp_path):
    (path := tmp_path / "capsid.pdb").write_text(records(np.tile(ROTATIONS, (3000, 1, 1))) + chain(helix(600)))
    with pytest.raises(InputError, match=r"5,400,000 atoms is over the limit.*--no-assembly"):
        load_specimen(path)


def test_models_that_are_subunits_are_scanned_together(saved):
    apart = trimer(helix(14, 2.0))
    assert_is(load_specimen(saved(EXPERIMENT + records() + models(map(chain, apart)))), apart)
    unlike = [part + np.random.default_rng(0).normal(0, 0.02, part.shape) for part in trimer(helix())]
    assert_is(load_specimen(saved(models(map(chain, unlike)))), unlike)


def test_files_joined_with_cat_are_one_molecule(tmp_path):
    parts = trimer(helix(14, 2.0))
    texts = ["\ufeff" + chain(part, name) + "END\n" for part, name in zip(parts, "ABC", strict=True)]
    (path := tmp_path / "joined.pdb").write_bytes("".join(texts).encode())
    assert_is(load_specimen(path), parts)


def test_frames_stay_frames(saved):
    assert len(load_specimen(saved(models(chain(helix(x_nm=3 * frame)) for frame in range(3))))) == 3
    assert len(load_specimen(saved(Path(datafiles.PDB_multiframe).read_text()))) == 24


def test_models_that_differ_by_a_water_are_frames(saved):
    water, frames = pdb_line("O", "HOH", 900, (3, 3, 3), "O"), [helix() * (1, 1, 1 + step / 50) for step in range(3)]
    path = saved(models([water + chain(frames[0]), chain(frames[1]), chain(frames[2]) + water]))
    np.testing.assert_allclose(read_structure(path).trajectory.read(np.arange(3), np.arange(60))[0], frames, atol=1e-4)
    assert "the 60 that all of them have" in load_specimen(path).summary[-1]


def test_of_models_that_hold_other_molecules_the_first_is_used(saved):
    specimen = load_specimen(saved(models([chain(helix()), chain(helix(40))])))
    assert specimen.positions().shape == (1, 60, 3) and "only the first" in specimen.warnings[0]


def wrapped_models(path, frames, edges_nm):
    cell = "CRYST1" + 3 * f"{10 * edges_nm[0]:9.3f}" + "  90.00  90.00  90.00 P 1\n"
    path.write_text(cell + models(frames))
    return path


def test_a_box_that_changes_but_is_stated_once_is_measured_from_the_bonds(tmp_path):
    atoms, edges = MDAnalysis.Universe(datafiles.PDB_small).atoms, [8.0, 8.3, 7.6]
    frames = [
        "".join(pdb_line(atom.name, atom.resname, atom.resid, atom.position / 10 % edge) for atom in atoms)
        for edge in edges
    ]
    specimen = load_specimen(wrapped_models(tmp_path / "npt.pdb", frames, edges))
    np.testing.assert_allclose(specimen.positions(), [load_specimen(datafiles.PDB_small).positions()[0]] * 3, atol=2e-3)
    assert specimen.warnings == ()


def test_whole_chains_that_cross_an_unstated_box_are_owned_up_to(tmp_path):
    frames = [chain(helix(20)) + chain(helix(20, x_nm), "B") for x_nm in (1.6, 1.6 + 8.3)]
    assert "only for its first model" in load_specimen(wrapped_models(tmp_path / "npt.pdb", frames, [8.0])).warnings[0]


@pytest.mark.parametrize("names", [("PA1", "PB2"), ("P1", "P3"), ("P", "P4", "P5")])
def test_phosphates_are_found_under_any_name(tmp_path, names):
    lipids = [
        pdb_line(name, "CDL2", number, (number, 3, side * z), chain="M")
        for number, side in enumerate([1, -1] * 6)
        for name, z in [*((name, 2.4 if name in ("P4", "P5") else 1.9) for name in names)]
        + [(f"C{carbon}", 1.5 - carbon / 20) for carbon in range(24)]
    ]
    (path := tmp_path / "bilayer.pdb").write_text(chain(helix(40) - (0, 0, 2.5)) + "".join(lipids))
    assert load_specimen(path).positions()[0, :, 2].max() == pytest.approx(39 * 0.15 - 2.5 - 1.9, abs=1e-4)
