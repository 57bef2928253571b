"""The default method: principal components, basins whose count is tested, and a reference for each state."""

from collections.abc import Callable

import numpy as np

from engine.afm.registration import Poses
from engine.afm.registration.matching import match
from engine.afm.states.components import fit_components, fit_filling
from engine.afm.states.copies import join_rotated_copies
from engine.afm.states.counting import Basins, find_states
from engine.afm.states.frames import UsableFrames
from engine.afm.states.result import Sorting
from engine.afm.states.sequence import if_ordered
from engine.running.progress import Progress, silent

FEATURES = 40
SEARCHED_FRAMES = 12_000  # the states are looked for among these; the rest are only assigned
FILLING_FRAMES = 1000
ROUNDS = 3
FRAMES_AT_ONCE = 8192


def sort_automatically(frames: UsableFrames, count: int | None, progress: Progress = silent) -> Sorting:
    searched, rest = np.split(frames.order, [SEARCHED_FRAMES])
    progress(0.0, "Looking for states" if frames.aligned else "Registering the frames")
    poses = frames.common_poses(searched)
    project, features = embed(frames, searched, poses)
    moments = if_ordered(features, frames.moments[searched])
    basins = find_basins(features, count if frames.aligned or count == 1 else None, moments)
    labels = basins.labels(features)

    # A frame that resembles the common mean little may lie wrongly on it, and form a false state with others
    # like it. Against the states' own means, all rotated one way, it finds its place.
    means, rotated = None, False
    if not frames.aligned:
        poses, labels = join_rotated_copies(frames.window, searched, poses, labels, features, project, moments)
        for done in range(ROUNDS):
            progress(0.3 + 0.4 * done / ROUNDS, "Registering each frame to its state")
            means, _ = frames.state_means(searched, poses, labels)
            found, previous = match(frames.window, searched, means, shift_rings=2).poses, labels
            project, features = embed(frames, searched, found)
            basins = find_basins(features, 1 if count == 1 else None, moments)
            labels = basins.labels(features)
            poses, labels = join_rotated_copies(frames.window, searched, found, labels, features, project, moments)
            if _agree(previous, labels):
                break
        if rotated := poses is not found:
            features = project(frames.rows(searched, poses, np.nan))

    all_poses, all_features = [poses], [features]
    for start in range(0, len(rest), FRAMES_AT_ONCE):
        progress(0.7 + 0.3 * start / len(rest), "Assigning the other frames")
        chosen = rest[start : start + FRAMES_AT_ONCE]
        found = (
            Poses.identity(len(chosen)) if means is None else match(frames.window, chosen, means, shift_rings=2).poses
        )
        all_poses.append(found)
        all_features.append(project(frames.rows(chosen, found, np.nan)))
    features = np.concatenate(all_features)
    if count not in (None, labels.max() + 1) or (len(rest) and rotated):
        basins, rotated = find_basins(features, count, moments), False
    labels = labels if rotated else basins.labels(features)
    return Sorting(labels, Poses.joined(all_poses), features, offered=0 if rotated else basins.offered)


def embed(
    frames: UsableFrames, chosen: np.ndarray, poses: Poses
) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    """What takes rows of pixels to the principal components of the chosen frames, and those frames' own scores."""
    rng, rows = np.random.default_rng(frames.seed), frames.rows(chosen, poses, np.nan)
    filling = None if frames.aligned else fit_filling(rows[:FILLING_FRAMES], rng)

    def filled(rows: np.ndarray) -> np.ndarray:
        return rows if filling is None else filling.fill(rows, np.isnan(rows))

    components = fit_components(filled(rows), FEATURES, rng)
    return lambda rows: components.project(filled(rows)), components.project(rows)


def find_basins(features: np.ndarray, count: int | None, moments: np.ndarray | None) -> Basins:
    """The states among the first rows of features, which come in random order."""
    return find_states(features[:SEARCHED_FRAMES], count, None if moments is None else moments[:SEARCHED_FRAMES])


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    if first.max() != second.max():
        return False
    return sum(np.bincount(second[first == label]).max() for label in range(first.max() + 1)) > 0.97 * len(first)
