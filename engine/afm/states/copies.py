"""States that are one state in two orientations, as happens with nearly symmetric molecules.

Least squares cannot tell a trimer's three orientations apart when its sectors differ by less than they wobble. The
mixture can, since it weighs each direction by its wobble, and would report a state for each.
"""

from collections.abc import Callable

import numpy as np

from engine.afm.registration import Poses
from engine.afm.registration.matching import refine
from engine.afm.registration.window import Window
from engine.afm.states.mixture import compact, whitening

STARTS = 12
SMALLEST_ROTATION_DEG = 20
SAME_STATE = 3.0  # standard deviations between two means; states that the mixture tells apart are further
AVERAGED_FRAMES = 300


def join_rotated_copies(
    window: Window,
    frames: np.ndarray,
    poses: Poses,
    labels: np.ndarray,
    features: np.ndarray,
    project: Callable[[np.ndarray], np.ndarray],
) -> tuple[Poses, np.ndarray]:
    """The poses and labels once each state that is a larger one rotated has been rotated back and joined to it."""
    members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    if len(members) == 1:
        return poses, labels
    means = np.array([window.mean(frames[own[:AVERAGED_FRAMES]], poses.take(own[:AVERAGED_FRAMES])) for own in members])
    matrix = whitening(features - np.array([features[own].mean(axis=0) for own in members])[labels])
    of_means, labels = window.of_images(means), labels.copy()
    waiting = list(np.argsort([-len(own) for own in members], kind="stable"))
    while len(waiting) > 1:
        large = waiting.pop(0)
        tried = np.repeat(waiting, STARTS)
        starts = Poses.joined([Poses.rotations(STARTS)] * len(waiting))
        rotations, _ = refine(of_means, tried, starts, means[large], steps=8)
        gaps = project(of_means.view(tried, rotations, means[large])) - project(means[large, None])
        distance = np.where(
            np.abs(rotations.angle_deg) > SMALLEST_ROTATION_DEG, np.linalg.norm(gaps @ matrix, axis=1), np.inf
        )
        for best in distance.reshape(-1, STARTS).argmin(axis=1) + STARTS * np.arange(len(waiting)):
            if distance[best] < SAME_STATE:
                own = members[tried[best]]
                poses, labels[own] = poses.replaced(own, poses.take(own).after(rotations.take(best[None]))), large
                waiting.remove(tried[best])
    return poses, compact(labels)
