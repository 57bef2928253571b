"""What keeps large structures and long trajectories quick, against plain versions of the same work."""

import gemmi
import numpy as np
import pytest
from MDAnalysis.lib.formats.libmdaxdr import XTCFile
from MDAnalysisTests import datafiles
from scipy.spatial import KDTree

from engine import limits
from engine.afm.structures import Preparation, Specimen, load_specimen, loading, read_structure, specimen, thermal
from engine.afm.structures.formats import cif_loop, xtc
from engine.errors import InputError

AWKWARD_LOOP = b"""data_x
_before.id 1
LOOP_ # a comment
_Site.name
_site.skipped # _site.other
_site.value
"O5'" ? 1 'two words' . '?'
# between rows
'O5'' a#b
;first line
second; line
;
loop_x ;y .
_after.id 2
"""


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("rows_at_once", [1, 2, 100])
def test_a_cif_loop_has_the_values_that_gemmi_finds(monkeypatch, newline, rows_at_once):
    monkeypatch.setattr(cif_loop, "_ROWS_AT_ONCE", rows_at_once)
    text = AWKWARD_LOOP.replace(b"\n", newline)
    columns, rest = cif_loop.split_loop(text, "site", ["value", "absent", "name"])
    block = gemmi.cif.read_string(text)[0]
    assert {tag: own.text(0, 30).tolist() for tag, own in columns.items()} == {
        tag: [gemmi.cif.as_string(value) for value in block.find_values(f"_site.{tag}")] for tag in ("value", "name")
    }
    assert gemmi.cif.read_string(rest)[0].get_mmcif_category_names() == ["_before.", "_after."]


@pytest.mark.parametrize("rows", [b"1 2 3", b"1 'open\n", b"1\n;open\n2", b"1 'open"])
def test_a_cif_loop_that_is_cut_short_is_refused(rows):
    with pytest.raises(InputError, match="cut short"):
        cif_loop.split_loop(b"data_x\nloop_\n_site.a\n_site.b\n" + rows, "site", ["a"])


def test_a_lone_atom_needs_no_loop(tmp_path):
    values = {"label_atom_id": "CA", "label_comp_id": "GLY", "Cartn_x": 1, "Cartn_y": 2, "Cartn_z": 3}
    (path := tmp_path / "one.cif").write_text("data_x\n" + "".join(f"_atom_site.{k} {v}\n" for k, v in values.items()))
    structure = read_structure(path)
    assert structure.atoms.names.tolist() == ["CA"]
    np.testing.assert_allclose(structure.trajectory.read(np.arange(1), np.arange(1)).positions, [[[0.1, 0.2, 0.3]]])


@pytest.mark.parametrize("many_springs", [0, 10**6])
def test_block_modes_are_those_of_the_whole_hessian_within_rigid_pairs(monkeypatch, many_springs):
    monkeypatch.setattr(thermal, "_MANY_SPRINGS", many_springs)
    random = np.random.default_rng(0)
    points = random.uniform(0, 2, (16, 3))
    pairs = KDTree(points).query_pairs(2, output_type="ndarray")
    pulls, grip = (points[pairs[:, 1]] - points[pairs[:, 0]]) * random.random((len(pairs), 1)), random.random(16)
    stretches = np.zeros((len(pairs), 16, 3))
    stretches[np.arange(len(pairs)), pairs[:, 0]], stretches[np.arange(len(pairs)), pairs[:, 1]] = -pulls, pulls
    stretches = stretches.reshape(len(pairs), -1)
    modes = thermal.softest_modes(points, pairs, pulls, grip)
    assert len(modes) == 8 * 5  # a pair cannot turn about its own axis
    np.testing.assert_allclose(((modes[:, 1::2] - modes[:, ::2]) * (points[1::2] - points[::2])).sum(2), 0, atol=1e-9)
    flat, hessian = modes.reshape(len(modes), -1), stretches.T @ stretches + np.diag(grip.repeat(3))
    np.testing.assert_allclose(flat @ hessian @ flat.T, np.eye(len(modes)), atol=1e-9)


def test_too_many_frames_to_hold_are_refused_before_any_is_made(monkeypatch):
    kinase = load_specimen(datafiles.PDB_small, Preparation(frames=50))
    for module in (specimen, loading):
        monkeypatch.setattr(module, "HELD_POSITIONS", limits.Limit(49 * len(kinase.radii), "positions"))
    monkeypatch.setattr(Specimen, "read", lambda *_: pytest.fail("a frame was made"))
    with pytest.raises(InputError, match="positions"):
        kinase.load()
    monkeypatch.setattr(thermal, "thermal_motion", lambda *_: pytest.fail("the motion was worked out"))
    with pytest.raises(InputError, match="positions"):
        load_specimen(datafiles.PDB_small, Preparation(frames=50), to_hold=True)


def test_frames_sampled_on_many_cores_are_those_read_one_by_one(monkeypatch):
    monkeypatch.setattr(specimen, "CORES", 4)
    monkeypatch.setattr(specimen, "_MOST_FRAMES_PER_CHUNK", 5)
    kinase = load_specimen(datafiles.PDB_small, Preparation(frames=30))
    np.testing.assert_array_equal(kinase.load().positions, [kinase.positions(at, at + 1)[0] for at in range(30)])


@pytest.fixture(scope="module")
def unequal_frames(tmp_path_factory):
    """Frames whose runs of neighbours differ in length, so that those read side by side end at different times."""
    random, path = np.random.default_rng(1), tmp_path_factory.mktemp("xtc") / "run.xtc"
    with XTCFile(str(path), "w") as file:
        for frame in range(15):
            steps = random.normal(size=(2000, 3)) * np.where(random.random((2000, 1)) < frame / 14, 1, 0.05)
            file.write(steps.cumsum(axis=0).astype(np.float32), np.eye(3), frame, frame, 1000)
    with XTCFile(str(path)) as file:
        return path, np.array([frame.x.copy() for frame in file]), file.offsets


@pytest.mark.parametrize("atoms", [np.arange(2000), np.arange(3, 2000, 131), np.array([1999]), np.array([0])])
def test_xtc_frames_read_side_by_side_match_mdanalysis(unequal_frames, atoms):
    path, expected, _ = unequal_frames
    found = xtc.open_trajectory(path, 2000).read(np.arange(15), atoms)
    np.testing.assert_allclose(found.positions, expected[:, atoms], rtol=1e-6)


@pytest.mark.parametrize("level", [0, 72, 500])
def test_the_damaged_frame_among_sound_ones_is_named(unequal_frames, tmp_path, level):
    path, _, offsets = unequal_frames
    content = bytearray(path.read_bytes())
    content[offsets[8] + 84 : offsets[8] + 88] = level.to_bytes(4, "big")
    (damaged := tmp_path / "damaged.xtc").write_bytes(content)
    with pytest.raises(InputError, match="frame 9 is damaged"):
        xtc.open_trajectory(damaged, 2000).read(np.arange(15), np.arange(2000))


def test_a_seed_gives_the_same_motion_whichever_signs_the_eigensolver_chooses(monkeypatch):
    def moved():
        return load_specimen(datafiles.PDB_small, Preparation(frames=4)).positions(0, 4)

    def flipped(*matrix, **options):
        values, vectors = solve(*matrix, **options)
        return values, vectors * (-1) ** np.arange(len(values))

    usual, solve = moved(), thermal.scipy.linalg.eigh
    monkeypatch.setattr(thermal.scipy.linalg, "eigh", flipped)
    np.testing.assert_allclose(moved(), usual, atol=1e-5)
    assert np.ptp(usual, axis=0).mean() > 0.05
