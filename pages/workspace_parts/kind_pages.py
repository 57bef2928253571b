"""For each kind of dataset: the page that opens it, what names it in an address, and its reading options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from engine.workspace.afm.results import STACK_SLOTS
from engine.workspace.datasets import Dataset
from pages.afm import reading, structure_picker
from pages.smlm import table_questions

_STACK_PAGES = {slot.page for slot in STACK_SLOTS}


@dataclass(frozen=True)
class KindPages:
    page: str
    role: str
    draw_options: Callable[[Dataset], Mapping[str, Any]]

    def address(self, dataset: Dataset, page: str) -> dict[str, str]:
        return {"stack": dataset.place} if page in _STACK_PAGES else {self.role: dataset.id}


KIND_PAGES = {
    "structures": KindPages("designer", "molecule", structure_picker.draw_options),
    "movies": KindPages("particles", "movie", reading.draw_options),
    "stacks": KindPages("lafm", "stack", reading.draw_options),
    "fields": KindPages("view", "field", table_questions.draw_options),
}
