"""A stack made ready for any method: checked, in an order of its own, and cut down to the particle."""

from functools import cached_property

import numpy as np

from engine.afm.registration import Poses
from engine.afm.registration.consensus import consensus, content_order
from engine.afm.registration.matching import match
from engine.afm.registration.resampling import coarsened, filtered, gaussian_weights
from engine.afm.registration.window import Window, find_window
from engine.afm.stack import Stack
from engine.afm.states.sequence import records
from engine.errors import InputError

FEWEST_FRAMES = 20
SMALLEST_SIDE = 8
WIDEST = 48  # aligned images are averaged down to this many pixels a side


class UsableFrames:
    """The frames that are neither flat nor left out. Methods see them in `order`, so shuffling changes nothing."""

    def __init__(self, stack: Stack, *, aligned: bool, seed: int = 0) -> None:
        if (count := int(stack.usable.sum())) < FEWEST_FRAMES:
            which = "" if count == len(stack) else f" of {len(stack):,} are not left out"
            raise InputError(
                f"There are too few frames to sort: {count}{which}, and at least {FEWEST_FRAMES} are needed."
            )
        if min(stack.heights.shape[1:]) < SMALLEST_SIDE:
            rows, cols = stack.heights.shape[1:]
            raise InputError(
                f"Frames of {rows} × {cols} pixels are too small; at least {SMALLEST_SIDE} a side are needed."
            )
        order = content_order(stack, seed)
        self.flat = stack.usable & (stack.heights.min(axis=(1, 2)) == stack.heights.max(axis=(1, 2)))
        self.order = order[~self.flat[order]]
        if len(self.order) < FEWEST_FRAMES:
            raise InputError(
                f"{self.flat.sum():,} of the {count:,} frames are flat, with one height throughout, which leaves "
                "too few to sort."
            )
        self.stack, self.aligned, self.seed = stack, aligned, seed

    @cached_property
    def moments(self) -> np.ndarray:
        return records(self.stack).moments

    def originals(self) -> np.ndarray:
        """For each frame of the stack, the first that has the very same heights."""
        heights, order = self.stack.heights, self.order
        # Copies are neighbours in `order`, and one row of pixels rules out nearly all other neighbours.
        middle = heights[order, heights.shape[1] // 2]
        is_copy = np.append(False, (middle[1:] == middle[:-1]).all(axis=1))
        for at in np.flatnonzero(is_copy):
            is_copy[at] = np.array_equal(heights[order[at]], heights[order[at - 1]])
        original = np.arange(len(heights))
        original[order] = order[~is_copy][np.cumsum(~is_copy) - 1]
        return original

    @cached_property
    def window(self) -> Window:
        return find_window(self.stack, self.order)

    @cached_property
    def _cropped(self) -> Stack:
        """An aligned stack without the margins where nothing ever happens."""
        sample = self.stack.heights[self.order[: max(FEWEST_FRAMES, 2**22 // self.stack.heights[0].size)]]
        blurs = [gaussian_weights(np.arange(n), np.arange(n), max(1.0, n / WIDEST)) for n in sample.shape[1:]]
        smooth = filtered(sample, *blurs)
        rim = np.concatenate([smooth[:, [0, -1]].ravel(), smooth[:, :, [0, -1]].ravel()])
        relief = np.abs(smooth - np.median(rim)).max(axis=0)
        rows, cols = (np.flatnonzero((relief >= 0.02 * relief.max()).any(axis=axis)) for axis in (1, 0))
        cropped = self.stack
        if max(sample.shape[1:]) > WIDEST and min(np.ptp(rows), np.ptp(cols)) >= SMALLEST_SIDE:
            cropped = Stack(cropped.heights[:, rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1], cropped.pixel_nm)
        return coarsened(cropped, cropped.pixel_nm * np.sqrt(cropped.heights[0].size) / WIDEST)

    @cached_property
    def _reference(self) -> np.ndarray:
        return consensus(self.window, self.order)

    def rows(self, chosen: np.ndarray, poses: Poses, fill: float | None = None) -> np.ndarray:
        """The chosen frames with their poses undone, as (frame, pixel); where one ends, `fill` or the common mean."""
        if self.aligned:
            return self._cropped.heights[chosen].reshape(len(chosen), -1)
        return self.window.view(chosen, poses, self._reference if fill is None else fill)

    def images(self, chosen: np.ndarray, poses: Poses) -> np.ndarray:
        """The same as (frame, y, x)."""
        if self.aligned:
            return self._cropped.heights[chosen]
        return self.window.squares(self.rows(chosen, poses)).heights

    def common_poses(self, chosen: np.ndarray) -> Poses:
        """The poses of the chosen frames against the mean of all."""
        if self.aligned:
            return Poses.identity(len(chosen))
        return match(self.window, chosen, self._reference[None], shift_rings=2).poses

    def state_means(self, chosen: np.ndarray, poses: Poses, labels: np.ndarray) -> tuple[np.ndarray, Poses]:
        """Each state's mean on the window, rotated to lie like the nearest larger state, and the poses to match."""
        members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
        means = np.array([self.window.mean(chosen[own], poses.take(own)) for own in members])
        offsets = Poses.identity(len(means))
        ranked = np.argsort([-len(own) for own in members], kind="stable")
        for rank, label in enumerate(ranked[1:], 1):
            own, alone = members[label], self.window.of_images(means[label])
            offset = match(alone, np.zeros(1, np.int64), means[ranked[:rank]], shift_rings=3).poses
            offsets = offsets.replaced(np.array([label]), offset)
            means[label] = self.window.mean(chosen[own], poses.take(own).after(offset))
        return means, poses.after(offsets.take(labels))

    def turned_alike(self, chosen: np.ndarray, poses: Poses, labels: np.ndarray) -> Poses:
        """The poses, changed state by state so that the states' maps lie the same way."""
        return poses if self.aligned else self.state_means(chosen, poses, labels)[1]
