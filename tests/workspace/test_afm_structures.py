import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from engine.afm import Survey, Tip, quality_map
from engine.afm.examples import EXAMPLES, example_specimen
from engine.afm.methods import methods
from engine.afm.simulation import Imaging, simulate
from engine.afm.structures import Preparation, load_specimen
from engine.errors import InputError
from engine.running.progress import silent
from engine.workspace.afm.structures import (
    PREPARATION,
    QUALITY,
    SCAN,
    STRUCTURES,
    PreparationChoices,
    add_entry,
    save_quality_map,
    save_scan,
    saved_quality_map,
    scan_atoms,
    set_trajectory,
    specimen_of,
)
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from tests.afm.test_fetching import archives  # noqa: F401

IMAGING = Imaging(Tip(1.0), 0.5, noise_nm=0.1, jitter_nm=0.2)
TOPOLOGY, TRAJECTORY = EXAMPLES["adk"].files
OPEN = TOPOLOGY.with_name("adk_open.pdb")


@pytest.fixture
def library(tmp_path):
    return Library(Workspace(tmp_path / "workspace"), STRUCTURES)


def prepared(dataset, **changes):
    dataset.decide(PREPARATION, lambda choices: replace(choices, **changes))
    return dataset.refreshed()


def scanned(dataset):
    return save_scan(dataset, IMAGING, simulate(specimen_of(dataset), IMAGING))


def test_examples_state_what_their_files_hold_and_share_their_history_with_scripts(library):
    for example in library.examples():
        assert example.record.facts == STRUCTURES.read(example.files, {}, silent).facts
        assert specimen_of(example, still=True).history.key == example_specimen(example.id).history.key
    assert not library.folder.exists()


def test_a_trajectory_stays_with_its_structure_and_can_be_added_and_removed(library):
    topology = library.add([TOPOLOGY])
    with pytest.raises(InputError, match="no coordinates"):
        specimen_of(topology)
    moving = scanned(prepared(set_trajectory(library, topology, [TRAJECTORY]), frames=7))
    still = library.add([OPEN])  # the same atoms, so the trajectory would fit it
    assert len(specimen_of(still, still=True)) == 1 and len(moving.load(SCAN)) == 7

    with pytest.raises(InputError, match="atoms"):
        set_trajectory(library, moving, [EXAMPLES["yiip"].files[1]])
    assert moving.refreshed().result(SCAN)
    bare = set_trajectory(library, moving, [])
    assert bare.is_out_of_date(SCAN) and bare.decision(PREPARATION).frames == 7


def test_the_saved_scan_comes_back_with_its_atoms_and_follows_the_preparation(library):
    dataset = scanned(prepared(library.find("adk"), frames=6))
    atoms = scan_atoms(library.find("adk"))
    expected = simulate(example_specimen("adk", frames=6, thermal=True), IMAGING)
    np.testing.assert_array_equal(atoms.stack.heights, expected.heights)
    assert atoms.imaging == IMAGING and atoms.stack.history.key == expected.history.key
    assert atoms.stack.history.simulated
    assert scanned(dataset).record == dataset.record

    flipped = prepared(dataset, side="bottom")
    with pytest.raises(InputError, match="out of date"):
        scan_atoms(flipped)
    with pytest.raises(InputError, match="changed meanwhile"):  # as from a tab that still shows the top
        save_scan(flipped, IMAGING, atoms.stack)
    assert library.redo(flipped).load(SCAN).settings["code"] == "AB-10-5"


def test_the_quality_map_is_kept_for_its_own_specimen_and_survey(library):
    dataset, survey = prepared(library.find("adk"), frames=3), Survey((1, 4), (0.5,))
    top = specimen_of(dataset)
    dataset = save_quality_map(dataset, quality := quality_map(top, survey))
    np.testing.assert_array_equal(saved_quality_map(library.find("adk"), top, survey).ssim, quality.ssim)
    assert saved_quality_map(dataset, top, replace(survey, half_angle_deg=30)) is None
    assert saved_quality_map(dataset, specimen_of(dataset, choices=PreparationChoices(frames=4)), survey) is None
    assert library.redo(prepared(dataset, side="bottom")).load(QUALITY).history.inputs[0].outcome["side"] == "bottom"


def test_a_file_that_changed_is_not_scanned_under_its_old_origin(library, tmp_path):
    dataset = scanned(prepared(library.add([path := shutil.copyfile(OPEN, tmp_path / "mine.pdb")]), frames=1))
    shutil.copyfile(OPEN.with_name("adk_closed.pdb"), path)
    with pytest.raises(InputError, match="has changed"):
        specimen_of(dataset)
    assert library.redo(dataset).load(SCAN).history.origins != dataset.record.history.origins


def test_a_cached_map_is_not_given_the_name_of_an_earlier_file(tmp_path):
    for name in ("secret.pdb", "mine.pdb"):
        specimen = load_specimen(shutil.copyfile(OPEN, tmp_path / name))
        assert quality_map(specimen, Survey((2,), (0.5,))).history.origins[0].name == name


@pytest.mark.usefixtures("archives")
def test_an_entry_from_an_outage_is_replaced_by_opms_and_outlasts_the_cache(library, tmp_path, monkeypatch):
    with monkeypatch.context() as outage:
        outage.setenv("NANOLOUPE_OPM_URL", os.environ["NANOLOUPE_OPM_URL"].replace("/opm", "/failing"))
        first = prepared(add_entry(library, "1abc"), frames=1)
        assert first.record.options["provisional"] and add_entry(library, "1ABC").record == first.record
    again = add_entry(library, "pdb_00001abc")
    shutil.rmtree(tmp_path / "cache")
    assert (again.id, again.name, specimen_of(again).support) == (first.id, "1ABC", "markers")
    assert "entry 1ABC of OPM" in methods(specimen_of(again).history)


def test_methods_state_every_choice_with_the_counts_that_were_used():
    choices = Preparation(selection="resid 1:50", frames=9, aligned=False, rotation_deg=(0, 30, 0))
    specimen = load_specimen([TOPOLOGY, TRAJECTORY], choices)
    stack = simulate(specimen, IMAGING)
    paragraph, side = methods(stack.history), stack.heights.shape[1]
    for words in (
        "adk.psf, and its coordinates from adk_dims.dcd",
        f"The {len(specimen.radii):,} atoms (protein) in the selection “resid 1:50”",
        "rotated by 30° about y",
        "98 frames, 9 evenly spaced ones were used, without alignment",
        f"9 frames were simulated on {side} × {side} pixels of 0.5 nm",
        "deviation 0.2 nm",
        "deviation 0.1 nm",
    ):
        assert words in paragraph
