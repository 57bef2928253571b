"""Opening, levelling and picking measured movies: time, memory and the particles found."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from scipy.spatial.distance import cdist

from benchmarks.ef2_field import PIXEL_NM, ef2_centres_nm
from benchmarks.timing import best_time, data_folder, duration, print_table
from engine.afm import find_particles, level, open_movie, read_stack, write_stack
from engine.afm.formats import Movie
from engine.afm.movies import ParticleSettings
from engine.afm.movies.simulation import simulate_movie


def _open_and_level(path: Path) -> None:
    level(read_stack(path))


def _open_and_pick(path: Path) -> None:
    find_particles(open_movie(path)).stack()


def _per_frame(paths: dict[str, Path]) -> Iterator[tuple[str, str, str]]:
    for name, path in paths.items():
        levelling, picking = (best_time(partial(work, path), 3) for work in (_open_and_level, _open_and_pick))
        yield name, duration(levelling / len(open_movie(path))), duration(picking / len(open_movie(path)))


def _command(movie: Movie, frames: int, folder: Path) -> tuple[str, str, str, str]:
    write_stack(movie.take(np.arange(frames) % len(movie)), path := folder / "movie.tif")
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "engine", "particles", path, "-o", folder / "stack.tif"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        sys.exit("The command failed.")
    return (
        f"{frames:,}",
        f"{path.stat().st_size / 1e6:,.0f} MB",
        duration(time.perf_counter() - start),
        f"{peak / 1e6:.0f} MB",
    )


def _ef2(method: str) -> tuple[str, str, int]:
    field = read_stack(data_folder() / "afm/stacks/ef2_field_nm.tiff", pixel_nm=PIXEL_NM, height_unit="nm")
    picks, truth = find_particles(field, ParticleSettings(method=method)).picks, ef2_centres_nm(data_folder())
    is_near = cdist(np.column_stack([picks["x_nm"], picks["y_nm"]]), truth) < 3
    return method, f"{is_near.any(axis=0).sum()} of {len(truth)}", int((~is_near.any(axis=1)).sum())


def main() -> None:
    movie = Movie.of(simulate_movie(100, seed=5).raw)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_stack(movie, folder / "simulated.tif")
        paths = {
            "sample .asd, 32 frames of a lattice": data_folder() / "afm/instruments/hsafm_movie.asd",
            "simulated TIFF, 100 frames of 12 particles": folder / "simulated.tif",
        }
        print_table(["Movie, 200 x 200", "Open and level, per frame", "Open to stack, per frame"], _per_frame(paths))
        rows = (_command(movie, frames, folder) for frames in (40, 400, 4000))
        print_table(["`particles`, frames", "File", "Time", "Peak memory"], rows)
    print_table(["EF2 field, picked by", "Found within 3 nm", "Other picks"], map(_ef2, ("size", "example")))
