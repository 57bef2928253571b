"""Training and evaluation on the workspace's fields, with their tracing as it is saved, for a page to run as jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.errors import InputError
from engine.history import History
from engine.running.progress import Progress, silent
from engine.smlm.annotation.labels import is_finished, partial_labels
from engine.smlm.field import Field
from engine.smlm.segmentation.evaluation import Evaluation, EvaluationSettings, evaluate
from engine.smlm.segmentation.training import TrainSettings, train
from engine.storing.fingerprint import fingerprint
from engine.workspace.datasets import Dataset
from engine.workspace.folder import Workspace
from engine.workspace.smlm.fields import PREPARED
from engine.workspace.smlm.models import keep_model
from engine.workspace.smlm.segmentations import FORMER_IDENTITIES
from engine.workspace.smlm.tracings import TRACING, labelled_field, shared_labels


@dataclass(frozen=True, eq=False)
class Comparison:
    """An evaluation with what its overlays need: the fields as they were then, of which only the tested keep rows.

    `key` is the `comparison_key` of its inputs.
    """

    evaluation: Evaluation
    fields: list[Field]
    key: str


def tracing_key(dataset: Dataset) -> str:
    """It changes whenever the field's labelled table does."""
    return fingerprint(dataset.key(PREPARED, TRACING), shared_labels(dataset))


def comparison_key(datasets: Sequence[Dataset], settings: EvaluationSettings) -> str:
    """A comparison is current for as long as this stays the same."""
    return fingerprint(list(map(tracing_key, datasets)), settings)


def true_labels(dataset: Dataset) -> dict[str, bool]:
    """The labels that some of the field's rows have, and whether each `is_finished`."""
    field = labelled_field(dataset)
    return {name: is_finished(field, name) for name in partial_labels(field)}


def train_and_keep(
    datasets: Sequence[Dataset], settings: TrainSettings, name: str, *, progress: Progress = silent
) -> str:
    """Return the name under which the model was saved."""
    model = train(_read(datasets, settings.label, progress), settings, progress=progress)
    return keep_model(model, Workspace(datasets[0].root), name)


def compare(datasets: Sequence[Dataset], settings: EvaluationSettings, *, progress: Progress = silent) -> Comparison:
    datasets = [dataset.refreshed() for dataset in datasets]
    key, fields = comparison_key(datasets, settings), _read(datasets, settings.label, progress)
    evaluation = evaluate(fields, settings, progress=progress)
    tested = next(iter(evaluation.calls.values()))
    kept = [field if index in tested else field.take(np.arange(0)) for index, field in enumerate(fields)]
    slim = [replace(field, table=field.table.filter(["x", "y", "gt_label"])) for field in kept]
    return Comparison(evaluation, slim, key)


def _read(datasets: Sequence[Dataset], label: str, progress: Progress) -> list[Field]:
    progress(0, "Reading the fields")
    fields = []
    for dataset in datasets:
        field = labelled_field(dataset.refreshed())
        if not is_finished(field, label):  # it was changed while the job waited
            raise InputError(f"{dataset.name}: its tracing is not marked Done.")
        fields.append(field.with_history(_known_as(field.history, dataset.decision(FORMER_IDENTITIES).digests)))
    return fields


def _known_as(history: History, digests: tuple[str, ...]) -> History:
    if history.origin is None:
        return replace(history, inputs=(_known_as(history.inputs[0], digests), *history.inputs[1:]))
    return replace(history, origin=replace(history.origin, aliases=(*digests, *history.origin.aliases)))
