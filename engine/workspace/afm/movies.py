"""Measured movies as datasets."""

from functools import partial

from engine.workspace.afm.held import MOVIES_FOLDER
from engine.workspace.afm.images import TRIMERS, example_records, read_images
from engine.workspace.afm.picks import DROPS, PICKING, PICKS
from engine.workspace.afm.results import STACK_DECISIONS, STACK_SLOTS
from engine.workspace.library import Kind

MOVIES = Kind(
    MOVIES_FOLDER,
    "movie",
    read_images,
    (PICKS, *STACK_SLOTS),
    (PICKING, DROPS, *STACK_DECISIONS),
    examples=partial(example_records, TRIMERS),
)
