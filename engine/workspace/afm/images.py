"""Reading the images of a movie or a stack of the workspace, from its files or as a built-in example."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from engine.afm.fitting import example as fitting_example
from engine.afm.formats import Movie, open_movie
from engine.afm.movies.simulation import simulate_movie
from engine.afm.recorded import EXAMPLE
from engine.afm.sharpening import example as sharpening_example
from engine.afm.stack import Stack
from engine.afm.states import example as states_example
from engine.errors import InputError
from engine.history import History, Origin
from engine.running.progress import Progress
from engine.storing.cache import cached
from engine.wording import counted
from engine.workspace.datasets import Dataset, DatasetRecord
from engine.workspace.library import Reading


@dataclass(frozen=True)
class ExampleImages:
    name: str
    description: str
    simulate: Callable[[], Stack]


TRIMERS, KINASE, THREE_STATES, YIIP = "trimers", "kinase", "three-states", "yiip"
EXAMPLE_IMAGES = {
    TRIMERS: ExampleImages(
        "Simulated movie", "trimers that wander on a tilted, bowed and streaked support", lambda: simulate_movie().raw
    ),
    KINASE: ExampleImages(
        sharpening_example.SOURCE, sharpening_example.DESCRIPTION, sharpening_example.example_particles
    ),
    THREE_STATES: ExampleImages(
        "Simulated kinase in three states",
        "adenylate kinase that is open, half open or closed, at a new angle in every frame",
        lambda: states_example.example_states().stack,
    ),
    YIIP: ExampleImages("Simulated YiiP", fitting_example.DESCRIPTION, fitting_example.example_image),
}


def example_records(*ids: str) -> dict[str, DatasetRecord]:
    records = {}
    for id_ in ids:
        name, description = EXAMPLE_IMAGES[id_].name, EXAMPLE_IMAGES[id_].description
        history = History.start(Origin(name, f"example-{id_}", True), {"description": description}, step=EXAMPLE)
        records[id_] = DatasetRecord(name, history, facts={"summary": description})
    return records


def read_images(paths: Sequence[Path], options: Mapping[str, Any], progress: Progress) -> Reading:
    """`options` are those of `open_movie`."""
    movie = open_movie(paths, **options)
    frames, rows, columns = movie.shape
    summary = f"{counted(frames, 'frame')} of {columns} × {rows} pixels of {movie.pixel_nm:.4g} nm"
    stated = {name: getattr(movie, name) for name in ("shape", "pixel_nm", "channel", "channels", "assumed")}
    return Reading(movie.history, {"summary": summary, **stated})


def movie_of(dataset: Dataset) -> Movie:
    """The images of a movie or a stack, read when they are wanted."""
    if dataset.record.example:
        stack = cached(EXAMPLE_IMAGES[dataset.id].simulate, "example", dataset.id)
        return Movie.of(replace(stack, source=dataset.name, recorded=dataset.record.history))
    if changed := dataset.changed_files:
        raise InputError(f"{changed[0].name} has changed since it was added; read {dataset.name} again.")
    return replace(open_movie(dataset.files, **dataset.record.options), recorded=dataset.record.history)
