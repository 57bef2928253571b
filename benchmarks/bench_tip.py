"""The tip: verdicts on movies with known tips, the shape of a published double tip, and time."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks import known_tips
from benchmarks.timing import best_time, data_folder, duration, print_table
from engine.afm import Stack, diagnose_tip, study_tip
from engine.afm.tips import Stretch

_TRUE_APEX = 6, 4  # row and column of the published tip's first apex


def _verdict(stretch: Stretch, tip: known_tips.KnownTip) -> str:
    found, true = (
        (stretch.second_apex is not None, stretch.parachuting is not None),
        (bool(tip.apex), bool(tip.fall_nm)),
    )
    if found == true:
        return "right"
    return "cannot tell" if stretch.doubt else "false fault" if any(np.greater(found, true)) else "missed"


def _known_tips(seeds: range) -> Iterator[tuple[object, ...]]:
    for name, case in known_tips.CASES.items():
        verdicts, errors, seconds = [], [], []
        for seed in seeds:
            stack, truth = known_tips.make(case, seed)
            start = time.process_time()
            diagnosis = diagnose_tip(stack)
            seconds.append(time.process_time() - start)
            changes = np.flatnonzero(np.diff(truth["tip"])) + 1
            if len(diagnosis.changes) != len(changes):
                verdicts.append(f"{len(diagnosis.changes)} changes")
                continue
            errors += np.abs(changes - diagnosis.changes).tolist()
            verdicts.append(", ".join(sorted(set(map(_verdict, diagnosis.stretches, case.tips)))))
        counts = "; ".join(f"{verdict}: {verdicts.count(verdict)}" for verdict in sorted(set(verdicts)))
        yield name, counts, max(errors, default=""), duration(float(np.median(seconds)))


def shape_error_nm(image: np.ndarray, true_tip: np.ndarray, surfaces: np.ndarray) -> float:
    """The RMS error of a reconstruction, over the points of the published tip that touch the surfaces."""
    rows, cols = surfaces.shape[1:]
    padded = np.pad(surfaces, ((0, 0), *((side, side) for side in true_tip.shape)))
    lifts = np.array(
        [padded[:, 14 - y :, 14 - x :][:, :rows, :cols] + drop for (y, x), drop in np.ndenumerate(true_tip)]
    )
    touching = np.unravel_index(np.unique(lifts.argmax(axis=0)[lifts.max(axis=0) > 0]), true_tip.shape)
    found = image[tuple(at - apex + len(image) // 2 for at, apex in zip(touching, _TRUE_APEX, strict=True))]
    return float(np.sqrt(np.mean((found - true_tip[touching]) ** 2)))


def main() -> None:
    with np.load(data_folder() / "afm/stacks/double_tip.npz") as file:
        stack, tip, surfaces = Stack(file["images"] / 10, 1.0), file["tip"] / 10, file["surfaces"] / 10
    (shape,) = study_tip(stack).shapes
    error = f"{shape_error_nm(shape.image.heights[0], tip, surfaces):.2f} nm" if shape else "no shape"
    print_table(
        ["double_tip.npz, RMS where it touches", "Time"], [(error, duration(best_time(lambda: study_tip(stack), 3)))]
    )
    print_table(["Movie", "Verdicts", "Worst dating, frames", "CPU time"], _known_tips(range(10, 14)))


if __name__ == "__main__":
    main()
