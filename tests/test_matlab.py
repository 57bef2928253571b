"""The MATLAB reader, against what SciPy and h5py write."""

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from engine.errors import InputError
from engine.storing import matlab

COLUMNS = {"xnm": np.arange(7.0)[:, None], "frame": np.arange(7, dtype=np.int16)[:, None], "n": np.uint8([[3]])}
MOVIE = np.random.default_rng(0).random((40, 60, 70))


@pytest.fixture(params=["plain", "compressed", "7.3"])
def saved(request, tmp_path):
    path = tmp_path / "a.mat"
    if request.param == "7.3":
        with h5py.File(path, "w", userblock_size=512) as file:
            file["movie"], file["title"] = MOVIE.T, np.uint16([[104], [105]])
            file["title"].attrs["MATLAB_class"] = np.bytes_("char")
            for name, values in COLUMNS.items():
                file[f"saveloc/loc/{name}"] = values.T
    else:
        inner = {"before": {"cell": np.array([1, "a"], object)}, "loc": {"name": "text", **COLUMNS}, "after": 1.0}
        savemat(path, {"title": "hi", "saveloc": inner, "movie": MOVIE}, do_compression=request.param == "compressed")
    return path


def test_arrays_and_structs_are_read_with_their_shapes_and_types(saved):
    assert matlab.variables(saved) == {"title": None, "saveloc": None, "movie": MOVIE.shape}
    np.testing.assert_array_equal(matlab.read_array(saved, "movie"), MOVIE)
    columns = matlab.read_struct(saved, ("saveloc", "loc"), lambda shapes: None)
    assert columns.keys() == COLUMNS.keys()
    for name, values in COLUMNS.items():
        np.testing.assert_array_equal(columns[name], values, strict=True)


@pytest.mark.parametrize("names", [("saveloc", "other"), ("movie", "loc"), ("other",)])
def test_a_struct_that_is_not_there_is_empty(saved, names):
    assert matlab.read_struct(saved, names, lambda shapes: None) == {}


def test_a_struct_can_be_refused_by_its_shapes(saved):
    def refuse(shapes):
        raise InputError(f"{max(shapes)} is too much")

    with pytest.raises(InputError, match=r"\(7, 1\) is too much"):
        matlab.read_struct(saved, ("saveloc", "loc"), refuse)
