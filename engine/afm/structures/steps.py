"""The names of the steps that start from a structure, and the history that they start with."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.history import History, Origin

STRUCTURE_READ = "structure read"
PLACED = "placed"
SCANNED = "scanned"
QUALITY_MAP = "quality map"
STUDIED = "setting studied"


def reading_history(files: Sequence[Path], *, code: str = "", archive: str = "") -> History:
    """Of a structure and its trajectory. `code` and `archive` name the entry that it was fetched as."""
    origin = replace(Origin.of_files(files), simulated=True)  # as is every image that comes from it
    fetched = {"code": code, "archive": archive} if code else {}
    return History.start(origin, step=STRUCTURE_READ).with_outcome(files=[path.name for path in files], **fetched)
