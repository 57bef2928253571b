"""Stacks of particles as datasets."""

from functools import partial

from engine.workspace.afm.held import STACKS_FOLDER
from engine.workspace.afm.images import KINASE, THREE_STATES, YIIP, example_records, read_images
from engine.workspace.afm.results import STACK_DECISIONS, STACK_SLOTS
from engine.workspace.library import Kind

STACKS = Kind(
    STACKS_FOLDER,
    "stack",
    read_images,
    STACK_SLOTS,
    STACK_DECISIONS,
    examples=partial(example_records, KINASE, THREE_STATES, YIIP),
)
