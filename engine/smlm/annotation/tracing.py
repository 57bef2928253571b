"""One field's edits, in order, with what can be redone."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from engine.smlm.annotation.coverage import topmost
from engine.smlm.annotation.edits import BACKGROUND, Brush, Clear, Edit, Mask, Polygon, Seed, edit_from, edit_record
from engine.smlm.rendering import Raster


@dataclass
class Tracing:
    """Later edits lie on top of earlier ones.

    Attributes
    ----------
    received : list of str
        The ids of the requests that were carried out. A browser repeats one until it hears back, so it may come twice.
    done : bool
        Whether the user has called the field finished.
    traced_on : str
        The version of the field's table on which the edits were begun, or last checked.
    key : str
        For caches: it changes with every edit, undo and redo, and with `done`.
    """

    edits: list[Edit] = field(default_factory=list)
    undone: list[Edit] = field(default_factory=list)
    received: list[str] = field(default_factory=list)
    done: bool = False
    traced_on: str = ""
    key: str = ""

    @property
    def labels(self) -> list[str]:
        """The names that the edits paint."""
        return list(dict.fromkeys(edit.label for edit in self.edits if not isinstance(edit, Seed | Clear)))

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been drawn since it was last cleared."""
        return not self._since_clearing()

    def add(self, edit: Edit) -> None:
        self.edits.append(edit if edit.id else replace(edit, id=secrets.token_hex(6)))
        self.undone.clear()
        self.key = secrets.token_hex(8)

    def mark(self, *, done: bool) -> None:
        self.done, self.key = done, secrets.token_hex(8)

    def undo(self, id_: str = "") -> None:
        """Take back the edit with this id, if it is still there; without an id, the last."""
        self._move(id_, self.edits, self.undone)

    def redo(self, id_: str = "") -> None:
        self._move(id_, self.undone, self.edits)

    def _move(self, id_: str, source: list[Edit], target: list[Edit]) -> None:
        if places := [place for place, edit in enumerate(source) if id_ in ("", edit.id)]:
            target.append(source.pop(places[-1]))
            self.key = secrets.token_hex(8)

    def seeds(self, kind: str) -> np.ndarray:
        """The "cell" or "background" seeds that have not been erased, as (seed, 2) in nm."""
        erasers: list[Brush | Polygon] = []
        seeds = []
        for edit in self._since_clearing():
            if isinstance(edit, Seed) and edit.kind == kind:
                seeds.append((edit.x, edit.y, len(erasers)))
            elif isinstance(edit, Brush | Polygon) and edit.label == BACKGROUND:
                erasers.append(edit)
        table = np.array(seeds, np.float64).reshape(-1, 3)
        return table[topmost(erasers, table[:, :2]) < table[:, 2], :2] if seeds else table[:, :2]

    def counts(self) -> dict[str, int]:
        """How many `strokes` were drawn, and how many `masks` were taken over from a model, since it was cleared."""
        edits = self._since_clearing()
        return {
            "strokes": sum(isinstance(edit, Brush | Polygon) for edit in edits),
            "masks": sum(isinstance(edit, Mask) for edit in edits),
        }

    def scribbles(self, raster: Raster) -> dict[str, np.ndarray]:
        """Where each label was painted last, as masks by pixel centre. What was erased is "background"."""
        shapes = [edit for edit in self._since_clearing() if isinstance(edit, Brush | Polygon)]
        on_top = topmost(shapes, raster.centres()).reshape(raster.shape)
        names = dict.fromkeys(shape.label for shape in shapes)
        return {name: np.array([*(shape.label == name for shape in shapes), False])[on_top] for name in names}

    def _since_clearing(self) -> list[Edit]:
        cleared = [index + 1 for index, edit in enumerate(self.edits) if isinstance(edit, Clear)]
        return self.edits[max(cleared, default=0) :]

    def as_record(self) -> dict[str, Any]:
        lists = {"edits": list(map(edit_record, self.edits)), "undone": list(map(edit_record, self.undone))}
        return {**vars(self), **lists}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Tracing":
        edits, undone = (list(map(edit_from, record[name])) for name in ("edits", "undone"))
        return cls(edits, undone, list(record["received"]), record["done"], record["traced_on"], record["key"])
