"""States that are one state in two orientations, as happens with nearly symmetric molecules.

Least squares cannot tell a trimer's three orientations apart when its sectors differ by less than they wobble. The
mixture can, since it weighs each direction by its wobble, and would report a state for each. Likewise one end
of a motion can fit the mean best the wrong way round.
"""

from collections.abc import Callable

import numpy as np

from engine.afm.registration import Poses
from engine.afm.registration.matching import refine
from engine.afm.registration.window import Window
from engine.afm.states.distinctness import Verdict, judge
from engine.afm.states.mixture import compact, whitening
from engine.afm.states.thresholds import RIVAL_MISFIT, SAME_STATE, SMALLEST_ROTATION_DEG

STARTS = 12
AVERAGED_FRAMES = 300


def join_rotated_copies(
    window: Window,
    frames: np.ndarray,
    poses: Poses,
    labels: np.ndarray,
    features: np.ndarray,
    project: Callable[[np.ndarray], np.ndarray],
    moments: np.ndarray | None = None,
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
        rotations, misfit = refine(of_means, tried, starts, means[large], steps=8)
        gaps = project(of_means.view(tried, rotations, means[large])) - project(means[large, None])
        is_rotated = np.abs(rotations.angle_deg) > SMALLEST_ROTATION_DEG
        distance, misfit = (
            np.where(is_rotated, each, np.inf) for each in (np.linalg.norm(gaps @ matrix, axis=1), misfit)
        )
        for small, run in zip(list(waiting), np.arange(len(tried)).reshape(-1, STARTS), strict=True):
            own, nearest, fittest = members[small], run[distance[run].argmin()], run[misfit[run].argmin()]
            if distance[nearest] < SAME_STATE:
                rotated = poses.take(own).after(rotations.take(nearest[None]))
            elif misfit[fittest] < RIVAL_MISFIT * np.var(means[small] - means[large]):
                # It may continue the larger state's motion.
                rotated, _ = refine(
                    window, frames[own], poses.take(own).after(rotations.take(fittest[None])), means[large]
                )
                both = np.concatenate([members[large], own])
                points = np.concatenate([features[members[large]], project(window.view(frames[own], rotated, np.nan))])
                if judge(points, labels[both] != large, None if moments is None else moments[both]) > Verdict.SAME:
                    continue
            else:
                continue
            poses, labels[own] = poses.replaced(own, rotated), large
            waiting.remove(small)
    return poses, compact(labels)
