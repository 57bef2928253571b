"""The segment, train and evaluate commands."""

import numpy as np
import pandas as pd
import pytest
import tifffile

from engine.smlm import read_field
from engine.smlm.segmentation import segment
from engine.smlm.segmentation.metrics import COLUMNS
from engine.workspace.folder import default_workspace

ADDED = ["membrane_probability", "membrane", "cell"]


@pytest.fixture
def tables(inputs):
    return sorted((inputs / "fields").glob("*.parquet"))


@pytest.mark.parametrize("model", ["shipped", "otsu"])
def test_segment_gives_what_python_does_and_analyse_takes_it(nanoloupe, tables, tmp_path, model):
    assert nanoloupe("segment", tables[0], "-o", tmp_path, "--model", model).status == 0
    output, expected = tmp_path / tables[0].name, segment(read_field(tables[0]), model).table
    pd.testing.assert_frame_equal(pd.read_parquet(output)[["x", "y", *ADDED]], expected[["x", "y", *ADDED]])
    assert read_field(output).history.settings["model"] == model
    if model == "otsu":
        assert nanoloupe("analyse", output, "-o", tmp_path / "analysis").status == 0
        assert set(pd.read_csv(tmp_path / "analysis/cells.csv")["cell"]) == set(expected["cell"]) - {0}


def test_regions_are_exported_and_imported_and_an_empty_field_says_so(nanoloupe, tables, tmp_path):
    assert nanoloupe("segment", tables[0], "-o", tmp_path, "--export-regions").status == 0
    rois = tmp_path / f"{tables[0].stem}.rois.zip"
    assert tifffile.imread(tmp_path / f"{tables[0].stem}.labels.tif").shape[0] == 2
    assert nanoloupe("segment", tables[0], "-o", tmp_path / "again", "--regions", rois).status == 0
    first, second = (pd.read_parquet(folder / tables[0].name)["cell"] for folder in (tmp_path, tmp_path / "again"))
    assert np.mean(first == second) > 0.97

    xy = np.random.default_rng(0).uniform(0, 20_000, (2000, 2))
    pd.DataFrame(xy, columns=["x [nm]", "y [nm]"]).to_csv(tmp_path / "glass.csv", index=False)
    assert "No cells show" in nanoloupe("segment", tmp_path / "glass.csv", "-o", tmp_path).out
    assert nanoloupe("analyse", tmp_path / "glass.parquet", "-o", tmp_path / "analysis").status == 0
    assert "showed no cells" in (tmp_path / "analysis/report.html").read_text(encoding="utf-8")


def test_a_trained_model_is_used_by_name_and_compared_on_unseen_fields(nanoloupe, tables, tmp_path, monkeypatch):
    monkeypatch.setenv("NANOLOUPE_WORKSPACE", str(tmp_path))
    model = default_workspace() / "models/mine.safetensors"
    assert nanoloupe("train", *tables[1:], "-o", model, "--method", "forest").status == 0
    assert nanoloupe("segment", tables[0], "-o", tmp_path, "--model", "mine").status == 0
    table = pd.read_parquet(tmp_path / tables[0].name)
    assert np.mean(table["membrane"] == table["gt_label"]) > 0.9

    methods = ["otsu", "mine", "unet"]
    finished = nanoloupe("evaluate", *tables, "-o", tmp_path, "--folds", 2, "--steps", 2, "--methods", *methods)
    assert finished.status == 0 and "AUCNPR" in finished.out
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores["method"].tolist() == methods and scores[list(COLUMNS)].notna().all(axis=None)
    assert pd.read_csv(tmp_path / "fields.csv")["set"].eq("test").tolist() == [True, False, False]


def test_train_does_not_replace_a_table_when_the_models_name_is_forgotten(nanoloupe, tables, tmp_path):
    (first := tmp_path / "first.parquet").write_bytes(tables[0].read_bytes())
    finished = nanoloupe("train", "-o", first, *tables[1:])
    assert finished.status == 2 and "first.parquet: this file is not a model" in finished.err
    assert first.read_bytes() == tables[0].read_bytes()


def test_there_and_back_through_ilastik(nanoloupe, tables, tmp_path):
    assert nanoloupe("segment", *tables, "-o", tmp_path, "--to-ilastik").status == 0
    for labels in (tmp_path / "labels").iterdir():
        np.save(tmp_path / f"images/{labels.stem}_Probabilities.npy", np.float32(tifffile.imread(labels) == 1))
    assert nanoloupe("segment", tables[0], "-o", tmp_path, "--from-ilastik", tmp_path).status == 0
    assert pd.read_parquet(tmp_path / tables[0].name).query("gt_label == 1")["membrane"].all()
    options = ["--folds", 2, "--methods", "otsu", "--from-ilastik", tmp_path]
    assert nanoloupe("evaluate", *tables, "-o", tmp_path, *options).status == 0
    assert pd.read_csv(tmp_path / "scores.csv").set_index("method").loc["ilastik", "recall"] == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train", "raw.csv"], "raw.csv: no localisation has the label membrane"),
        (["train", "fields/field1.parquet", "--method", "cellpose"], "needs its LC1 weights"),
        (["evaluate", "fields/field1.parquet"], "need 7 traced fields"),
        (["evaluate", "fields/field1.parquet", "--methods", "u-net"], "unet-fresh"),
        (["segment", "raw.csv", "--model", "best"], "best: there is no such model"),
        (["segment", "raw.csv", "--model", "stack.tif"], "stack.tif: cannot be read as a Nanoloupe model"),
    ],
)
def test_what_is_missing_is_named(nanoloupe, inputs, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(inputs)
    finished = nanoloupe(*words, "-o", tmp_path / "out")
    assert finished.status == 2 and cause in finished.err and len(finished.err.splitlines()) == 1
    assert not list(tmp_path.iterdir())
