"""What the workspace knows about fields."""

from engine.workspace.library import Kind
from engine.workspace.smlm.fields import ORIGINAL, PREPARED, example_records, read_files
from engine.workspace.smlm.preparations import PREPARATION
from engine.workspace.smlm.tracings import SCRIBBLES, TRACING

FIELDS = Kind(
    "fields",
    "field",
    read_files,
    slots=(ORIGINAL, PREPARED),
    decisions=(PREPARATION, TRACING, SCRIBBLES),
    copy=ORIGINAL,
    examples=example_records,
)
