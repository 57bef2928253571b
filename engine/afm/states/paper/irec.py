"""Registration and clustering (REC), its iteration (IREC), and the choice of the number of states."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from engine.afm.registration import Poses
from engine.afm.stack import Stack
from engine.afm.states.maps import similarities
from engine.afm.states.mixture import compact
from engine.afm.states.paper.steps import PaperSteps
from engine.afm.states.representatives import representatives

MOST_ROUNDS = 10
MOST_COUNTED = 10
FRAMES_PER_STATE = 10
SAME_FRAMES = 0.98  # clusters with this Jaccard index are one


@dataclass(frozen=True, eq=False)
class Clusters:
    """For each reference frame: the frames that fell with it (these may overlap), and all frames' poses against it."""

    members: list[np.ndarray]
    poses: list[Poses]
    references: list[int]  # improved: each cluster's frame with the highest silhouette
    ending: str = ""


def first_references(parts: PaperSteps, count: int) -> list[int]:
    """REC with one reference: cluster the frames as they lie on it."""
    return representatives(parts.common.features, parts.partition(parts.common.features, count)).tolist()


def rec(parts: PaperSteps, references: list[int]) -> Clusters:
    """Register and cluster once for each reference, keeping only the cluster that holds it."""
    members, poses, improved = [], [], []
    for reference in references:
        view = parts.view_from(reference)
        labels = parts.partition(view.features, len(references))
        members.append(labels == labels[reference])
        poses.append(view.poses)
        improved.append(int(representatives(view.features, labels)[labels[reference]]))
    return Clusters(members, poses, improved)


def irec(parts: PaperSteps, count: int) -> Clusters:
    """Repeat REC until the references or their clusters stop changing, a cycle shows, or the rounds run out."""
    seen, before = [first_references(parts, count)], None
    for done in range(1, MOST_ROUNDS + 1):
        parts.progress(0.6 + 0.4 * (1 - 1 / count), f"{count} states: round {done}")
        clusters = rec(parts, seen[-1])
        unchanged = before is not None and min(map(_jaccard, before.members, clusters.members)) >= SAME_FRAMES
        if clusters.references == seen[-1] or unchanged:
            ending = f"converged in round {done}"
        elif clusters.references in seen:
            ending = f"began to cycle in round {done}"
        elif done == MOST_ROUNDS:
            ending = f"had not converged by round {done}"
        else:
            seen.append(clusters.references)
            before = clusters
            continue
        break
    return Clusters(clusters.members, clusters.poses, clusters.references, ending)


def ever_more_states(parts: PaperSteps) -> Iterator[tuple[Clusters, float]]:
    """IREC for 2, 3, ... states, each with the highest masked SSIM between its registered maps."""
    for count in range(2, min(MOST_COUNTED, len(parts) // FRAMES_PER_STATE) + 1):
        clusters = irec(parts, count)
        table = similarities(_registered_maps(parts, clusters))
        yield clusters, float(table[np.triu_indices(len(table), 1)].max(initial=-1 if len(table) > 1 else 1))


def one_state(parts: PaperSteps) -> Clusters:
    return Clusters([np.ones(len(parts), bool)], [parts.common.poses], [0])


def settle(parts: PaperSteps, clusters: Clusters) -> tuple[np.ndarray, Poses]:
    """One state and one pose for every frame. One claimed twice, or never, goes to the mean that it fits best."""
    claims = np.array(clusters.members)
    doubtful = np.flatnonzero(claims.sum(axis=0) != 1)
    labels, misfit = claims.argmax(axis=0), []
    for members, poses in zip(claims, clusters.poses, strict=True) if len(doubtful) else ():
        alone = members & (claims.sum(axis=0) == 1)
        sample = np.flatnonzero(alone if alone.any() else members)[:2000]
        mean = parts.frames.rows(parts.chosen[sample], poses.take(sample)).mean(axis=0)
        misfit.append((parts.frames.rows(parts.chosen[doubtful], poses.take(doubtful)) - mean).var(axis=1))
    if len(doubtful):
        labels[doubtful] = np.argmin(misfit, axis=0)
    settled = clusters.poses[0]
    for label, poses in enumerate(clusters.poses):
        own = np.flatnonzero(labels == label)
        settled = settled.replaced(own, poses.take(own))
    return compact(labels), settled


def _registered_maps(parts: PaperSteps, clusters: Clusters) -> list[Stack]:
    members = [np.flatnonzero(own) for own in clusters.members]
    labels = np.repeat(np.arange(len(members)), [len(own) for own in members])
    every = np.concatenate(members)
    poses = Poses.joined([poses.take(own) for own, poses in zip(members, clusters.poses, strict=True)])
    poses = parts.frames.turned_alike(parts.chosen[every], poses, labels)
    return [parts.lafm(own, poses.take(labels == label)) for label, own in enumerate(members)]


def _jaccard(first: np.ndarray, second: np.ndarray) -> float:
    return float((first & second).sum() / (first | second).sum())
