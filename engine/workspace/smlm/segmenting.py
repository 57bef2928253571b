"""Segmenting the workspace's fields, each with its own corrections, and saving the table that Analyse reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from engine.errors import InputError, naming
from engine.running.batch import ItemOutcome, run_each
from engine.running.progress import Progress, part, silent
from engine.smlm.annotation.edits import Mask
from engine.smlm.field import Field
from engine.smlm.segmentation.cells import Cells, edits_for_seeds
from engine.smlm.segmentation.edits import CellEdit
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.mosaic import resample, unpacked
from engine.smlm.segmentation.pipeline import Segmenter
from engine.smlm.segmentation.recorded import stored_edits
from engine.storing.records import as_plain
from engine.workspace.datasets import Dataset
from engine.workspace.folder import Workspace
from engine.workspace.smlm.fields import prepared_field, prepared_needs
from engine.workspace.smlm.models import ILASTIK, named_model
from engine.workspace.smlm.segmentations import (
    CORRECTIONS,
    SEGMENT_CHOICE,
    SEGMENTED,
    Corrections,
    SegmentChoice,
    bounds_of,
    lacks_only_corrections,
    moved,
    saved_choice,
    segmented_needs,
)
from engine.workspace.smlm.tracings import TRACING, changing_tracing, labelled_field

# Above this, writing the table after each click would be felt. Analyse then writes it, when it is wanted.
ROWS_SAVED_PER_CLICK = 1_000_000


@dataclass(frozen=True, eq=False)
class Draft:
    """A segmentation, saved or not. `segmenter` has the prepared table of `dataset`; decisions are read afresh."""

    dataset: Dataset
    segmenter: Segmenter
    choice: SegmentChoice

    def corrections(self) -> Corrections:
        """Those saved, at their places in today's reading; or, until there are some, those that came with the table."""
        saved = self.dataset.decision(CORRECTIONS)

        def placed(edits: Sequence[CellEdit]) -> tuple[CellEdit, ...]:
            now = partial(moved, bounds_then=saved.bounds_nm, dataset=self.dataset)
            return tuple(edit.moved(now) for edit in edits)

        edits = stored_edits(self.segmenter.field) if saved.edits is None else placed(saved.edits)
        return Corrections(edits, placed(saved.undone), bounds_of(self.dataset))

    def edits(self, corrections: Corrections | None = None) -> list[CellEdit]:
        """The tracing's seeds, then the corrections."""
        seeded = edits_for_seeds(self.segmenter.cells(self.choice), self.dataset.decision(TRACING))
        return [*seeded, *((corrections or self.corrections()).edits or ())]

    def cells(self, corrections: Corrections | None = None) -> Cells:
        return self.segmenter.cells(self.choice, self.edits(corrections))

    def table(self) -> Field:
        return self.segmenter.table(self.choice, self.edits(), labelled_field(self.dataset, self.segmenter.field))

    def is_saved(self) -> bool:
        return _is_done(self.dataset.refreshed(), self.choice, self.segmenter.model)

    def save(self) -> Dataset:
        """Keep the corrected table. The field's page then shows this model and these settings."""
        with self.dataset.changing():
            needs = segmented_needs(self.dataset)
            saved = self.dataset.save(SEGMENTED, self.table(), self.choice, needs)
            saved.decide(SEGMENT_CHOICE, lambda _: self.choice)
        return saved

    def correct(self, change: Callable[[Corrections], Corrections]) -> None:
        """Save `change(the corrections)`, and see that Analyse gets a table with them."""
        with self.dataset.changing() as now:
            if prepared_needs(now) != prepared_needs(self.dataset):
                raise InputError(f"{now.name}: it was read or prepared again meanwhile, so this click was not kept.")
            now.decide(CORRECTIONS, lambda _: change(self.corrections()))
            large = len(self.segmenter.field) > ROWS_SAVED_PER_CLICK
            can_wait = large and lacks_only_corrections(now) and _is_from(now, self.choice, self.segmenter.model)
            if not (can_wait or self.is_saved()):
                self.save()

    def send_for_tracing(self) -> None:
        """Make the prediction the field's tracing. It is no truth until someone has checked it and pressed Done."""
        segmenter = self.segmenter
        raster = unpacked(source := segmenter.prediction.raster, segmenter.field.extent)
        with changing_tracing(self.dataset) as tracing:
            tracing.add(
                Mask.of(raster, resample(segmenter.membrane(self.choice), source, raster), segmenter.model.label)
            )
            tracing.mark(done=False)


def segment_field(
    dataset: Dataset, choice: SegmentChoice, model: Model | None = None, *, progress: Progress = silent
) -> Dataset:
    """Segment a field and save it, unless that is done already. `model` is the one that `choice` names."""
    with naming(dataset.name):
        dataset, model = dataset.refreshed(), model or named_model(Workspace(dataset.root), choice.model)
        if _is_done(dataset, choice, model):
            dataset.decide(SEGMENT_CHOICE, lambda _: choice)
            return dataset
        return Draft(dataset, Segmenter(prepared_field(dataset), model, part(progress, 0, 0.8)), choice).save()


def segment_all(
    datasets: Sequence[Dataset], choice: SegmentChoice, model: Model | None = None, *, progress: Progress = silent
) -> list[ItemOutcome[Dataset, Dataset]]:
    """Segment and save every field. One fault stops no other."""
    return list(
        run_each(partial(segment_field, choice=choice, model=model), datasets, unit="fields", progress=progress)
    )


def segment_again(dataset: Dataset, *, progress: Progress = silent) -> Dataset:
    """Redo a segmentation with the model and settings that it had, and today's table and corrections."""
    with naming(dataset.name):
        choice = saved_choice(dataset := dataset.refreshed()) or dataset.decision(SEGMENT_CHOICE)
        model, result = named_model(Workspace(dataset.root), choice.model), dataset.record.results.get(SEGMENTED.id)
        if result and choice.model != ILASTIK and result.history.settings.get("model_key", model.key) != model.key:
            raise InputError(f"{choice.model} is now another model than it was; segment it on the Segment page.")
        return segment_field(dataset, choice, model, progress=progress)


def _is_from(dataset: Dataset, choice: SegmentChoice, model: Model) -> bool:
    result = dataset.record.results.get(SEGMENTED.id)
    return bool(
        result and result.settings == as_plain(choice) and result.history.settings.get("model_key") == model.key
    )


def _is_done(dataset: Dataset, choice: SegmentChoice, model: Model) -> bool:
    return dataset.is_done(SEGMENTED, choice) and _is_from(dataset, choice, model)
