"""Histories of stacks and movies: through files, and without reading more than is needed."""

import pickle

import numpy as np
import pytest
import tifffile

from engine.afm.formats import describe_stack, open_movie, read_stack, series, write_stack
from engine.afm.stack import Stack

HEIGHTS = np.random.default_rng(0).normal(size=(6, 12, 12)).astype(np.float32)


@pytest.fixture
def foreign(tmp_path):
    np.savez(path := tmp_path / "scan.npz", heights=HEIGHTS, pixel_nm=0.5)
    return path


@pytest.mark.parametrize("name", ["copy.tif", "copy.npz"])
def test_a_history_goes_through_a_file(foreign, tmp_path, name):
    stack = read_stack(foreign).take(slice(1, 4)).mean()
    assert stack.history.caption == "read → frames taken → mean image"
    write_stack(stack, tmp_path / name)
    assert read_stack(tmp_path / name).history == pickle.loads(pickle.dumps(stack)).history == stack.history
    corrected = read_stack(tmp_path / name, pixel_nm=2).history
    assert corrected.key != stack.history.key and corrected.origins == read_stack(foreign).history.origins


def test_a_stack_of_arrays_starts_at_its_content(tmp_path):
    stack = Stack(HEIGHTS, 0.5)
    assert stack.history.key == Stack(HEIGHTS.copy(), 0.5).history.key != Stack(HEIGHTS + 1, 0.5).history.key
    write_stack(stack, tmp_path / "own.tif")
    assert read_stack(tmp_path / "own.tif").history.key == stack.history.key


def test_opening_and_looking_at_a_movie_take_no_digest(foreign, monkeypatch):
    monkeypatch.setattr(series, "Origin", None)
    assert open_movie(foreign).take(np.arange(3)).read(0, 2).mean().heights.shape == (1, 12, 12)
    assert describe_stack(foreign)["shape"] == [6, 12, 12]


def test_joined_and_edited_files_say_so(foreign, tmp_path):
    write_stack(read_stack(foreign), first := tmp_path / "a.tif")
    write_stack(Stack(HEIGHTS + 1, 0.5, source="other"), second := tmp_path / "b.tif")
    assert [origin.name for origin in read_stack([first, second]).history.origins] == ["scan.npz", "other"]
    assert tifffile.TiffFile(first).imagej_metadata["ImageJ"] == "1.11a"
    first.write_bytes(first.read_bytes().replace(b"ImageJ=1.11a", b"ImageJ=1.54f"))
    assert read_stack(first).history.caption == "read → saved by another program"
