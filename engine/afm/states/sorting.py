"""The way in: sort a stack by any method, and change the number of states afterwards."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from engine.afm.left_out import left_out_notes
from engine.afm.recorded import RECOUNTED, SORTED
from engine.afm.registration import Poses
from engine.afm.stack import Stack
from engine.afm.states import auto
from engine.afm.states.frames import UsableFrames
from engine.afm.states.result import NO_STATE, Clustering
from engine.afm.states.settings import ClusterSettings
from engine.errors import InputError, naming
from engine.running.progress import Progress, silent

FRAMES_PER_STATE = 5


def cluster_frames(stack: Stack, settings: ClusterSettings | None = None, *, progress: Progress = silent) -> Clustering:
    """Sort the frames of a stack of single particles into conformational states, and find each one's pose."""
    settings = settings or ClusterSettings()
    with naming(stack.source):
        frames = UsableFrames(stack, aligned=settings.aligned, seed=settings.seed)
        _check_count(settings.states, len(frames.order))
    # The matrices are small, and a second thread only waits.
    with threadpool_limits(1, "blas"):
        if settings.method == "auto":
            found = auto.sort_automatically(frames, settings.states, progress)
        else:
            progress(0.0, "Loading TensorFlow")
            from engine.afm.states.paper.methods import sort_as_published

            found = sort_as_published(frames, settings, progress)
        poses = Poses.identity(len(stack)).replaced(frames.order, found.poses.after(found.poses.settled()))
        features = np.zeros((len(stack), found.features.shape[1]), np.float32)
        features[frames.order] = found.features
        notes = (*found.notes, *left_out_notes(stack), *_flat_notes(frames.flat))
        state, sure = np.where(stack.usable, 0, NO_STATE), np.zeros(len(stack))
        unlabelled = Clustering(
            state, poses, sure, features, frames.order, settings, found.losses, notes, history=stack.history
        )
        return unlabelled.relabelled(found.labels).after(SORTED, settings, notes=notes, **stack.frame_counts)


def with_count(clustering: Clustering, count: int) -> Clustering:
    """The same frames divided into another number of states, without registering or training again."""
    settings = replace(clustering.settings, states=count)
    _check_count(count, len(clustering.order))
    if count == clustering.count:
        return clustering
    features = clustering.features[clustering.order]
    with threadpool_limits(1, "blas"):
        if settings.method == "auto":
            labels = auto.partition(features, count)
        else:
            from engine.afm.states.paper.spectral import spectral_labels

            labels = spectral_labels(features, count, settings.seed)
        return replace(clustering, settings=settings).relabelled(labels).after(RECOUNTED, {"states": count})


def _check_count(count: int | None, frames: int) -> None:
    if count is not None and frames < FRAMES_PER_STATE * count:
        raise InputError(
            f"There are too few frames for {count} states: {frames}, where {FRAMES_PER_STATE * count} are needed."
        )


def _flat_notes(flat: np.ndarray) -> list[str]:
    if not flat.any():
        return []
    return [f"Flat frames: {flat.sum():,}, the first being frame {flat.argmax()}. They get state 0 and confidence 0."]
