"""The exchange with Ilastik, whose results are imitated here in the layouts that it writes."""

import io
import json
import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pytest
import tifffile
from scipy.spatial import KDTree

from benchmarks.scores import cell_f1
from engine.errors import InputError
from engine.smlm.rendering import Raster
from engine.smlm.segmentation import open_ilastik, segment
from engine.smlm.segmentation.ilastik import exported_name, ilastik_files, write_ilastik_zip
from engine.smlm.simulation import simulate_field
from engine.storing.files import as_bytes

SIMULATED = simulate_field(2, size_nm=(26_000, 22_000))
FIELD, NAME = SIMULATED.field, exported_name(SIMULATED.field)
RASTER = Raster.covering(FIELD.bounds, 125.0)
TRACED = RASTER.count(FIELD.xy[SIMULATED.membrane]) > 0
PROBABILITIES = np.dstack([TRACED, ~TRACED]).astype(np.float32) * 0.6 + 0.2


def write_h5(path, array, axes):
    with h5py.File(path, "w") as file:
        file["exported_data"] = array
        file["exported_data"].attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in axes]})


def test_export_holds_the_channels_by_name_and_sparse_labels():
    with zipfile.ZipFile(io.BytesIO(as_bytes(write_ilastik_zip, [FIELD]))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    image, labels = (tifffile.imread(io.BytesIO(files[f"{kind}/{NAME}.tif"])) for kind in ("images", "labels"))
    np.testing.assert_array_equal(image[0] > 0, RASTER.count(FIELD.xy[FIELD.channels == 1]) > 0)  # Ligand
    np.testing.assert_array_equal(labels == 1, TRACED)
    assert np.mean(labels[image.any(axis=0) & ~TRACED] == 2) == pytest.approx(0.2, abs=0.03)
    swapped = replace(FIELD.with_columns(channel=1 - FIELD.channels), channel_names=FIELD.channel_names[::-1])
    assert ilastik_files(swapped) == files


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".h5", lambda path: write_h5(path, PROBABILITIES, "yxc")),
        (".h5", lambda path: write_h5(path, PROBABILITIES.T[None, :, None], "tczxy")),
        (".tiff", lambda path: tifffile.imwrite(path, (255 * PROBABILITIES.transpose(2, 0, 1)).astype(np.uint8))),
        (".npy", lambda path: np.save(path, PROBABILITIES)),
    ],
)
def test_probabilities_come_back_to_their_rows(tmp_path, suffix, write):
    write(tmp_path / f"{NAME}_Probabilities{suffix}")
    renamed = replace(FIELD, source="other name")
    found = open_ilastik([tmp_path]).predict(renamed).at(renamed)
    np.testing.assert_allclose(found, RASTER.values_at(PROBABILITIES[..., 0], FIELD.xy), atol=0.005)


def test_multicut_cells_are_used_and_its_empty_segments_are_background(tmp_path):
    segments = SIMULATED.cell[KDTree(FIELD.xy).query(RASTER.centres())[1]].reshape(*RASTER.shape, 1) + 1
    write_h5(tmp_path / f"{NAME}_Probabilities.h5", PROBABILITIES, "yxc")
    write_h5(tmp_path / f"{NAME}_Multicut Segmentation.h5", segments.astype(np.uint32), "yxc")
    cell = segment(FIELD, open_ilastik([tmp_path])).table["cell"].to_numpy()
    assert cell_f1(SIMULATED.cell, cell, overlap=0.9) == 1 and np.mean(cell[SIMULATED.cell == 0] == 0) > 0.8


def test_results_that_do_not_fit_are_refused(tmp_path):
    with pytest.raises(InputError, match="no NAME_Probabilities"):
        open_ilastik([tmp_path])
    path = tmp_path / f"{NAME}_Probabilities.h5"
    for array, cause in ((PROBABILITIES[5:], "its shape is"), (PROBABILITIES * 100, "not probabilities")):
        write_h5(path, array, "yxc")
        with pytest.raises(InputError, match=cause):
            open_ilastik([path]).predict(FIELD)
    with pytest.raises(InputError, match="results lack"):
        open_ilastik([path]).predict(FIELD.take(np.arange(100)))
