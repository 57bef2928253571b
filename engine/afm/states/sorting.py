"""The way in: sort a stack by any method, and change the number of states afterwards."""

from dataclasses import replace

import numpy as np

from engine.afm.left_out import left_out_notes
from engine.afm.recorded import RECOUNTED, SORTED
from engine.afm.registration import Poses
from engine.afm.spoilt_frames import screened
from engine.afm.stack import Stack
from engine.afm.states import auto
from engine.afm.states.frames import UsableFrames
from engine.afm.states.preparing import prepare_frames
from engine.afm.states.result import NO_STATE, Clustering
from engine.afm.states.sequence import if_ordered
from engine.afm.states.settings import ClusterSettings
from engine.errors import InputError, naming
from engine.running.blas import blas_threads
from engine.running.progress import Progress, silent

FRAMES_PER_STATE = 5


def cluster_frames(stack: Stack, settings: ClusterSettings | None = None, *, progress: Progress = silent) -> Clustering:
    """Sort the frames of a stack of single particles into conformational states, and find each one's pose.

    Spoilt frames are left out.
    """
    return sort_usable_frames(screened(stack), settings or ClusterSettings(), progress)


def sort_usable_frames(stack: Stack, settings: ClusterSettings, progress: Progress) -> Clustering:
    """`cluster_frames` of a stack that has been screened."""
    with naming(stack.source):
        every = UsableFrames(stack, aligned=settings.aligned, seed=settings.seed)
        prepared = prepare_frames(every, correct_tip=settings.correct_tip)
        frames, original = prepared.frames, prepared.original
        _check_count(settings.states, len(frames.order))
    # The matrices are small, and a second thread only waits.
    with blas_threads(1):
        if settings.method == "auto":
            found = auto.sort_automatically(frames, settings.states, progress)
        else:
            progress(0.0, "Loading TensorFlow")
            from engine.afm.states.paper.methods import sort_as_published

            found = sort_as_published(frames, settings, progress)
        row = np.full(len(stack), len(frames.order))  # of each frame in the method's results; one more is blank
        row[frames.order] = np.arange(len(frames.order))
        row = row[original] if len(original) else row
        poses = Poses.joined([found.poses.after(found.poses.settled()), Poses.identity(1)]).take(row)
        features = np.pad(found.features.astype(np.float32), ((0, 1), (0, 0)))[row]
        notes = (*found.notes, *left_out_notes(stack), *_flat_notes(every.flat), *prepared.notes)
        state, sure = np.where(stack.usable, 0, NO_STATE), np.zeros(len(stack))
        unlabelled = Clustering(
            state, poses, sure, features, every.order, settings, found.losses, notes, history=stack.history
        )
        unlabelled = replace(unlabelled, original=original, tip=prepared.tip, left_out=stack.left_out)
        if if_ordered(found.features, frames.moments[frames.order]) is not None:
            unlabelled = replace(unlabelled, moments=frames.moments)
        labelled = unlabelled.relabelled(found.labels[row[every.order]], by_time=settings.method == "auto")
        outcome: dict[str, object] = {
            "in_order": bool(len(labelled.moments)),
            "copies": len(every.order) - len(frames.order),
        }
        outcome |= {"tip": prepared.tip and prepared.tip.outcome, **stack.frame_counts}
        return replace(labelled, offered=found.offered).after(SORTED, settings, notes=notes, **outcome)


def with_count(clustering: Clustering, count: int) -> Clustering:
    """The same frames divided into another number of states, without registering or training again."""
    settings = replace(clustering.settings, states=count)
    _check_count(count, len(clustering.distinct))
    if count == clustering.count:
        return clustering
    features = clustering.features[clustering.order]
    with blas_threads(1):
        if settings.method == "auto":
            own = clustering.distinct
            labels = auto.find_basins(clustering.features[own], count, clustering.moments_of(own)).labels(features)
        else:
            from engine.afm.states.paper.spectral import spectral_labels

            labels = spectral_labels(features, count, settings.seed)
        recounted = replace(clustering, settings=settings).relabelled(labels, by_time=settings.method == "auto")
        return recounted.after(RECOUNTED, {"states": count})


def _check_count(count: int | None, frames: int) -> None:
    if count is not None and frames < FRAMES_PER_STATE * count:
        raise InputError(
            f"There are too few frames for {count} states: {frames}, where {FRAMES_PER_STATE * count} are needed."
        )


def _flat_notes(flat: np.ndarray) -> list[str]:
    if not flat.any():
        return []
    return [f"Flat frames: {flat.sum():,}, the first being frame {flat.argmax()}. They get state 0 and confidence 0."]
