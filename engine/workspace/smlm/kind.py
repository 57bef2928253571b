"""What the workspace knows about fields."""

from engine.workspace.library import Kind
from engine.workspace.smlm.fields import ORIGINAL, PREPARED, example_records, read_files
from engine.workspace.smlm.migration import migrate
from engine.workspace.smlm.preparations import PREPARATION
from engine.workspace.smlm.segmentations import CELL_DECISIONS, SEGMENTED
from engine.workspace.smlm.tracings import SCRIBBLES, TRACING

FIELDS = Kind(
    "fields",
    "field",
    read_files,
    slots=(ORIGINAL, PREPARED, SEGMENTED),
    decisions=(PREPARATION, TRACING, SCRIBBLES, *CELL_DECISIONS),
    copy=ORIGINAL,
    examples=example_records,
    migrate=migrate,
)
