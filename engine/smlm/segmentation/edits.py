"""The user's corrections to the cells. They are kept as places, so they outlast a change of model or threshold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

Action = Literal["add", "remove", "erase", "merge", "pick", "unpick", "toggle", "draw", "import"]
Place = tuple[float, float]
Ring = tuple[Place, ...]
Shape = tuple[Ring, ...]  # what an odd number of its rings enclose


@dataclass(frozen=True)
class CellEdit:
    """One correction at `at`, an (x, y) in nm.

    `add` puts a seed there. `remove` takes the seed of the cell there, so that its neighbours fill it; `erase` makes
    it background; `merge` joins it to the cell at `other`. `pick` chooses the cell there for analysis, and `unpick`
    takes back the pick at that very place. `toggle` is a click that version 0.1.0 saved, which may have been either.
    `draw` makes each of `shapes` a cell, in place of those that it mostly covers, and `import` in place of all.
    """

    action: Action
    at: Place
    other: Place | None = None
    shapes: tuple[Shape, ...] = ()

    @classmethod
    def of_shapes(cls, action: Literal["draw", "import"], shapes: Iterable[Iterable[Iterable[Any]]]) -> "CellEdit":
        """Each shape is a list of rings, and each ring a list of (x, y) in nm."""
        plain = tuple(tuple(tuple((float(x), float(y)) for x, y in ring) for ring in shape) for shape in shapes)
        return cls(action, plain[0][0][0], shapes=plain)

    def moved(self, move: Callable[[Place], Place]) -> "CellEdit":
        shapes = tuple(tuple(tuple(map(move, ring)) for ring in shape) for shape in self.shapes)
        return CellEdit(self.action, move(self.at), self.other and move(self.other), shapes)


def standing_picks(edits: Iterable[CellEdit], cell_at: Callable[[Place], int]) -> dict[Place, int]:
    """The picks that were not taken back, each with the number of the cell that it lies in, or 0."""
    picks: dict[Place, int] = {}
    for edit in edits:
        if edit.action == "unpick":
            picks.pop(edit.at, None)
        elif edit.action == "toggle" and (cell := cell_at(edit.at)) and cell in picks.values():
            picks = {place: other for place, other in picks.items() if other != cell}
        elif edit.action in ("pick", "toggle"):
            picks[edit.at] = cell_at(edit.at)
    return picks
