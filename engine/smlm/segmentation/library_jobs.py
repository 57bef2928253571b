"""Training and evaluation on a library's fields, with their tracing as it is saved, for a page to run as jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.running.progress import Progress, silent
from engine.smlm.annotation import labelled_field
from engine.smlm.field import Field
from engine.smlm.library import LibraryField
from engine.smlm.segmentation.evaluation import Evaluation, EvaluationSettings, evaluate
from engine.smlm.segmentation.model_store import keep_model
from engine.smlm.segmentation.training import TrainSettings, train
from engine.workspace.folder import Workspace


@dataclass(frozen=True, eq=False)
class Comparison:
    """An evaluation with what its overlays need: the fields as they were then, of which only the tested keep rows."""

    evaluation: Evaluation
    fields: list[Field]
    key: str


def train_and_keep(
    entries: Sequence[LibraryField],
    settings: TrainSettings,
    workspace: Workspace,
    name: str,
    *,
    progress: Progress = silent,
) -> str:
    """Return the name under which the model was saved."""
    return keep_model(train(_read(entries, progress), settings, progress=progress), workspace, name)


def compare(
    entries: Sequence[LibraryField], settings: EvaluationSettings, key: str, *, progress: Progress = silent
) -> Comparison:
    """`key` stands for the inputs, so that the caller can tell later whether they have changed."""
    fields = _read(entries, progress)
    evaluation = evaluate(fields, settings, progress=progress)
    tested = next(iter(evaluation.calls.values()))
    kept = [field if index in tested else field.take(np.arange(0)) for index, field in enumerate(fields)]
    slim = [replace(field, table=field.table.filter(["x", "y", "gt_label"])) for field in kept]
    return Comparison(evaluation, slim, key)


def _read(entries: Sequence[LibraryField], progress: Progress) -> list[Field]:
    progress(0, "Reading the fields")
    return [labelled_field(entry) for entry in entries]
