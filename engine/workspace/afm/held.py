"""The stack of particles that a dataset holds: a stack's own frames, a movie's crops or a structure's scan."""

from typing import Any

from engine.afm.stack import Stack
from engine.workspace.afm.images import movie_of
from engine.workspace.afm.picks import DROPS, PICKS, kept_particles
from engine.workspace.datasets import Dataset, Need, Slot
from engine.workspace.decisions import Decision

MOVIES_FOLDER, STACKS_FOLDER = "movies", "stacks"


def stack_slot(dataset: Dataset) -> Slot[Any] | None:
    """The result that is its stack; None if that is the dataset itself."""
    from engine.workspace.afm.structures import SCAN  # whose kind lists the results that are made from this

    return {STACKS_FOLDER: None, MOVIES_FOLDER: PICKS}.get(dataset.kind, SCAN)


def stack_needs(dataset: Dataset, *more: Slot[Any] | Decision[Any]) -> tuple[Need, ...]:
    """What its stack is made from, and `more`."""
    slot = stack_slot(dataset)
    return dataset.needs(*([slot] if slot else []), *([DROPS] if slot is PICKS else []), *more)


def stack_of(dataset: Dataset) -> Stack:
    """It is an error if the stack is out of date."""
    if (slot := stack_slot(dataset)) is None:
        return movie_of(dataset).read()
    stack: Stack = kept_particles(dataset).stack() if slot is PICKS else dataset.load(slot)
    return stack.with_history(stack.history)
