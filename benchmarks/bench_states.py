"""Clustering: accuracy on stacks whose states and poses are known, and speed.

`python -m benchmarks states` runs the quick parts. Others are asked for by name:

    python -m benchmarks.bench_states known seeds other annexin speed paper preset long
"""

import sys
from collections.abc import Iterator
from functools import cache, partial
from unittest.mock import patch

import numpy as np
from scipy.io import loadmat

from benchmarks import known_states, other_states
from benchmarks.scores import angle_error, state_agreement
from benchmarks.timing import best_time, data_folder, duration, print_table
from engine.afm import Grid, Stack, Tip, scan
from engine.afm.states import ClusterSettings, cluster_frames, state_maps

SEEDS = (301, 302, 303)  # the method was developed on seeds under 300
LONG_FRAMES = 100_000


def _quick_scan(atoms: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """What `known_states.scan` gives, to 1e-4 nm, in a hundredth of the time."""
    tip = Tip(known_states.TIP_RADIUS / 10, np.degrees(known_states.HALF_ANGLE))
    return 10 * scan(atoms / 10, radii / 10, tip, Grid((known_states.PIXELS,) * 2, known_states.PIXEL / 10)).heights


@cache
def known_set(name: str, seed: int, frames: int = 2000) -> dict:
    with patch.object(known_states, "scan", _quick_scan):
        return known_states.make(name, frames, seed)


def sort(truth: dict, **settings: object):
    stack = Stack(truth["heights"], truth["pixel_nm"])
    return cluster_frames(stack, ClusterSettings(aligned=not truth["angle_deg"].any(), **settings))


def _score(truth: dict, **settings: object) -> tuple[float, int, float]:
    found = sort(truth, **settings)
    errors = angle_error(truth["state"], truth["angle_deg"], found.poses.angle_deg)
    return state_agreement(truth["state"], found.state), found.count, float(np.median(errors))


def _accuracy(names: list[str], make, seeds: tuple[int, ...]) -> None:
    def rows() -> Iterator[tuple]:
        for name in names:
            truths = [make(name, seed) for seed in seeds]
            agreements, counts, errors = zip(*map(_score, truths), strict=True)
            turned = f"{max(errors):.1f}°" if truths[0]["angle_deg"].any() else ""
            yield name, f"{min(agreements):.3f}", ", ".join(map(str, counts)), truths[0]["state"].max() + 1, turned

    print(f"auto, not told the count; the worst of seeds {', '.join(map(str, seeds))}\n")
    print_table(["Set", "Agreement", "States found", "True", "Median angle error"], rows())


def known() -> None:
    _accuracy(list(known_states.SETS), known_set, SEEDS[:1])


def seeds() -> None:
    _accuracy(list(known_states.SETS), known_set, SEEDS)


def other() -> None:
    _accuracy(list(other_states.SETS), other_states.make, SEEDS[:1])


def annexin_errors() -> np.ndarray:
    """Each frame's angle against its authors', modulo 120°. Theirs turn (row, column), which is our clockwise."""
    content = loadmat(data_folder() / "afm/stacks/annexin_v_hsafm.mat")
    found = cluster_frames(Stack(np.moveaxis(content["data"], 2, 0), 0.25), ClusterSettings(states=1))
    theirs = -content["alignment"][:, 2]
    return angle_error(np.zeros(len(theirs), int), 3 * theirs, 3 * found.poses.angle_deg) / 3


def annexin() -> None:
    print(f"Annexin V, one state: median angle error {np.median(annexin_errors()):.2f}° modulo 120°\n")


def _timed(cases: list[tuple[str, dict]], repeats: int) -> None:
    def rows() -> Iterator[tuple]:
        for name, settings in cases:
            truth, scores = known_set(name, SEEDS[0]), []
            seconds = best_time(lambda t=truth, s=settings, out=scores: out.append(sort(t, **s)), repeats)
            label = ", ".join(f"{key} {value}" for key, value in settings.items()) or "auto"
            yield name, label, f"{state_agreement(truth['state'], scores[0].state):.3f}", duration(seconds)

    print_table(["Set of 2,000 frames", "Settings", "Agreement", "Time"], rows())


def speed() -> None:
    _timed([("aligned", {}), ("any-angle", {}), ("both-sides", {})], repeats=3)


def paper() -> None:
    import engine.afm.states.paper.methods  # noqa: F401 - times are taken after imports

    cases = [(name, {"method": "dsc", "states": 4}) for name in ("aligned", "aligned-noise10")]
    cases += [("rare-state", {"method": "dsc", "states": 2}), ("aligned", {"method": "hdsc"})]
    _timed([*cases, ("any-angle", {"method": "irec", "states": 4})], repeats=1)


def preset() -> None:
    import engine.afm.states.paper.methods  # noqa: F401

    _timed([("aligned", {"method": "dsc", "states": 4, "network": "paper"})], repeats=1)


def long() -> None:
    """Copies of 10,000 frames, each with noise of its own, sorted and mapped."""

    def run(truth: dict, results: list) -> None:
        results.append(sort(truth))
        state_maps(Stack(truth["heights"], truth["pixel_nm"]), results[0])

    import resource  # Windows has none, and the tests use the rest of this module

    def rows() -> Iterator[tuple]:
        for name in ("aligned", "drifting"):
            parts = [known_set(name, seed) for seed in range(SEEDS[0], SEEDS[0] + 5)]
            for frames in (LONG_FRAMES // 10, LONG_FRAMES):
                copies = parts * (frames // 10_000)
                truth = {
                    key: np.concatenate([part[key] for part in copies]) for key in ("heights", "state", "angle_deg")
                }
                truth["heights"] += 0.1 * np.random.default_rng(0).standard_normal(truth["heights"].shape, np.float32)
                truth["pixel_nm"], results = parts[0]["pixel_nm"], []
                seconds = best_time(partial(run, truth, results), 1)
                agreement = state_agreement(truth["state"], results[0].state)
                peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
                yield name, f"{frames:,}", f"{agreement:.3f}", duration(seconds), f"{peak_gb:.2f} GB"

    print_table(["Set", "Frames", "Agreement", "Time", "Peak memory so far"], rows())


def main(*parts: str) -> None:
    for part in parts or ("known", "annexin", "speed", "paper"):
        globals()[part]()


if __name__ == "__main__":
    main(*sys.argv[1:])
