"""Movies and stacks in the workspace: what is kept, and what goes out of date."""

import json
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from engine.afm import ClusterSettings, SharpenSettings, cluster_frames, read_stack, write_stack
from engine.afm.fitting import FitSettings
from engine.afm.methods import methods
from engine.afm.movies.simulation import simulate_movie
from engine.afm.registration import Poses
from engine.errors import InputError
from engine.workspace.afm import fits, maps, states
from engine.workspace.afm.archive import read_archive, write_archive
from engine.workspace.afm.held import stack_needs, stack_of
from engine.workspace.afm.movies import MOVIES
from engine.workspace.afm.picks import PICKING, PICKS, drops_in, kept_particles, pick, toggle_drop
from engine.workspace.afm.stacks import STACKS
from engine.workspace.afm.structures import STRUCTURES
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from tests.afm.particles import planted


@pytest.fixture
def movies(tmp_path):
    return Library(Workspace(tmp_path / "workspace"), MOVIES)


@pytest.fixture
def stacks(movies):
    return Library(movies.workspace, STACKS)


@pytest.fixture
def movie(movies, tmp_path):
    np.save(tmp_path / "movie.npy", simulate_movie(10, 150).raw.heights)
    return movies.add([tmp_path / "movie.npy"], {"pixel_nm": 0.6, "height_unit": "nm"})


@pytest.fixture
def two_states(stacks, tmp_path):
    write_stack(planted([120, 80]).stack, tmp_path / "two.tif")
    return stacks.add([tmp_path / "two.tif"])


def change(dataset, decision, **changes):
    return dataset.decide(decision, lambda old: replace(old, **changes))


def make_map(dataset):
    dataset = dataset.refreshed()
    result = maps.sharpened(dataset, stack_of(dataset), SharpenSettings(aligned=True))
    return maps.keep_map(dataset, result, stack_needs(dataset))


def sort(dataset):
    settings = change(dataset, states.STATE_SETTINGS, aligned=True)
    states.sort_states(dataset, stack_of(dataset), settings.sorting, stack_needs(dataset))
    return dataset.refreshed(), settings


def places(particles):
    return np.column_stack([particles.picks["x_nm"], particles.picks["y_nm"]])


def test_drops_and_left_out_frames_outlast_picking_again_and_reading_again(movies, movie):
    change(movie, PICKING, leave_out=(2,))
    found = pick(movie)
    wrong = places(found)[found.picks["particle"] == 1]
    toggle_drop(movie, found, 1)
    toggle_drop(movie, found, (4, 0))
    crops = len(kept_particles(movie.refreshed()))
    assert crops == len(found) - len(wrong) - 1

    change(movie, PICKING, method="example")
    movie = movies.read_again(movie, {"pixel_nm": 1.2, "height_unit": "nm", "first_row": "top"})
    kept = kept_particles(movie := movies.redo(movie))
    assert (len(kept), kept.settings.method, kept.left_out[2]) == (crops, "example", "by your choice")
    assert cdist(places(kept), wrong * (2, -2)).min() > 10
    again = movie.load(PICKS)
    for drop in drops_in(movie, again):
        toggle_drop(movie, again, drop)
    assert drops_in(movie, again) == []


def test_a_failed_pick_leaves_no_earlier_particles_or_map_current(movie):
    pick(movie)
    make_map(movie)
    change(movie, PICKING, min_height_nm=50.0)
    with pytest.raises(InputError, match="no particles"):
        pick(movie)
    assert movie.refreshed().is_out_of_date(maps.MAP)
    with pytest.raises(InputError, match="out of date"):
        stack_of(movie.refreshed())


def test_a_drop_puts_the_map_out_of_date_and_the_methods_count_it(movies, movie):
    found = pick(movie)
    make_map(movie)
    toggle_drop(movie, found, (0, 0))
    assert movies.to_redo(movie.refreshed()) == ["map"]
    saved = movies.redo(movie).load(maps.MAP)
    assert saved.history.caption == "read → levelled → picked → picks dropped → LAFM map"
    for words in (
        "10 frames of 150 × 150 pixels of 0.6 nm (as entered) were read from movie.npy",
        "2 were left out (counted from 0, 6-7: the tip lost the surface)",
        f"{len(found)} crops of {found.count} particles",
        "1 crop was then dropped",
        f"peaks in {len(found) - 1} frames",
        "3.5 times the noise",
    ):
        assert words in methods(saved.history)


