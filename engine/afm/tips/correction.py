"""Frames as one sound tip would have given them, so that the tip makes neither states nor domains."""

from dataclasses import dataclass, replace

import numpy as np

from engine.afm.registration import Poses, register
from engine.afm.scanning.geometry import Tip
from engine.afm.stack import Stack
from engine.afm.tips.findings import TipDiagnosis
from engine.afm.tips.ghosts import above_leftovers, first_guess, unghosted
from engine.afm.tips.morphology import dilate, tip_shape
from engine.afm.tips.parachuting import with_skirts
from engine.afm.tips.survey import on_support, spread_over
from engine.afm.tips.template import Template, in_poses, moved
from engine.running.blas import blas_threads

COMPONENTS = 8  # of the model that fills hidden pixels: enough for a few states and their motions
# Components in each. The mean alone serves until the poses are right, or they would learn what a wrong pose filled in.
ROUNDS = (0, 0, COMPONENTS, COMPONENTS)
LEARNING_FRAMES = 800
_PIXELS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Restored:
    """What `restore_frames` gives. Frames keep their number, place and angle, and the stack its per-frame table.

    Attributes
    ----------
    stack : Stack
        Frames to register and compare. They look alike at any angle and in every stretch, which under parachuting
        or beside a blunter stretch costs detail: all are then as blunt as the bluntest.
    unghosted : Stack
        Frames to find peaks in: as measured, less the second apex's image.
    hidden : ndarray of bool, shape (frame, y, x), or None
        The pixels that neither apex touched. Both stacks hold there what the frame's other pixels imply.
    """

    stack: Stack
    unghosted: Stack
    hidden: np.ndarray | None = None


def restore_frames(stack: Stack, diagnosis: TipDiagnosis, *, aligned: bool = False) -> Restored:
    """Undo what `diagnosis` found. Under a sound tip both stacks of the result are `stack` itself.

    With `aligned`, the frames are taken to need no registration.
    """
    if diagnosis.sound:
        return Restored(stack, stack)
    with blas_threads(1):
        single, hidden = _without_ghosts(stack, diagnosis, aligned)
        alike = single
        if falls := [stretch.parachuting for stretch in diagnosis.stretches if stretch.parachuting]:
            alike = replace(single, heights=with_skirts(single, min(falls)))
        if diagnosis.changes:
            alike = _evened(alike, diagnosis, aligned)
    return Restored(alike, single, hidden)


def _poses(stack: Stack, aligned: bool) -> Poses:
    return Poses.identity(len(stack)) if aligned else register(stack)


def _runs(stack: Stack, frames: np.ndarray) -> list[np.ndarray]:
    return np.array_split(frames, len(frames) * stack.heights[0].size // _PIXELS_AT_ONCE + 1) if len(frames) else []


def _without_ghosts(stack: Stack, diagnosis: TipDiagnosis, aligned: bool) -> tuple[Stack, np.ndarray | None]:
    """Register the eroded frames, and then read each pixel through the apex that a model of its frame says touched."""
    runs = [
        (run, stretch.second_apex)
        for at, stretch in enumerate(diagnosis.stretches)
        if stretch.second_apex
        for run in _runs(stack, np.flatnonzero((diagnosis.stretch == at) & stack.usable))
    ]
    if not runs:
        return stack, None
    single, hidden = replace(stack, heights=stack.heights.copy()), np.zeros(stack.heights.shape, bool)
    support = stack.heights[:, :1, :1] - on_support(stack.heights)[:, :1, :1]
    for run, apex in runs:
        single.heights[run] = first_guess(stack.take(run), apex, support[run]).heights
    poses = _poses(above_leftovers(single, support + max(apex.depth_nm for _, apex in runs)), aligned)
    learning = spread_over(np.flatnonzero(stack.usable), LEARNING_FRAMES)
    for done, components in enumerate(ROUNDS):
        poses = _poses(single, aligned) if done == 1 else poses
        template = Template.of(single.take(learning), poses.take(learning), components)
        for run, apex in runs:
            found = unghosted(stack.take(run), apex, template.expected(single.take(run), poses.take(run)))
            single.heights[run], hidden[run] = found.stack.heights, found.hidden
    return single, hidden


def _evened(stack: Stack, diagnosis: TipDiagnosis, aligned: bool) -> Stack:
    """The stretches made alike: each as blunt as the bluntest, and with one mean but for their shares of the states."""
    poses, even, pixel_nm = _poses(stack, aligned), replace(stack, heights=stack.heights.copy()), stack.pixel_nm
    members = [np.flatnonzero((diagnosis.stretch == at) & stack.usable) for at in range(len(diagnosis.stretches))]
    bluntest = max(stretch.extra_radius_nm for stretch in diagnosis.stretches)
    for own, stretch in zip(members, diagnosis.stretches, strict=True):
        if (radius_nm := bluntest - stretch.extra_radius_nm) < pixel_nm / 10:
            continue
        # A model is dilated, not the frame, whose noise would rise.
        learning = spread_over(own, LEARNING_FRAMES)
        template = Template.of(stack.take(learning), poses.take(learning), 3 * COMPONENTS)
        shape = tip_shape(Tip(radius_nm), None, min(stack.heights.shape[1:]) // 3, pixel_nm)
        for run in _runs(stack, own):
            models = template.fitted(stack.take(run), poses.take(run))
            growth = Stack(dilate(models, shape, float(np.ptp(template.mean))) - models, pixel_nm)
            even.heights[run] += in_poses(growth, poses.take(run), 0.0).heights
    poses = _poses(even, aligned) if bluntest else poses

    learning = spread_over(np.flatnonzero(stack.usable), LEARNING_FRAMES)
    template = Template.of(even.take(learning), poses.take(learning), COMPONENTS, diagnosis.stretch[learning])
    for own in members:
        some = spread_over(own, LEARNING_FRAMES)
        offset = moved(even.take(some), poses.take(some), template.mean).mean(axis=0) - template.mean
        offset -= template.axes @ (offset @ template.axes)
        for run in _runs(stack, own):
            image = Stack(offset.reshape(stack.heights.shape[1:]), pixel_nm)
            even.heights[run] -= in_poses(image, poses.take(run), 0.0).heights
    return even
