"""A movie as the page has it: its picking settings, the place that is on show, and its picks."""

from dataclasses import dataclass, fields
from typing import Annotated, Literal

from msgspec import Meta

from engine.afm.formats import Movie
from engine.afm.movies import Particles, ParticleSettings
from engine.afm.movies.particles import Drop
from engine.workspace.afm.picks import DROPS, PICKING, DroppedPicks, toggle_drop
from engine.workspace.datasets import Dataset
from engine.workspace.decisions import Decision
from pages.widgets.messages import showing_errors
from pages.widgets.settings import Kept


@dataclass(frozen=True)
class MovieView:
    """`click` is what a click on the frame does; None leaves that to the way of picking."""

    frame: Annotated[int, Meta(ge=0)] = 0
    as_measured: bool = False
    click: Literal["example", "particle", "crop"] | None = None
    gallery_page: Annotated[int, Meta(ge=1)] = 1


class MoviePicking:
    """`found` is None if nothing could be picked, and holds only the first frames' picks in a trial."""

    def __init__(self, dataset: Dataset, movie: Movie) -> None:
        self.dataset, self.movie = dataset, movie
        # An old address must not bring back frames that have been left out since.
        self.settings = Kept(PICKING, dataset, address=["method", *_IN_ADDRESS])
        self.view = Kept(Decision("movie view", MovieView), dataset)
        self.found: Particles | None = None
        self.drops: list[Drop] = []

    def toggle(self, drop: Drop) -> None:
        assert self.found is not None
        with showing_errors():
            toggle_drop(self.dataset, self.found, drop)

    def restore_all(self) -> None:
        with showing_errors():
            self.dataset.decide(DROPS, lambda _: DroppedPicks())


_IN_ADDRESS = [each.name for each in fields(ParticleSettings) if each.name not in ("method", "leave_out")]
