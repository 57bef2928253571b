"""Comparing methods as the paper does: a model for each fold, its threshold from the training fields, one test set."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from engine.errors import InputError
from engine.history import History
from engine.running.parallel import fan_out
from engine.running.progress import Progress, part, silent
from engine.smlm.annotation.edits import MEMBRANE
from engine.smlm.annotation.labels import label_mask
from engine.smlm.field import Field, identity
from engine.smlm.segmentation.metrics import COLUMNS, RECALLS, Curve, score
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.model_files import open_model
from engine.smlm.segmentation.settings import EVALUATE_STEP, SHIPPED
from engine.smlm.segmentation.splits import SPLIT_KINDS, Split, SplitKind, split_fields
from engine.smlm.segmentation.training import TrainSettings, learn, pretrained_cellpose, probability_of, starting_model
from engine.smlm.segmentation.truth import digests_of, traced_fields, tracing_notes
from engine.wording import counted

METHODS = {
    "otsu": "Otsu's threshold",
    SHIPPED: "The shipped U-Net",
    "forest": "Random forest on Ilastik's kinds of features",
    "unet": "The shipped U-Net, fine-tuned",
    "unet-fresh": "A compact U-Net, from random weights",
    "unet-paper": "A U-Net of the paper's size, from random weights",
    "cellpose-pretrained": "Cellpose's LC1",
    "cellpose": "Cellpose, retrained from LC1",
    "cellpose-fresh": "Cellpose's network, from random weights",
}
TRAINED = {
    "forest": TrainSettings("forest"),
    "unet": TrainSettings("unet"),
    "unet-fresh": TrainSettings("unet", fresh=True),
    "unet-paper": TrainSettings("unet", size="paper"),
    "cellpose": TrainSettings("cellpose"),
    "cellpose-fresh": TrainSettings("cellpose", fresh=True),
}
SETS = ("training", "validation", "test")


@dataclass(frozen=True)
class EvaluationSettings:
    """`methods` are keys of METHODS, model files, or models. `steps` applies to the networks that are trained."""

    methods: tuple[str | Path | Model, ...] = ("otsu", "forest", SHIPPED)
    label: str = MEMBRANE
    split: SplitKind = "random"
    test_share: float = 0.3
    folds: int = 5
    seed: int = 0
    steps: int | None = None
    cellpose_weights: Path | None = None

    def __post_init__(self) -> None:
        if not self.methods:
            raise InputError("choose at least one method.")
        if self.split not in SPLIT_KINDS:
            raise InputError(f"{self.split} is not one of {', '.join(SPLIT_KINDS)}.")
        if not 0 < self.test_share < 1:
            raise InputError(f"the test share must be between 0 and 1, got {self.test_share}.")
        if self.folds < 2:
            raise InputError(f"there must be at least 2 folds, got {self.folds}.")
        TrainSettings(steps=self.steps, seed=self.seed)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`.

    Attributes
    ----------
    fields : DataFrame
        A row per field: `field`, `given` (its place among those given), `localisations`, `traced_share` and `set`.
    folds : DataFrame
        A row per `method`, `fold` and `set`, with the `threshold` and each of COLUMNS.
    curves : DataFrame
        For each `method`, `set` and `recall`: the mean `precision` over folds and `precision_sd`.
    calls : dict
        By method, and by a test field's place among those given: which rows the first fold's model gave the label.
    """

    settings: EvaluationSettings
    fields: pd.DataFrame
    folds: pd.DataFrame
    curves: pd.DataFrame
    calls: dict[str, dict[int, np.ndarray]]
    history: History

    @property
    def notes(self) -> tuple[str, ...]:
        return self.history.notes

    def scores(self, subset: str = "test") -> pd.DataFrame:
        """The paper's Table 1: for each method, each column's mean over the folds and, as NAME_sd, its spread."""
        by_method = self.folds[self.folds["set"] == subset].groupby("method", sort=False)
        table = by_method[[*COLUMNS, "threshold"]].agg(["mean", "std"])
        table.columns = [name if kind == "mean" else f"{name}_sd" for name, kind in table.columns]
        return table.reset_index()

    @property
    def test_share_of_label(self) -> float:
        """The precision of calling everything the label."""
        test = self.fields[self.fields["set"] == "test"]
        return float(np.average(test["traced_share"], weights=test["localisations"]))


