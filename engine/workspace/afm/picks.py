"""A movie's picks, and what the user decides about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from engine.afm.formats import Movie
from engine.afm.movies import Particles, ParticleSettings, find_particles
from engine.afm.movies.particles import Drop
from engine.running.progress import Progress, silent
from engine.workspace.afm.archive import read_archive, write_archive
from engine.workspace.afm.images import movie_of
from engine.workspace.datasets import Dataset, Slot
from engine.workspace.decisions import Decision

_MOST_PLACES = 100  # of one dropped particle; enough to find the pieces of a track that is followed differently


@dataclass(frozen=True)
class DroppedPick:
    """Where a wrong pick lay, as its number changes with the settings. `whole` drops what lies there in every frame.

    Each place is a frame, and x and y as shares of the frame as it is stored, so it holds under another reading.
    """

    places: tuple[tuple[int, float, float], ...]
    whole: bool


@dataclass(frozen=True)
class DroppedPicks:
    picks: tuple[DroppedPick, ...] = ()


PICKING = Decision("picking", ParticleSettings)
DROPS = Decision("dropped picks", DroppedPicks, handwork="dropped picks")
PICKS: Slot[Particles] = Slot(
    "picks",
    "picks and crops",
    ".npz",
    write_archive,
    partial(read_archive, Particles),
    lambda dataset, result, progress: pick(dataset, progress=progress),
    "particles",
)


def pick(dataset: Dataset, movie: Movie | None = None, *, progress: Progress = silent) -> Particles:
    """All that the saved settings pick in the whole movie, dropped or not. `movie` spares opening it again."""
    needs, settings = dataset.needs(PICKING), dataset.decision(PICKING)
    return dataset.produce(
        PICKS, settings, needs, lambda: find_particles(movie or movie_of(dataset), settings, progress=progress)
    )


def pick_as_job(dataset: Dataset, *, progress: Progress = silent) -> None:
    """`pick`, without sending the crops back to the server, which would keep them for as long as the job."""
    pick(dataset, progress=progress)


def kept_particles(dataset: Dataset) -> Particles:
    """The saved picks, less those that were dropped."""
    found = dataset.load(PICKS)
    return found.without(drops_in(dataset, found))


def drops_in(dataset: Dataset, found: Particles) -> list[Drop]:
    """What was dropped, in the numbers of these picks."""
    drops = (drop for dropped in dataset.decision(DROPS).picks for drop in _drops_at(dropped, dataset, found))
    return list(dict.fromkeys(drops))


def toggle_drop(dataset: Dataset, found: Particles, drop: Drop) -> None:
    """Drop a particle or one crop; or restore it, if it is dropped."""
    particle = drop[0] if isinstance(drop, tuple) else drop

    def toggled(saved: DroppedPicks) -> DroppedPicks:
        meant = [_drops_at(each, dataset, found) for each in saved.picks]
        if not any(drop in drops or particle in drops for drops in meant):
            return DroppedPicks((*saved.picks, _places_of(drop, dataset, found)))
        others: list[DroppedPick] = []
        for dropped, drops in zip(saved.picks, meant, strict=True):
            rest = [each for each in drops if each not in (drop, particle)]
            others += [dropped] if rest == drops else [_places_of(each, dataset, found) for each in rest]
        return DroppedPicks(tuple(others))

    dataset.decide(DROPS, toggled)


def _places_of(drop: Drop, dataset: Dataset, found: Particles) -> DroppedPick:
    rows = np.flatnonzero(found.is_dropped([drop]))
    rows, (width_nm, height_nm) = rows[:: len(rows) // _MOST_PLACES + 1], _extent_nm(dataset)
    frames, x_nm, y_nm = (found.picks[name][rows].tolist() for name in ("frame", "x_nm", "y_nm"))
    places = ((frame, x / width_nm, y / height_nm) for frame, x, y in zip(frames, x_nm, y_nm, strict=True))
    return DroppedPick(tuple(places), whole=not isinstance(drop, tuple))


def _drops_at(dropped: DroppedPick, dataset: Dataset, found: Particles) -> list[Drop]:
    width_nm, height_nm = _extent_nm(dataset)
    there = ((found.particle_at(frame, x * width_nm, y * height_nm), frame) for frame, x, y in dropped.places)
    return list(dict.fromkeys(n if dropped.whole else (n, frame) for n, frame in there if n is not None))


def _extent_nm(dataset: Dataset) -> Sequence[float]:
    """A frame's width and height. The height is negative if the stored rows are read from the top down."""
    facts = dataset.record.facts
    if dataset.record.example:  # it is never read another way
        return 1.0, 1.0
    downwards = {**facts["assumed"], **dataset.record.options}.get("first_row") == "top"
    return facts["shape"][2] * facts["pixel_nm"], facts["shape"][1] * facts["pixel_nm"] * (-1 if downwards else 1)
