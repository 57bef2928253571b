"""Saving a movie's particles: the stack, the table of picks and the levelled frames."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.afm.formats import open_movie, write_stack
from engine.afm.formats.series import Paths
from engine.afm.movies.particles import Drop, Particles, find_particles, levelled_movie
from engine.afm.movies.screening import describe_left_out
from engine.afm.movies.settings import ParticleSettings
from engine.errors import naming
from engine.running.progress import Progress, part, silent
from engine.storing.files import Target

PICKS_SUFFIX, LEVELLED_SUFFIX = ".picks.csv", ".levelled.tif"


def write_picks(particles: Particles, target: Target) -> None:
    """Write a row for each crop of the stack, in its order."""
    import pandas as pd

    from engine.storing.tables import write_csv

    write_csv(pd.DataFrame({"crop": range(len(particles)), **particles.picks}).round(4), target)


def describe_picking(particles: Particles) -> str:
    """How the particles were picked, as the end of a sentence."""
    settings = particles.settings
    if particles.on_lattice:
        return f"by example, on a lattice with a spacing of {settings.size_nm:.3g} nm"
    return f"by {settings.method}, about {settings.size_nm:.3g} nm wide"


def save_particles(
    source: Paths,
    stack_path: Path,
    picks_path: Path,
    levelled_path: Path | None = None,
    *,
    settings: ParticleSettings,
    drops: Sequence[Drop] = (),
    options: Mapping[str, Any],
    progress: Progress = silent,
) -> dict[str, Any]:
    """From file to file, with neither the movie nor its crops in memory. `options` are those of `open_movie`."""
    movie = open_movie(source, **options)
    stack_path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, because the system's temporary folder is often in memory.
    with tempfile.TemporaryFile(dir=stack_path.parent) as spool, naming(movie.source):
        particles = find_particles(movie, settings, spool=spool, progress=part(progress, 0, 0.9)).without(drops)
        progress(0.9, "Saving")
        write_stack(particles.crops, stack_path)
    write_picks(particles, picks_path)
    if levelled_path is not None:
        levelled = levelled_movie(movie, settings, particles.left_out)
        write_stack(replace(levelled, notes=particles.crops.notes), levelled_path)
    return {
        "crops": len(particles),
        "side": particles.crops.shape[1],
        "particles": particles.count,
        "picking": describe_picking(particles),
        "left_out": describe_left_out(particles.left_out, len(movie)) if particles.left_out else "",
        "notes": list(particles.crops.notes),
        "assumed": dict(movie.assumed),
    }
