"""The readers written here against MDAnalysis's, on one job: open a trajectory and scan all its frames.

A reader is worth its code only while that job takes at least twice as long without it. Times are CPU seconds.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import gemmi
import MDAnalysis
from MDAnalysisTests import datafiles

from benchmarks.timing import duration, print_table

SYSTEMS = {
    "YiiP in its bilayer": (datafiles.GRO_MEMPROT, datafiles.XTC_MEMPROT),
    "Adenylate kinase in water": (datafiles.GRO, datafiles.XTC),
}
FRAMES = {".xtc": 1000, ".trr": 1000, ".pdb": 20, ".gro": 20}
# Prints the time of the first run in a process, with its imports, as in a command; then of a second, as in a page.
JOB = """
import functools, sys, time
from engine.afm.simulation import simulate
from engine.afm.structures import formats, load_specimen
replaced, *files = sys.argv[1:]
if replaced:
    from engine.afm.structures.formats import others
    readers = formats._STRUCTURE_READERS if replaced in formats.STRUCTURE_SUFFIXES else formats._TRAJECTORY_READERS
    readers[replaced] = "others"
    formats._TRAJECTORY_READERS[".frame"], others._FORMATS[".frame"] = "others", "GRO"
    others._open = functools.cache(others._open.__wrapped__)
start = 0
for _ in range(2):
    simulate(load_specimen(files))
    print(time.process_time() - start)
    formats._read_structure.cache_clear(), formats._open_trajectory.cache_clear()
    if replaced:
        others._open.cache_clear()
    start = time.process_time()
"""


def write_frames(universe, path, frames):
    with MDAnalysis.Writer(str(path), len(universe.atoms), multiframe=frames > 1) as writer:
        for frame in range(frames):
            universe.trajectory[frame % len(universe.trajectory)]
            writer.write(universe.atoms)


def files_for(universe, structure, path, frames):
    """Ours, and the same frames for MDAnalysis, which reads only one from a GRO file and so gets a file for each."""
    if path.suffix != ".gro":
        write_frames(universe, path, frames)
        return 2 * [[path] if path.suffix == ".pdb" else [structure, path]]
    write_frames(universe, path, 1)
    content, singles = path.read_bytes(), [path.with_name(f"{frame}.frame") for frame in range(frames)]
    for single in singles:
        single.write_bytes(content)
    path.with_name("all.gro").write_bytes(content * frames)
    return [path.with_name("all.gro")], [path, *singles]


def cpu_seconds(files, replaced=""):
    printed = subprocess.run([sys.executable, "-c", JOB, replaced, *map(str, files)], capture_output=True, check=True)
    return [float(line) for line in printed.stdout.split()]


def gemmi_seconds(path):
    start = time.process_time()
    gemmi.FlatStructure(gemmi.read_pdb(str(path)))
    return time.process_time() - start


def rows(folder):
    for name, (structure, trajectory) in SYSTEMS.items():
        universe = MDAnalysis.Universe(structure, trajectory, in_memory=True)
        for ending, frames in FRAMES.items():
            own_files, peer_files = files_for(universe, structure, path := folder / f"run{ending}", frames)
            pairs = zip(cpu_seconds(own_files), cpu_seconds(peer_files, ending), strict=True)
            cells = [f"{duration(ours)}, {theirs / ours:.1f}x" for ours, theirs in pairs]
            yield name, ending, f"{frames:,}", *cells, duration(gemmi_seconds(path)) if ending == ".pdb" else ""
            path.unlink()


def main():
    header = "System", "Format", "Frames", "New process, and speed-up", "Running process", "gemmi, reading alone"
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        print_table(header, rows(Path(folder)))


if __name__ == "__main__":
    main()