def test_states_and_merges_are_there_after_a_restart(stacks, two_states, monkeypatch):
    dataset, settings = sort(two_states)
    direct = cluster_frames(stack_of(dataset), ClusterSettings(aligned=True))
    monkeypatch.setattr(states, "cluster_frames", None)
    saved = states.current_states(dataset := stacks.find(dataset.id), settings)
    for field in fields(direct):
        pair = (getattr(each, field.name) for each in (saved, direct))
        np.testing.assert_equal(*(vars(each) if isinstance(each, Poses) else each for each in pair))

    four = replace(settings, states=4)
    states.change_merges(dataset, states.counted_states(dataset, four), ((1, 2),))
    assert (states.current_states(dataset, settings).count, states.current_states(dataset, four).count) == (2, 3)
    paragraph = methods(states.current_states(dataset, four).history)
    assert "2 states of 120 and 80 frames" in paragraph and "States 1 and 2 were merged by hand" in paragraph


def test_each_method_keeps_its_states_whatever_another_was_set_to():
    auto, trained = states.StateSettings(), states.StateSettings("hdsc", registration="local", same_ssim=0.3)
    assert replace(trained, method="auto", states=3).sorting == auto.sorting
    ids = [states.states_slot(each.sorting).id for each in (auto, trained, replace(trained, states=3, same_ssim=0.5))]
    assert ids[0] != ids[1] == ids[2]


def test_fits_of_two_states_are_kept_apart_and_go_out_of_date_with_a_merge(stacks, two_states):
    dataset, settings = sort(two_states)
    structure = Library(stacks.workspace, STRUCTURES).find("adk")
    for state in (0, 1):
        request = fits.FitRequest(state, structure.id, 3, FitSettings((1.0, 1.0)))
        image = fits.image_of(dataset, stack_of(dataset), state)
        fit = fits.fit_image(dataset, image, fits.image_needs(dataset, state), structure, request)
    first, second = ((dataset := dataset.refreshed()).load(fits.fit_slot(state, structure)) for state in (0, 1))
    np.testing.assert_array_equal(second.positions, fit.positions)
    assert "120 frames in state 0" in methods(first.history) and "80 frames in state 1" in methods(second.history)
    assert "Frame 3 of the structure" in methods(first.history) and len(first.history.origins) == 2
    change(dataset, states.STATE_SETTINGS, sigma_nm=0.5)
    assert stacks.to_redo(dataset) == []
    states.change_merges(dataset, states.counted_states(dataset, settings), ((0, 1),))
    assert len(stacks.to_redo(dataset)) == 2


def test_a_file_that_has_changed_is_not_used_under_its_old_history(stacks, two_states):
    make_map(two_states)
    write_stack(planted([30]).stack, two_states.files[0])
    with pytest.raises(InputError, match="has changed"):
        stack_of(two_states)
    assert stacks.redo(two_states).load(maps.MAP).history.outcome["frames"] == 30


def test_an_archive_opens_after_its_class_has_gained_fields(tmp_path):
    @dataclass
    class Before:
        poses: Poses | None
        lost: int

    @dataclass
    class After:
        poses: Poses | None
        gained: tuple[float, ...] = (1.0,)

    write_archive(Before(Poses.rotations(4), 3), tmp_path / "result.npz")
    after = read_archive(After, tmp_path / "result.npz")
    assert (after.poses.angle_deg.tolist(), after.gained) == ([0, 90, 180, 270], (1.0,))


def test_the_commands_outputs_carry_one_history(nanoloupe, movie, tmp_path):
    crops, folder = tmp_path / "crops.tif", tmp_path / "states"
    assert nanoloupe("particles", movie.files[0], "-o", crops, "--pixel", 0.6, "--height-unit", "nm").status == 0
    assert nanoloupe("cluster", crops, "-o", folder, "--states", 1).status == 0
    history = read_stack(folder / "state_0_lafm.tif").history
    assert history.caption == "read → levelled → picked → sorted → one state → LAFM map"
    assert history.last("picked").key == pick(movie).history.key
    assert f"1 state of {len(read_stack(crops))} frames" in (folder / "methods.txt").read_text("utf-8")
    assert json.loads((folder / "settings.json").read_bytes())["history"]["step"] == "maps of the states"
