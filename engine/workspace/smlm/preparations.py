"""Preparing the workspace's fields, each with the settings that were chosen for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from engine.errors import naming
from engine.running.batch import ItemOutcome, run_each
from engine.running.progress import Progress, part, silent
from engine.smlm import preparation
from engine.smlm.preparation.settings import PrepareSettings
from engine.storing.records import from_plain
from engine.workspace.datasets import Dataset, Result
from engine.workspace.decisions import Decision
from engine.workspace.smlm.fields import PREPARED, original_field, placing, placing_of

if TYPE_CHECKING:
    from engine.smlm.preparation.drift import Drift


@dataclass(frozen=True)
class PreparationChoice:
    """What is set for one field on the Prepare page, saved as a preparation or not.

    `settings` is None until something is chosen. A crop holds only under `placing`, the reading that it was drawn on.
    """

    settings: PrepareSettings | None = None
    placing: str = ""

    def for_(self, dataset: Dataset) -> PrepareSettings:
        settings = self.settings or PrepareSettings()
        return settings if self.placing == placing(dataset) else replace(settings, crop_nm=None)


PREPARATION = Decision("preparation", PreparationChoice)


def saved_settings(dataset: Dataset) -> PrepareSettings | None:
    """The settings behind the field's prepared table, if it has one that is current."""
    return from_plain(result.settings, PrepareSettings) if (result := dataset.result(PREPARED)) else None


def chosen_settings(dataset: Dataset) -> PrepareSettings:
    """Those last chosen for this field, or the defaults."""
    return dataset.decision(PREPARATION).for_(dataset)


def prepare_field(dataset: Dataset, settings: PrepareSettings, *, progress: Progress = silent) -> Dataset:
    """Prepare a field and save it, unless that is done already. Its page then shows these settings."""
    before = dataset.decision(PREPARATION)
    if not (dataset := dataset.refreshed()).is_done(PREPARED, settings):
        progress(0.0, f"Opening {dataset.name}")
        with naming(dataset.name):
            prepared = preparation.prepare(original_field(dataset), settings, progress=part(progress, 0.1, 0.9))
        dataset = dataset.save(PREPARED, prepared.field, settings, dataset.needs())
    used = PreparationChoice(settings, placing(dataset))
    dataset.decide(PREPARATION, lambda now: used if now == before else now)  # a choice made meanwhile stays
    return dataset


def prepare_all(
    datasets: Sequence[Dataset], settings: PrepareSettings, *, progress: Progress = silent
) -> list[ItemOutcome[Dataset, Dataset]]:
    """Prepare and save every field, each within the crop that is chosen for it. One fault stops no other."""
    return list(run_each(partial(_prepare_within_own_crop, settings), datasets, unit="fields", progress=progress))


def _prepare_within_own_crop(settings: PrepareSettings, dataset: Dataset) -> Dataset:
    dataset = dataset.refreshed()
    return prepare_field(dataset, replace(settings, crop_nm=chosen_settings(dataset).crop_nm))


def prepare_again(dataset: Dataset, result: Result, progress: Progress = silent) -> None:
    """Redo a preparation that is out of date. Its crop is left out if the rows have moved from under it."""
    settings = from_plain(result.settings, PrepareSettings)
    if placing_of(result.history.inputs[0]) != placing(dataset):
        settings = replace(settings, crop_nm=chosen_settings(dataset).crop_nm)
    prepare_field(dataset, settings, progress=progress)


def drift_of(dataset: Dataset, method: str, *, progress: Progress = silent) -> "Drift":
    progress(0.0, "Opening the field")
    return preparation.estimate_drift(original_field(dataset), method, progress=part(progress, 0.1, 1))
