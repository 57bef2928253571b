"""The paper's five methods, put together from their parts."""

import numpy as np

from engine.afm.registration import Poses
from engine.afm.similarity import masked_ssim
from engine.afm.states import auto
from engine.afm.states.frames import FEWEST_FRAMES, UsableFrames
from engine.afm.states.paper.hdsc import peel_states
from engine.afm.states.paper.irec import Clusters, ever_more_states, first_references, irec, one_state, rec, settle
from engine.afm.states.paper.steps import PaperSteps
from engine.afm.states.result import Sorting
from engine.afm.states.settings import MOST_STATES, ClusterSettings
from engine.libraries import require_library
from engine.running.progress import Progress, part

SAME_CLASS_SSIM = 0.5  # mean images of one protein's states are more alike than this; its two sides are not
MOST_CLASSES = 3  # each may hold as many states as IREC counts


def sort_as_published(frames: UsableFrames, settings: ClusterSettings, progress: Progress) -> Sorting:
    if settings.registration == "local" and not frames.aligned:
        require_library("pystackreg")
    hierarchical = settings.method == "hirec"
    parts = PaperSteps(frames, frames.order, settings, part(progress, 0, 0.3) if hierarchical else progress)
    count, notes = settings.states, []
    if count is None and settings.method in ("dsc", "rec"):
        count = int(auto.sort_automatically(frames, None).labels.max()) + 1
        notes.append(f"{settings.method.upper()} needs a number of states; it took {count} from auto's test.")

    if settings.method in ("dsc", "hdsc") or count == 1:
        labels = peel_states(parts) if count is None else parts.partition(parts.common.features, count)
        return Sorting(labels, parts.common.poses, parts.common.features, tuple(parts.losses), tuple(notes))
    if hierarchical:
        labels, poses = _within_classes(parts, count, notes, part(progress, 0.3, 1))
    elif settings.method == "rec" and count is not None:
        labels, poses = settle(parts, rec(parts, first_references(parts, count)))
    else:
        labels, poses = settle(parts, _irec(parts, count, notes))
    if count is not None and labels.max() + 1 < count:
        notes.append(f"Two references led to the same frames, which leaves {labels.max() + 1} states of {count}.")
    poses = frames.turned_alike(parts.chosen, poses, labels)
    return Sorting(labels, poses, parts.warmed_view(poses).features, tuple(parts.losses), tuple(notes))


def _irec(parts: PaperSteps, count: int | None, notes: list[str]) -> Clusters:
    """Without a count, add states until two maps are alike, and take the step before."""
    clusters = one_state(parts) if count is None else irec(parts, count)
    for more, ssim in ever_more_states(parts) if count is None else ():
        if ssim > parts.settings.same_ssim:
            notes.append(f"With {len(more.members)} states, two maps were alike (masked SSIM {ssim:.2f}).")
            break
        clusters = more
    if clusters.ending:
        notes.append(f"IREC with {len(clusters.members)} states {clusters.ending}.")
    return clusters


def _within_classes(
    parts: PaperSteps, count: int | None, notes: list[str], progress: Progress
) -> tuple[np.ndarray, Poses]:
    """Halve the frames for as long as the halves show different things, then find the states within each."""
    most = min(count or MOST_STATES, MOST_CLASSES)
    classes: list[tuple[np.ndarray, PaperSteps]] = []
    waiting = [(np.arange(len(parts)), parts)]
    while waiting:
        members, own = waiting.pop()
        halves = _unlike_halves(own) if len(classes) + len(waiting) + 2 <= most else []
        if not halves:
            classes.append((members, own))
        waiting += [
            (members[half], PaperSteps(parts.frames, own.chosen[half], parts.settings, progress)) for half in halves
        ]
    notes.append(f"Membrane sides or proteins told apart first: {len(classes)}.")

    if count is None:
        chosen = [_irec(own, None, notes) for _, own in classes]
    else:
        chosen = _shared_out([own for _, own in classes], count)
    labels, poses = np.full(len(parts), -1), parts.common.poses
    for (members, own), clusters in zip(classes, chosen, strict=True):
        found, found_poses = settle(own, clusters)
        labels[members], poses = found + labels.max() + 1, poses.replaced(members, found_poses)
    return labels, poses


def _unlike_halves(parts: PaperSteps) -> list[np.ndarray]:
    labels, poses = settle(parts, irec(parts, 2))
    halves = [np.flatnonzero(labels == label) for label in (0, 1)]
    if min(map(len, halves)) < FEWEST_FRAMES:
        return []
    poses = parts.frames.turned_alike(parts.chosen, poses, labels)
    means = [parts.frames.images(parts.chosen[half[:2000]], poses.take(half[:2000])).mean(axis=0) for half in halves]
    return halves if masked_ssim(*means) < SAME_CLASS_SSIM else []


def _shared_out(classes: list[PaperSteps], count: int) -> list[Clusters]:
    """Give each further state to the class whose maps then differ most."""
    chosen = [one_state(own) for own in classes]
    steps = [ever_more_states(own) for own in classes]
    offers: dict[int, tuple[Clusters, float] | None] = {}
    for _ in range(count - len(classes)):
        offers |= {index: next(step, None) for index, step in enumerate(steps) if index not in offers}
        if not (open_offers := {index: offer for index, offer in offers.items() if offer is not None}):
            break
        best = min(open_offers, key=lambda index: open_offers[index][1])
        chosen[best] = open_offers[best][0]
        del offers[best]
    return chosen
