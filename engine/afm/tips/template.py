"""A model of each frame from all the frames: their registered mean and the few ways in which they differ."""

from dataclasses import dataclass

import numpy as np

from engine.afm.registration.poses import Poses
from engine.afm.registration.resampling import grid_points, sample
from engine.afm.stack import Stack


def moved(stack: Stack, poses: Poses, fill: np.ndarray | float) -> np.ndarray:
    """The frames with their poses undone, as (frame, pixel). A single frame is given in every pose."""
    frames = np.arange(len(poses)) % len(stack)
    return sample(stack, frames, poses, grid_points(stack.heights.shape[1:], stack.pixel_nm), fill)


@dataclass(frozen=True, eq=False)
class Template:
    """Images on the reference as rows of pixels: the `mean`, and orthonormal `axes` (pixel, component)."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, stack: Stack, poses: Poses, components: int, groups: np.ndarray | None = None) -> "Template":
        """The axes are those of the differences within `groups` of frames, if these are given."""
        rows = moved(stack, poses, np.nan)
        seen = ~np.isnan(rows)
        mean = (rows.sum(axis=0, where=seen) / np.maximum(seen.sum(axis=0), 1)).astype(np.float32)
        rows = np.where(seen, rows - mean, np.float32(0))
        for group in () if groups is None else np.unique(groups):
            rows[groups == group] -= rows[groups == group].mean(axis=0)
        axes = np.random.default_rng(0).standard_normal((len(mean), min(components, len(rows) // 8)), np.float32)
        for _ in range(4 * bool(axes.size)):
            axes = np.linalg.qr(rows.T @ (rows @ axes))[0]
        return cls(mean, axes)

    def fitted(self, stack: Stack, poses: Poses) -> np.ndarray:
        """The nearest model of each frame, on the reference; one for all if there are no axes."""
        rows = self.mean
        if self.axes.size:
            rows = (moved(stack, poses, self.mean) - self.mean) @ self.axes @ self.axes.T + self.mean
        return rows.reshape(-1, *stack.heights.shape[1:])

    def expected(self, stack: Stack, poses: Poses) -> Stack:
        """That model, lying as each frame does."""
        return in_poses(Stack(self.fitted(stack, poses), stack.pixel_nm), poses, float(np.quantile(self.mean, 0.1)))


def in_poses(images: Stack, poses: Poses, fill: float) -> Stack:
    """Images on the reference as frames in these poses would show them."""
    return Stack(moved(images, poses.inverse(), fill).reshape(-1, *images.heights.shape[1:]), images.pixel_nm)
