"""`simulate` from file to file, beside the time that MDAnalysis takes only to read the frames."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import MDAnalysis
import numpy as np

from benchmarks.timing import best_time, data_folder, duration, print_table
from engine.afm import scan, write_stack
from engine.afm.examples import EXAMPLES
from engine.afm.simulation import Imaging, simulate
from engine.afm.structures import load_specimen

IMAGING = Imaging()


def repeated_xtc(source, copies, folder):
    """XTC frames stand alone, so a longer trajectory is the same bytes again."""
    path, content = folder / f"{copies}-{source.name}", source.read_bytes()
    with path.open("wb") as file:
        file.writelines([content] * copies)
    return path


def repeated_as(ending, files, copies, folder):
    path, universe = folder / f"run{ending}", MDAnalysis.Universe(*files)
    with MDAnalysis.Writer(str(path), len(universe.atoms)) as writer:
        for _ in range(copies):
            for _ in universe.trajectory:
                writer.write(universe.atoms)
    return path


def peer_reading(files):
    """Seconds to read every frame and select its protein."""
    universe = MDAnalysis.Universe(*files)
    protein = universe.select_atoms("protein")
    return best_time(lambda: [len(protein.positions) for _ in universe.trajectory], 1)


def run_command(files, output):
    """In a new process. Returns its peak memory in MB."""
    report = "import resource, sys; from engine.cli import main; main(sys.argv[1:]); print(resource.getrusage(0)[2])"
    command = [sys.executable, "-c", report, "simulate", *map(str, files), "-o", str(output)]
    # Through a shell's own child, since a process forked from this one would start at this one's size.
    printed = subprocess.run(["sh", "-c", '"$@"; true', "sh", *command], capture_output=True, check=True).stdout
    return int(printed.split()[-1]) / (2**20 if sys.platform == "darwin" else 2**10)


def row(name, files, folder):
    output, specimen = folder / "stack.tif", load_specimen(files)
    ours = best_time(lambda: write_stack(simulate(load_specimen(files)), output), 2)
    held = specimen.load()
    grid = IMAGING.grid_for(held)
    kernel = best_time(lambda: scan(held.positions, held.radii, IMAGING.tip, grid), 2)
    peaks = []
    command = best_time(lambda: peaks.append(run_command(files, output)), 1)
    times = map(duration, (command, ours, kernel, peer_reading(files)))
    return name, f"{len(specimen):,}", *times, f"{np.max(peaks):.0f} MB"


def rows(folder):
    trajectories = data_folder() / "afm/trajectories"
    receptor, receptor_run = trajectories / "b2ar_gs.pdb.gz", trajectories / "b2ar_gs.xtc"
    for copies in (18, 180):
        files = receptor, repeated_xtc(receptor_run, copies, folder)
        yield row("β2 receptor with Gs, 8,384 atoms, XTC", files, folder)
    yiip, yiip_run = EXAMPLES["yiip"].files
    yield row("YiiP in its bilayer, 43,480 atoms, XTC", (yiip, repeated_xtc(yiip_run, 200, folder)), folder)
    kinase = EXAMPLES["adk"].files
    yield row("Adenylate kinase, 3,341 atoms, DCD", (kinase[0], repeated_as(".dcd", kinase, 20, folder)), folder)


def main():
    header = "Trajectory", "Frames", "Command", "In Python", "Scan alone", "MDAnalysis reading alone"
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        print_table((*header, "Command's peak memory"), rows(Path(folder)))


if __name__ == "__main__":
    main()