@dataclass(frozen=True, eq=False)
class _Task:
    """A model that is trained for one fold, or a fixed one that serves them all."""

    name: str
    method: Model | TrainSettings
    folds: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class _FoldResult:
    rows: list[dict[str, object]]
    precisions: dict[str, np.ndarray]
    calls: dict[int, np.ndarray]


def evaluate(
    fields: Sequence[Field],
    settings: EvaluationSettings | None = None,
    *,
    saved: Mapping[str, Path] | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score methods on traced fields. No model is tested on a field that it, or the one it starts from, has learnt.

    `saved` gives the files of models that `settings` may call by name.
    """
    settings = settings or EvaluationSettings()
    traced = traced_fields(fields, settings.label)
    used, digests = map(list, zip(*_without_repeats(traced), strict=True))
    notes = tracing_notes(fields, traced, settings.label)
    notes += [f"{field.source} is left out: it is a repeat of another." for field in traced if field not in used]

    methods, was_seen = _open_methods(settings, saved), [False] * len(used)
    for name, method in list(methods.items()):
        start = method if isinstance(method, Model) else starting_model(method)
        learnt = start.trained_on.keys() if start else set()
        seen = [earlier or not own.isdisjoint(learnt) for earlier, own in zip(was_seen, digests, strict=True)]
        if all(seen):
            notes.append(f"{name} is left out: it was trained on these fields, so none is left to test it on.")
            del methods[name]
        else:
            was_seen = seen
    if not methods:
        raise InputError(notes[-1])
    if count := sum(was_seen):
        notes.append(f"The test set excludes {counted(count, 'field')} that one of the models was trained on.")

    shares = [float(label_mask(field, settings.label).mean()) for field in used]
    split = split_fields(shares, was_seen, settings.split, settings.test_share, settings.folds, settings.seed)
    results = _run_tasks(methods, used, split, settings, executor, progress)
    given = [fields.index(field) for field in used]
    place = {index: f"fold {fold + 1}" for fold, indices in enumerate(split.folds) for index in indices}
    listing = {
        "field": [field.source for field in used],
        "given": given,
        "localisations": [len(field) for field in used],
        "traced_share": shares,
        "set": [place.get(index, "test") for index in range(len(used))],
    }
    weights = settings.cellpose_weights and Path(Path(settings.cellpose_weights).name)
    settings = replace(settings, methods=tuple(methods), cellpose_weights=weights)
    history = History.of(
        EVALUATE_STEP,
        [field.history for field in used],
        settings,
        notes=notes,
        tested=[used[index].source for index in split.test],
        tested_rows=sum(len(used[index]) for index in split.test),
        models={name: method.key for name, method in methods.items() if isinstance(method, Model)},
    )
    return Evaluation(
        settings,
        pd.DataFrame(listing).sort_values("given", ignore_index=True),
        pd.DataFrame([row for folds in results.values() for fold in folds for row in fold.rows]),
        pd.concat([_mean_curve(name, subset, folds) for name, folds in results.items() for subset in SETS]),
        {name: {given[index]: call for index, call in folds[0].calls.items()} for name, folds in results.items()},
        history,
    )


def _without_repeats(fields: Sequence[Field]) -> list[tuple[Field, frozenset[str]]]:
    """The first table of each recording, with the digests of all its tables, in an order that no file's name sets."""
    recordings: list[tuple[Field, frozenset[str]]] = []
    for field in fields:
        digests = digests_of(field)
        same = [each for each in recordings if each[1] & digests]
        merged = same[0][0] if same else field, digests.union(*(known for _, known in same))
        recordings = [*(each for each in recordings if each not in same), merged]
    return sorted(recordings, key=lambda each: each[0].history.origins[0].aliases[-1:] or (identity(each[0]),))


def _open_methods(settings: EvaluationSettings, saved: Mapping[str, Path] | None) -> dict[str, Model | TrainSettings]:
    methods: dict[str, Model | TrainSettings] = {}
    for choice in dict.fromkeys(settings.methods):
        method: Model | TrainSettings
        if isinstance(choice, str) and choice in TRAINED:
            weights = settings.cellpose_weights if choice == "cellpose" else None
            steps = None if choice == "forest" else settings.steps
            method = replace(TRAINED[choice], label=settings.label, steps=steps, seed=settings.seed, weights=weights)
        elif choice == "cellpose-pretrained":
            method = pretrained_cellpose(settings.cellpose_weights)
        else:
            method = open_model(choice, saved, others=METHODS)
        name = (method.name or method.method) if isinstance(method, Model) else str(choice)
        methods[f"{name} ({len(methods) + 1})" if name in methods else name] = method
    return methods


def _run_tasks(
    methods: dict[str, Model | TrainSettings],
    fields: Sequence[Field],
    split: Split,
    settings: EvaluationSettings,
    executor: Executor | None,
    progress: Progress,
) -> dict[str, list[_FoldResult]]:
    every = tuple(range(settings.folds))
    tasks = [
        _Task(name, method, folds)
        for name, method in methods.items()
        for folds in ([every] if isinstance(method, Model) else [(fold,) for fold in every])
    ]
    run = partial(_run_task, fields=fields, split=split, label=settings.label)
    # Here one task uses every core, so they take turns.
    steps = (part(progress, done / len(tasks), (done + 1) / len(tasks)) for done in range(len(tasks)))
    outcomes = fan_out(run, tasks, executor) if executor else (run(task, progress=next(steps)) for task in tasks)
    results: dict[str, list[_FoldResult]] = {name: [] for name in methods}
    for done, (task, outcome) in enumerate(zip(tasks, outcomes, strict=True), 1):
        results[task.name] += outcome
        progress(done / len(tasks), f"{done} of {len(tasks)} models scored")
    return results


def _run_task(
    task: _Task, *, fields: Sequence[Field], split: Split, label: str, progress: Progress = silent
) -> list[_FoldResult]:
    model, fold = task.method, task.folds[0]
    title = task.name if isinstance(model, Model) else f"{task.name}, fold {fold + 1}"
    progress(0, title)
    if isinstance(model, TrainSettings):
        training, validation = ([fields[index] for index in each] for each in (split.training(fold), split.folds[fold]))
        model = learn(training, model, validation, lambda fraction, message="", **live: progress(0.8 * fraction, title))
    found = [(label_mask(field, label), probability_of(model, field)) for field in fields]
    return [_score_fold(task.name, found, split, fold) for fold in task.folds]


def _score_fold(name: str, found: Sequence[tuple[np.ndarray, np.ndarray]], split: Split, fold: int) -> _FoldResult:
    rows: list[dict[str, object]] = []
    precisions, threshold = {}, 0.0
    for subset, indices in zip(SETS, (split.training(fold), split.folds[fold], split.test), strict=True):
        truth, probability = map(np.concatenate, zip(*(found[index] for index in indices), strict=True))
        curve = Curve.of(truth, probability)
        if subset == "training":
            threshold = curve.best_threshold
        precisions[subset] = curve.precision_at(RECALLS)
        scores = score(truth, probability, threshold)
        rows.append({"method": name, "fold": fold + 1, "set": subset, "threshold": threshold, **scores})
    return _FoldResult(rows, precisions, {index: found[index][1] >= threshold for index in split.test if fold == 0})


def _mean_curve(name: str, subset: str, folds: Sequence[_FoldResult]) -> pd.DataFrame:
    precisions = np.array([fold.precisions[subset] for fold in folds])
    mean, spread = precisions.mean(axis=0), precisions.std(axis=0, ddof=1)
    return pd.DataFrame({"method": name, "set": subset, "recall": RECALLS, "precision": mean, "precision_sd": spread})
