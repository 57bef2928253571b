import json
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from engine.afm import Stack, write_stack


def facts(nanoloupe, *words):
    finished = nanoloupe("info", *words, "--json")
    assert finished.status == 0, finished.err
    return json.loads(finished.out)


def test_stack(nanoloupe, tmp_path):
    heights = np.zeros((3, 8, 12), np.float32)
    heights[1, 2, 3], heights[2, 0, 0] = 4.5, -0.5
    write_stack(Stack(heights, 0.25), tmp_path / "stack.TIF")
    told = facts(nanoloupe, tmp_path / "stack.TIF")
    assert (told["kind"], told["shape"], told["height_nm"]) == ("stack", [3, 8, 12], [-0.5, 4.5])
    assert told["pixel_nm"] == pytest.approx(0.25)
    assert "shape: 3, 8, 12" in nanoloupe("info", tmp_path / "stack.TIF").out


def test_table(nanoloupe, tmp_path):
    (tmp_path / "table.csv").write_text("x [nm],y [nm]\n10,200\n30,100\n")
    told = facts(nanoloupe, tmp_path / "table.csv")
    assert (told["kind"], told["rows"], told["x_nm"], told["y_nm"]) == ("field", 2, [10, 30], [100, 200])


def test_structure(nanoloupe, data):
    told = facts(nanoloupe, data / "afm/structures/5aww_secyeg.pdb")
    assert (told["kind"], told["chains"]) == ("structure", ["E", "G", "Y"])


def test_matlab_files_are_told_apart_by_content(nanoloupe, tmp_path):
    savemat(tmp_path / "smap.mat", {"saveloc": {"loc": {"xnm": [1.0, 2.0], "ynm": [3.0, 4.0]}}})
    savemat(tmp_path / "image.mat", {"image": np.eye(16)})
    assert facts(nanoloupe, tmp_path / "smap.mat")["kind"] == "field"
    assert facts(nanoloupe, tmp_path / "image.mat", "--pixel", 1)["kind"] == "stack"


def test_text_files_are_told_apart_by_content(nanoloupe, tmp_path):
    image = np.random.default_rng(0).uniform(0, 3, (20, 20))
    image[3, 4] = np.nan
    np.savetxt(tmp_path / "image.csv", image, delimiter=",")
    names = ",".join(["x [nm]", "y [nm]", *"abcdefghijklmnopqr"])
    np.savetxt(tmp_path / "table.csv", 1000 * image, delimiter=",", header=names, comments="")
    assert facts(nanoloupe, tmp_path / "image.csv")["kind"] == "stack"
    assert facts(nanoloupe, tmp_path / "table.csv")["kind"] == "field"
    assert "note: 1 isolated missing pixel was mended" in nanoloupe("info", tmp_path / "image.csv").out


def test_force_data_are_named(nanoloupe, tmp_path):
    (tmp_path / "curve.spm").write_bytes(b"\\*Force file list\r\n\\*File list end\r\n")
    with zipfile.ZipFile(tmp_path / "map.jpk-qi-data", "w") as archive:
        archive.writestr("header.properties", "type=quantitative-imaging-map")
    assert "Bruker force curve" in nanoloupe("info", tmp_path / "curve.spm").err
    assert "open the .jpk-qi-image" in nanoloupe("info", tmp_path / "map.jpk-qi-data").err
