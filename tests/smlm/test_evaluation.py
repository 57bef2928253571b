"""Scores, splits and the comparison of methods."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from benchmarks.scores import aucnpr
from engine.errors import InputError
from engine.figures.evaluation_report import evaluation_files
from engine.figures.segmentation import OUTCOMES, overlay_picture
from engine.smlm import Field
from engine.smlm.field import identity
from engine.smlm.formats import read_field, write_field
from engine.smlm.methods import methods
from engine.smlm.preparation import PrepareSettings, prepare
from engine.smlm.rendering import Raster
from engine.smlm.segmentation import EvaluationSettings, Otsu, TrainSettings, evaluate, open_model, train, write_model
from engine.smlm.segmentation.metrics import Curve, score
from engine.smlm.segmentation.splits import fields_needed, split_fields
from engine.smlm.segmentation.training import probabilities
from engine.smlm.segmentation.truth import by_origin, truths
from engine.smlm.simulation import simulate_field


@pytest.fixture(scope="module")
def fields():
    return [simulate_field(seed, size_nm=(14_000, 12_000)).field for seed in range(7)]


@given(st.integers(0, 10**6), st.sampled_from([2, 10, 1000]))
def test_scores_agree_with_scikit_learn(seed, levels):
    rng = np.random.default_rng(seed)
    truth = rng.random(300) < 0.3
    probability = np.floor((0.3 * truth + 0.7 * rng.random(300)) * levels) / levels
    threshold = Curve.of(truth, probability).best_threshold
    called = probability >= threshold
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, called)
    expected = [*recall, *precision, f1[1], metrics.accuracy_score(truth, called), aucnpr(truth, probability)]
    assert list(score(truth, probability, threshold).values()) == pytest.approx(expected)
    precisions, recalls, _ = metrics.precision_recall_curve(truth, probability)
    assert f1[1] == pytest.approx(np.max((2 * precisions * recalls / (precisions + recalls + 1e-12))[1:]))


@given(st.integers(7, 40), st.integers(0, 100))
def test_splits_use_each_field_once(count, seed):
    shares = np.random.default_rng(seed).random(count)
    for kind in ("random", "most-traced"):
        split = split_fields(shares, [False] * count, kind, 0.3, 5, seed)
        assert abs(len(split.test) - 0.3 * count) <= 0.5 + 1e-9
        assert np.ptp([len(fold) for fold in split.folds]) <= 1
        for fold, validation in enumerate(split.folds):
            assert sorted(split.test + validation + split.training(fold)) == list(range(count))
    assert set(split.test) == set(np.argsort(-shares)[: len(split.test)])


def test_too_few_fields_are_told_how_many(fields):
    assert fields_needed(0.3, 2) == 3
    with pytest.raises(InputError, match="need 7 traced fields, but got 6; trace more, or use 4 folds"):
        evaluate(fields[:6])


def test_table_uses_thresholds_from_the_training_folds(fields):
    model = replace(open_model("shipped"), views=1)
    evaluation = evaluate(fields, EvaluationSettings((model, "otsu")))
    sets = evaluation.fields["set"]
    test = [field for field, name in zip(fields, sets, strict=True) if name == "test"]
    training = [field for field, name in zip(fields, sets, strict=True) if name not in ("test", "fold 2")]
    threshold = Curve.of(truths(training, "membrane"), probabilities(model, training)).best_threshold
    expected = score(truths(test, "membrane"), probabilities(model, test), threshold)
    row = evaluation.folds.set_index(["method", "fold", "set"]).loc["shipped", 2, "test"]
    assert row.to_dict() == pytest.approx({**expected, "threshold": threshold})

    scores = evaluation.scores().set_index("method")
    assert scores.loc["shipped", "aucnpr"] > 0.95 > scores.loc["otsu", "aucnpr"]
    assert scores.loc["shipped", "f1_sd"] > 0 and scores.loc["otsu", "f1_sd"] == pytest.approx(0)


def test_no_model_is_tested_on_what_it_learnt(fields):
    renamed = [replace(field.take(np.arange(len(field))[::-1]), source="copy") for field in fields]
    most, every = (Otsu(name=f"saw {count}", trained_on=by_origin(renamed[:count])) for count in (6, 7))
    evaluation = evaluate([*fields, renamed[6]], EvaluationSettings((most, every)))
    assert evaluation.fields.query("set == 'test'")["given"].tolist() == [6] and len(evaluation.fields) == 7
    assert list(evaluation.calls) == ["saw 6"]
    assert [note.split(" is left out")[0] for note in evaluation.notes[:2]] == ["copy", "saw 7"]


def test_a_model_knows_its_fields_prepared_renamed_converted_or_rescaled(fields, tmp_path):
    for number, field in enumerate(fields[:4]):
        (field.table[["x", "y"]] / 100).assign(gt_label=field.table["gt_label"]).to_csv(
            tmp_path / f"{number}.csv", index=False
        )

    def read(pixel_nm):
        return [read_field(tmp_path / f"{number}.csv", unit="px", pixel_nm=pixel_nm) for number in range(4)]

    write_model(train(read(100)[:3], TrainSettings("forest")), tmp_path / "mine.safetensors")
    changed = []
    for number, field in enumerate(read(110)):
        write_field(prepare(field, PrepareSettings(crop_nm=(500, 13_000, 500, 11_000))).field, tmp_path / "x.parquet")
        changed.append(replace(read_field(tmp_path / "x.parquet"), source=f"other{number}"))
    for seed in range(4):
        evaluation = evaluate(changed, EvaluationSettings((tmp_path / "mine.safetensors",), folds=2, seed=seed))
        assert evaluation.fields.query("set == 'test'")["field"].tolist() == ["other3"]
    assert "The test set excludes 3 fields" in methods(evaluation.history)


def test_the_shipped_model_knows_its_training_fields_once_they_are_prepared(data):
    paths = sorted(data.glob("smlm/membrane/train/*.parquet"), key=lambda path: path.stat().st_size)[:3]
    fields = [prepare(read_field(path), PrepareSettings(drift="off", crop_nm=(0, 3e4, 0, 4e4))).field for path in paths]
    assert not open_model("shipped").trained_on.keys() & set(map(identity, fields))
    with pytest.raises(InputError, match="shipped is left out: it was trained on these fields"):
        evaluate(fields, EvaluationSettings(("shipped",), folds=2))


def test_unfinished_tracings_are_left_out_or_named(fields):
    unfinished = [replace(field, unfinished=("membrane",), source=f"f{n}") for n, field in enumerate(fields[:3])]
    settings = EvaluationSettings(("otsu",), folds=2)
    assert "f0 is left out" in evaluate([unfinished[0], *fields[3:]], settings).notes[0]
    assert "f2 is not marked Done" in methods(evaluate(unfinished, settings).history)
    assert "f0 is not marked Done" in methods(train(unfinished[:1], TrainSettings("forest")).history)


def test_file_order_does_not_change_the_split(fields):
    forward, backward = (evaluate(order, EvaluationSettings(("otsu",))) for order in (fields, fields[::-1]))
    assert forward.folds.equals(backward.folds)


def test_overlay_colours_each_outcome():
    raster = Raster(0, 0, 200.0, (60, 70))
    field = Field(pd.DataFrame(raster.centres(), columns=["x", "y"]))
    truth, called = field.xy[:, 0] > 7000, field.xy[:, 1] > 6000
    picture = overlay_picture(field, truth, called, raster)
    quarters = {"Neither": picture[:25, :30], "Miss": picture[:25, 40:], "False alarm": picture[35:, :30]}
    for name, quarter in {**quarters, "Hit": picture[35:, 40:]}.items():
        assert "#" + bytes(quarter.max(axis=(0, 1))).hex().upper() == OUTCOMES[name]


def test_report_keeps_names_as_text(fields):
    named = [replace(field, source=f"=<b>{index}") for index, field in enumerate(fields)]
    files = evaluation_files(evaluate(named, EvaluationSettings((Otsu(name="<i>mine"),))), named)
    assert b"<b>" not in files["report.html"] and b"<i>" not in files["report.html"]
    assert b"&lt;i&gt;mine" in files["report.html"] and b"\n'=<b>0" in files["fields.csv"]
