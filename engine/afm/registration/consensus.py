"""Registering a whole stack to a reference that is built from the stack itself."""

import numpy as np

from engine.afm.bounds import HIGHEST_SYMMETRY, LARGEST_SEED, require_whole
from engine.afm.registration.matching import match, refine
from engine.afm.registration.poses import Poses
from engine.afm.registration.window import Window, find_window
from engine.afm.stack import Stack
from engine.errors import InputError
from engine.running.blas import blas_threads
from engine.running.parallel import over_cores
from engine.running.progress import Progress, silent

STARTS = 3
START_FRAMES = 120
REFERENCE_FRAMES = 500


def register(stack: Stack, *, symmetry: int = 1, seed: int = 0, progress: Progress = silent) -> Poses:
    """The pose of each frame's particle against their common mean, at any angle and to a fraction of a pixel.

    With a `symmetry` above 1 the reference has that many equal sectors about its centre, and angles lie within
    half a sector of zero. Otherwise the reference lies where it moves the frames least. Left-out frames take no
    part, and are given no rotation and no shift.
    """
    require_whole("symmetry", symmetry, 1, HIGHEST_SYMMETRY)
    require_whole("seed", seed, 0, LARGEST_SEED)
    order = content_order(stack, seed)
    with blas_threads(1):  # the cores share the frames, and its threads would fight with ours
        progress(0.0, "Finding the particles")
        window = find_window(stack, order)
        progress(0.2, "Building a reference")
        reference = consensus(window, order, symmetry)
        progress(0.5, "Registering the frames")
        used = np.sort(order)
        poses = match(window, used, reference[None], shift_rings=2).poses
    return Poses.identity(len(stack)).replaced(used, _least_moved(poses, symmetry))


def _least_moved(poses: Poses, symmetry: int) -> Poses:
    if symmetry == 1:
        return poses.after(poses.settled())
    sector = 360 / symmetry
    unfolded = Poses(poses.angle_deg * symmetry, poses.shift_nm)
    angle_deg = poses.angle_deg + unfolded.settled().angle_deg / symmetry
    return Poses((angle_deg + sector / 2) % sector - sector / 2, poses.shift_nm)


def content_order(stack: Stack, seed: int = 0) -> np.ndarray:
    """A random order of the usable frames that depends on what they show, not on where they are in the stack."""
    used, heights = np.flatnonzero(stack.usable), stack.without_left_out().heights
    bits = heights.reshape(len(used), -1).view(np.uint32)
    multipliers = np.random.default_rng(seed).integers(2**31, size=bits.shape[1], dtype=np.uint32) * 2 + 1
    hashes = np.einsum("ij,j->i", bits, multipliers)
    lowest, highest = heights.min(axis=(1, 2)), heights.max(axis=(1, 2))
    if len(broken := used[~np.isfinite(highest - lowest)]):
        raise InputError(
            f"Frame {broken[0]} holds heights that are NaN or infinite ({len(broken):,} of {len(stack):,} frames do)."
        )
    return used[np.lexsort((highest, hashes))]


def consensus(window: Window, frames: np.ndarray, symmetry: int = 1) -> np.ndarray:
    """A mean image of `frames`, which come in random order: the sharpest from a few single frames as starts."""
    few, many = frames[:START_FRAMES], frames[:REFERENCE_FRAMES]
    starts = window.view(few[:STARTS], window.centres.take(few[:STARTS]))
    tried = over_cores(lambda at, _: _improved(window, few, starts[at], symmetry, rounds=2), len(starts), chunk=1)
    return _improved(window, many, max(tried, key=np.var), symmetry, rounds=2)


def _improved(window: Window, frames: np.ndarray, reference: np.ndarray, symmetry: int, *, rounds: int) -> np.ndarray:
    for _ in range(rounds):
        poses = match(window, frames, reference[None]).poses
        # Keep the particle in the middle of the disc, where the search for shifts expects it.
        offset = poses.to_reference(window.centres.shift_nm[frames], np.arange(len(frames)))
        reference = window.mean(frames, poses.after(Poses(np.zeros(1), np.median(offset, axis=0, keepdims=True))))
        if symmetry > 1:
            reference = _symmetrised(window, reference, symmetry)
    return reference


def _symmetrised(window: Window, image: np.ndarray, symmetry: int) -> np.ndarray:
    """The mean of an image's sectors, about the axis on which they agree best."""
    sector = Poses(np.array([360 / symmetry]), np.zeros((1, 2)))
    onto_itself, _ = refine(window.of_images(image), np.zeros(1, np.int64), sector, image, steps=8)
    axis = complex(*onto_itself.shift_nm[0]) / (1 - np.exp(1j * np.radians(onto_itself.angle_deg[0])))
    if not abs(axis) < window.radius_nm / 3:
        axis = 0j
    sectors = Poses.rotations(symmetry).shifted(np.array([axis.real, axis.imag]))
    return window.moved(image, sectors.inverse()).mean(axis=0)
