"""A left-out frame keeps its row, and changes no result, whatever it holds."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from engine.afm import (
    ClusterSettings,
    Molecule,
    SharpenSettings,
    Stack,
    cluster_frames,
    fit_structure,
    lafm,
    measure_resolution,
    register,
    sharpen,
    state_maps,
)
from engine.afm.states import with_count
from engine.afm.states.kinetics import kinetics
from engine.afm.states.tables import frames_table, states_table
from engine.errors import InputError
from engine.storing.files import as_bytes
from engine.storing.tables import write_csv
from tests.afm.bumps import LOPSIDED, bumps
from tests.afm.particles import planted

PLACES = [0, 7, 7, 30]
ROWS = np.add(PLACES, range(len(PLACES)))


def with_junk(stack):
    junk = np.random.default_rng(0).normal(500, 40, (len(PLACES), *stack.heights.shape[1:]))
    junk[1], junk[2] = np.nan, 0
    reasons = np.insert(np.full(len(stack), "", "U20"), PLACES, ["streak", "blank", "blank", "streak"])
    return Stack(np.insert(stack.heights, PLACES, junk, axis=0), stack.pixel_nm, left_out=reasons)


def test_the_papers_map_and_registration():
    clean = bumps(LOPSIDED, 40)
    np.testing.assert_array_equal(lafm(with_junk(clean)).heights, lafm(clean).heights)
    poses = register(with_junk(clean))
    assert not poses.take(ROWS).any()
    np.testing.assert_allclose(np.delete(poses.angle_deg, ROWS), register(clean).angle_deg, atol=0.01)


@pytest.mark.parametrize("settings", [{}, {"aligned": True}, {"aligned": True, "finder": "paper"}, {"symmetry": 2}])
def test_sharpening_and_its_resolution(settings):
    clean, settings = bumps(LOPSIDED, 40, moving="aligned" not in settings), SharpenSettings(**settings)
    expected, result = sharpen(clean, settings), sharpen(with_junk(clean), settings)
    np.testing.assert_allclose(result.lafm.heights, expected.lafm.heights, atol=1e-3)
    assert set(result.peaks.frame) == set(range(44)) - set(ROWS)
    assert result.lafm.settings["frames"] == 40
    assert result.notes == ("Left out: 4 of 44 frames (streak: 2; blank: 2).",)
    assert measure_resolution(result).nm == pytest.approx(measure_resolution(expected).nm, rel=1e-3)


@pytest.mark.parametrize("aligned", [False, True])
def test_states_and_their_tables(aligned):
    clean, settings = planted([40, 30]).stack, ClusterSettings(aligned=aligned)
    stack = replace(with_junk(clean), particles=np.arange(74) // 37, movie_frames=np.arange(74) % 37 + 5)
    expected, found = cluster_frames(clean, settings), cluster_frames(stack, settings)
    assert found.state.tolist() == np.insert(expected.state, PLACES, -1).tolist()
    assert found.shares.tolist() == [4 / 7, 3 / 7]
    assert len(found.notes) == 1
    for changed in (with_count(found, 3), found.merged([0, 1])):
        assert np.flatnonzero(changed.state < 0).tolist() == ROWS.tolist()
    for ours, theirs in zip(
        *(state_maps(*each, min_confidence=0) for each in ((stack, found), (clean, expected))), strict=True
    ):
        np.testing.assert_allclose(ours.lafm.heights, theirs.lafm.heights, atol=1e-3)
    assert states_table(stack, found, min_confidence=0).frames.tolist() == [40, 30]

    table = pd.read_csv(io.BytesIO(as_bytes(write_csv, frames_table(stack, found))), dtype=str, keep_default_na=False)
    assert table.iloc[8].tolist() == ["8", "", "", "", "", "", "0", "13", "blank", ""]
    assert table.loc[40, ["frame", "particle", "movie_frame", "left_out"]].tolist() == ["40", "1", "8", ""]
    assert set(table.state) == {"", "0", "1"}


def test_too_few_usable_frames_are_refused():
    stack = with_junk(planted([40]).stack)
    with pytest.raises(InputError, match="17 of 20 are not left out"):
        cluster_frames(stack.take(slice(20)))
    molecule = Molecule.from_atoms(np.zeros((1, 3)), np.ones(1))
    for use in (lafm, sharpen, register, lambda image: fit_structure(image, molecule)):
        with pytest.raises(InputError, match="left out: streak"):
            use(stack.take(slice(1)))


def test_dwell_times_follow_each_particle_however_its_frames_are_taken():
    stack = replace(planted([40, 40]).stack, particles=np.arange(80) // 40, movie_frames=np.arange(80))
    state = np.repeat([0, 1, 0, 1], [10, 30, 24, 16])
    found = cluster_frames(stack, ClusterSettings(aligned=True))
    every_other, interleaved = np.arange(0, 80, 2), np.arange(80).reshape(2, 40).T.ravel()
    for frames in (np.arange(80), every_other, interleaved):
        motion = kinetics(stack.take(frames), replace(found, state=state[frames], confidence=np.ones(len(frames))))
        assert motion.visit_duration.tolist() == [10, 30, 24, 16]
        assert motion.transitions.tolist() == [[0, 2], [0, 0]]
