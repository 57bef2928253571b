"""Every kind of dataset, and the work that concerns all of them."""

from collections.abc import Sequence

from engine.errors import describe, naming
from engine.running.batch import run_each
from engine.running.progress import Progress, silent
from engine.workspace.afm.movies import MOVIES
from engine.workspace.afm.stacks import STACKS
from engine.workspace.afm.structures import STRUCTURES
from engine.workspace.datasets import Dataset
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.kind import FIELDS

KINDS = {kind.folder: kind for kind in (STRUCTURES, MOVIES, STACKS, FIELDS)}


def library_of(dataset: Dataset) -> Library:
    return Library(Workspace(dataset.root), KINDS[dataset.kind])


def redo_all(datasets: Sequence[Dataset], *, progress: Progress = silent) -> list[str]:
    """Redo what is out of date in each. Return why, for those in which that failed."""
    outcomes = run_each(_redo, datasets, unit="datasets", progress=progress)
    return [describe(outcome.error) for outcome in outcomes if outcome.error]


def _redo(dataset: Dataset, *, progress: Progress = silent) -> None:
    with naming(dataset.name):
        library_of(dataset).redo(dataset, progress=progress)
