"""Training each method, and model files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from sklearn.ensemble import RandomForestClassifier

from benchmarks.scores import aucnpr
from engine.errors import InputError
from engine.smlm.annotation import label_mask
from engine.smlm.methods import methods
from engine.smlm.rendering import Raster
from engine.smlm.segmentation import TrainSettings, open_model, read_model, segment, train, write_model
from engine.smlm.segmentation.architecture import SIZES, ArrayLayers, Size, run_unet
from engine.smlm.segmentation.crops import TARGET, WEIGHT
from engine.smlm.segmentation.fitting import cross_entropy, fit
from engine.smlm.segmentation.forest import FEATURES, Forest, grow_trees, learn_from_strokes
from engine.smlm.segmentation.torch_layers import TorchUnet
from engine.smlm.simulation import simulate_field
from engine.storing.fingerprint import fingerprint

SAMPLES = Path(__file__).parents[1] / "samples" / "models-1"


@pytest.fixture(scope="module")
def fields():
    return [simulate_field(seed, size_nm=(22_000, 18_000)).field for seed in range(3)]


@pytest.fixture(scope="module")
def forest(fields):
    return train(fields[:2], TrainSettings("forest"))


def ranking(model, field, label="membrane"):
    return aucnpr(label_mask(field, label), model.predict(field).at(field))


@pytest.mark.parametrize("size", [SIZES["compact"], Size((4, 8, 16, 32, 64))])
def test_prediction_in_numpy_matches_pytorch(size):
    torch.manual_seed(0)
    network, image = TorchUnet(size), torch.rand(2, 3, 32, 48)
    network(image)  # moves the normalisation off its starting values
    weights = network.export()
    expected = network(image).detach()
    found = run_unet(ArrayLayers(weights), size, image[0].permute(1, 2, 0).numpy())
    np.testing.assert_allclose(found, expected[0].permute(1, 2, 0), atol=1e-4)
    np.testing.assert_allclose(TorchUnet(size, weights)(image).detach(), expected, atol=1e-4)


def test_paper_size_is_the_standard_u_net():
    assert sum(weight.numel() for weight in TorchUnet(SIZES["paper"]).parameters()) == pytest.approx(31.04e6, 1e-3)


def test_fine_tuning_learns_another_label_and_reports_curves(fields):
    swapped = [
        replace(field.with_columns(gt_label=2 - field.table["gt_label"]), label_map={1: "membrane", 2: "rest"})
        for field in fields
    ]
    reports = []
    model = train(swapped[:2], TrainSettings(label="rest", steps=40), progress=lambda *_, **live: reports.append(live))
    assert ranking(model, swapped[2], "rest") > 0.7 > 0.1 > ranking(open_model("shipped"), swapped[2], "rest")
    steps, losses, _ = np.array([live["curves"] for live in reports if live][-1]).T
    assert steps.tolist() == [10, 20, 30, 40] and losses[-1] < losses[0]
    told = methods(segment(swapped[2], model).history)
    assert "rest was found with a U-Net (trained on 2 fields for 40 steps from the shipped U-Net" in told


def test_the_best_validation_checkpoint_is_kept():
    crop = np.ones((4, 4, WEIGHT + 1), np.float32)
    opposite = crop.copy()
    opposite[..., TARGET] = 0
    network, reports = torch.nn.Conv2d(3, 1, 1), []

    def note(fraction, message, curves):
        reports.append((curves, network.bias.item()))

    fit(network, lambda step: [crop], [opposite], cross_entropy, steps=30, rate=0.1, weight_decay=0, progress=note)
    assert np.argmin(np.array(reports[-1][0])[:, 2]) == 0
    assert network.bias.item() == reports[9][1] < reports[-1][1]


def test_a_seed_repeats_a_fresh_network(fields):
    first, again, other = (train(fields[:1], TrainSettings(fresh=True, steps=2, seed=seed)) for seed in (1, 1, 2))
    assert fingerprint(first) == fingerprint(again) != fingerprint(other)


def test_forest_votes_as_scikit_learn_does(monkeypatch):
    grown, plain_fit = [], RandomForestClassifier.fit
    monkeypatch.setattr(RandomForestClassifier, "fit", lambda self, *data: grown.append(self) or plain_fit(self, *data))
    features = np.random.default_rng(0).normal(size=(2, 300, FEATURES)).astype(np.float32)
    weights = grow_trees(features[0], features[0, :, 0] > features[0, :, 1])
    found = Forest(weights=weights).classify(features[1:])[0]
    np.testing.assert_allclose(found, grown[0].predict_proba(features[1])[:, 1], atol=1e-5)


def test_forest_learns_from_tracing_and_from_strokes(fields, forest):
    assert ranking(forest, fields[2]) > 0.95
    field, raster = fields[0], Raster.covering(fields[0].bounds, Forest.pixel_nm)
    stripes = np.indices(raster.shape)[0] % 30 < 2
    marked = raster.count(field.xy[label_mask(field)]) > 0
    painted = learn_from_strokes(field, raster, marked & stripes, stripes & (raster.count(field.xy) > 0))
    assert ranking(painted, fields[2]) > 0.9
    with pytest.raises(InputError, match="one on something else"):
        learn_from_strokes(field, raster, marked, marked)


def test_training_says_what_is_missing(fields):
    untraced = replace(fields[0], table=fields[0].table.drop(columns="gt_label"))
    with pytest.raises(InputError, match=r"no localisation has the label membrane.*Annotate"):
        train([untraced, fields[1].with_columns(gt_label=np.zeros(len(fields[1]), int))])
    with pytest.raises(InputError, match=r"label nucleus.*choose one of membrane"):
        train(fields, TrainSettings(label="nucleus"))


@pytest.mark.parametrize("settings", [TrainSettings("forest"), TrainSettings(steps=2)])
def test_a_far_stray_does_not_disturb_training(fields, settings):
    x = np.where(np.arange(len(fields[0])) == 0, -1e9, fields[0].xy[:, 0])
    assert ranking(train([fields[0].with_columns(x=x)], settings), fields[2]) > 0.9


def test_a_model_file_keeps_everything(forest, tmp_path):
    write_model(forest, tmp_path / "forest.safetensors")
    assert fingerprint(read_model(tmp_path / "forest.safetensors")) == fingerprint(forest)


def test_a_model_of_format_1_still_opens(fields):
    model = read_model(SAMPLES / "forest.safetensors")
    assert (model.pixel_nm, model.threshold, model.label) == (200.0, 0.4, "membrane")
    assert ranking(model, fields[2]) > 0.8


def test_unsound_model_files_are_refused(forest, tmp_path):
    path, shipped = tmp_path / "model.safetensors", open_model("shipped")
    looping = {**forest.weights, "children": np.zeros_like(forest.weights["children"])}
    for unsound in (replace(forest, weights=looping), replace(forest, threshold=2), replace(shipped, size="paper")):
        write_model(unsound, path)
        with pytest.raises(InputError, match=r"model\.safetensors: cannot be read"):
            read_model(path)
    save_file({"weight": np.zeros(1)}, path)
    with pytest.raises(InputError, match="not saved by Nanoloupe"):
        read_model(path)
