"""Clustering: states against smooth motion, time and the tip, on movies whose truth is known.

python -m benchmarks.bench_motion known other opening measured
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from scipy.io import loadmat
from scipy.stats import spearmanr

from benchmarks import known_motion, other_motion
from benchmarks.bench_states import quick_scan
from benchmarks.scores import state_agreement
from benchmarks.timing import data_folder, print_table
from engine.afm import Stack, find_particles, read_stack
from engine.afm.examples import example_specimen
from engine.afm.simulation import Imaging, simulate
from engine.afm.states import Clustering, ClusterSettings, cluster_frames
from engine.afm.states.kinetics import kinetics

SEEDS = range(901, 911)  # the thresholds were chosen on seeds under 10


def known_movie(name: str, seed: int, frames: int = 2000) -> dict:
    with patch.object(known_motion, "scan", quick_scan):
        return known_motion.make(name, frames, seed)


def sort_movie(truth: dict) -> tuple[Stack, Clustering]:
    stack = Stack(truth["heights"], truth["pixel_nm"], truth["times_s"])
    return stack, cluster_frames(stack, ClusterSettings(aligned=not truth["angle_deg"].any()))


def dwell_error(truth: dict, stack: Stack, found: Clustering) -> float:
    """The largest relative error of a state's mean dwell time. A true visit lasts until another state is reached."""
    settled = np.flatnonzero(truth["state"] >= 0)
    state, lengths = truth["state"][settled], np.diff(truth["times_s"][settled])
    dwells, errors = kinetics(stack, found).mean_dwell, []
    for each in np.unique(state):
        own = state[:-1] == each
        true = lengths[own].sum() / max(np.count_nonzero(own & (state[1:] != each)), 1)
        errors.append(abs(dwells[np.bincount(found.state[settled][state == each]).argmax()] / true - 1))
    return max(errors)


def _accuracy(names: list[str], make: Callable[[str, int], dict], seeds: range) -> None:
    def rows() -> Iterator[tuple]:
        for name in names:
            right, offered, agreements, follows, dwells = 0, 0, [], [], []
            for seed in seeds:
                stack, found = sort_movie(truth := make(name, seed))
                count = truth["state"].max() + 1
                right, offered = right + (found.count == count), offered + bool(found.offered)
                if count > 1:
                    agreements.append(state_agreement(truth["state"], found.state))
                    dwells.append(dwell_error(truth, stack, found))
                elif truth["swing_deg"].any():
                    follows.append(abs(spearmanr(found.motion, truth["swing_deg"])[0]))
            worst = [f"{min(values):.3f}" if values else "" for values in (agreements, follows)]
            yield name, count, f"{right} of {len(seeds)}", offered, *worst, f"{max(dwells):.0%}" if dwells else ""

    print(f"auto, not told the count; the worst of seeds {seeds[0]} to {seeds[-1]}\n")
    print_table(["Set", "States", "Right count", "More offered", "Agreement", "Motion, ρ", "Dwell error"], rows())


def known() -> None:
    _accuracy(list(known_motion.SETS), known_movie, SEEDS)


def other() -> None:
    _accuracy(list(other_motion.SETS), other_motion.make, range(411, 413))


def opening() -> None:
    found = cluster_frames(simulate(example_specimen("adk", lay_flat=True), Imaging()))
    follows = spearmanr(found.motion, np.arange(len(found.motion)))[0]
    print(f"Adenylate kinase's opening: {found.count} state, whose motion follows time at ρ = {follows:.3f}\n")


def measured() -> None:
    annexin = Stack(np.moveaxis(loadmat(data_folder() / "afm/stacks/annexin_v_hsafm.mat")["data"], 2, 0), 0.25)
    repeated = replace(annexin, heights=annexin.heights.repeat(5, axis=0))
    print(
        "States of annexin V, and with every frame five times:", *(cluster_frames(s).count for s in (annexin, repeated))
    )
    movie = read_stack(data_folder() / "afm/stacks/t1r_movie.tif", pixel_nm=0.625, height_unit="nm")
    t1r = find_particles(movie).stack()
    print("States of T1R on five seeds:", *(cluster_frames(t1r, ClusterSettings(seed=seed)).count for seed in range(5)))


def main(*parts: str) -> None:
    for part in parts or ("opening", "measured"):
        globals()[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
