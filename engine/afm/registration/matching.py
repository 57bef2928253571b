"""Matching frames to references: a search of all angles, then Gauss-Newton steps to a fraction of a pixel."""

from dataclasses import dataclass

import numpy as np

from engine.afm import offload
from engine.afm.offload import costs
from engine.afm.registration.poses import Poses
from engine.afm.registration.window import Window
from engine.running.parallel import over_cores

ANGLES = 40
RIVALS = 4  # the most peaks of the search that are refined for one frame
FRAMES_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Matches:
    """For each frame: the best reference, its pose, and the mean square of what is left, in nm²."""

    reference: np.ndarray
    poses: Poses
    misfit: np.ndarray


def match(
    window: Window, frames: np.ndarray, references: np.ndarray, *, around: Poses | None = None, shift_rings: int = 1
) -> Matches:
    """Find which of the `references` (images on the window) each frame shows, at whatever angle.

    Shifts are searched on `shift_rings` rings of a hexagon about the window's centres, or the poses in `around`.
    """
    trials = Poses.rotations(ANGLES, shift_rings, window.radius_nm / 10)
    bank = np.concatenate([_level(window.moved(reference, trials)) for reference in references])
    origins = window.centres.take(frames) if around is None else around
    slopes = [_slopes(window, reference) for reference in references]

    def match_run(start: int, stop: int) -> Matches:
        run = slice(start, stop)
        return _match_some(window, frames[run], origins.take(run), references, slopes, bank, trials)

    parts = over_cores(match_run, len(frames), chunk=FRAMES_AT_ONCE)
    return Matches(
        np.concatenate([part.reference for part in parts]),
        Poses.joined([part.poses for part in parts]),
        np.concatenate([part.misfit for part in parts]),
    )


def refine(
    window: Window,
    frames: np.ndarray,
    poses: Poses,
    reference: np.ndarray,
    *,
    steps: int = 3,
    slopes: np.ndarray | None = None,
) -> tuple[Poses, np.ndarray]:
    """Improve poses that are nearly right, and return them with each frame's misfit.

    The slopes are the reference's, not the frame's, so noise does not pull poses towards or off whole pixels.
    """
    slopes = _slopes(window, reference) if slopes is None else slopes
    solver = np.linalg.pinv(slopes, rcond=1e-4).astype(np.float32)
    longest = 1.5 * window.stack.pixel_nm
    misfit = np.zeros(len(frames))
    moving = np.arange(len(frames))
    for _ in range(steps):
        residual = window.view(frames[moving], poses.take(moving), reference)
        residual -= reference
        change = residual @ solver
        change /= np.maximum(np.abs(change).max(axis=1, keepdims=True) / longest, 1)
        # What the step will gain is taken off, so that rivals are compared at their best.
        gain = ((2 * residual @ slopes.T - change @ (slopes @ slopes.T)) * change).sum(axis=1)
        left = np.einsum("ij,ij->i", residual, residual) - gain
        misfit[moving] = left / len(reference) - residual.mean(axis=1) ** 2
        step = Poses(np.degrees(change[:, 0] / _lever_nm(window)), change[:, 1:])
        poses = poses.replaced(moving, poses.take(moving).after(step))
        moving = moving[np.abs(change).max(axis=1) > 0.03 * window.stack.pixel_nm]
        if not len(moving):
            break
    return poses, misfit


def _lever_nm(window: Window) -> float:
    """Rotations are measured as arcs at this radius, so that they compare with shifts."""
    return window.radius_nm / 2


def _slopes(window: Window, reference: np.ndarray) -> np.ndarray:
    """How the reference changes per nm of rotation, of shift along x and of shift along y."""
    half = window.stack.pixel_nm / 2
    nudges = np.concatenate([np.eye(3), -np.eye(3)]) * half
    moved = window.moved(reference, Poses(np.degrees(nudges[:, 0] / _lever_nm(window)), nudges[:, 1:]))
    return _level(moved[:3] - moved[3:]) / np.float32(2 * half)


def _level(images: np.ndarray) -> np.ndarray:
    return images - images.mean(axis=-1, keepdims=True)


def _match_some(
    window: Window,
    frames: np.ndarray,
    origins: Poses,
    references: np.ndarray,
    slopes: list[np.ndarray],
    bank: np.ndarray,
    trials: Poses,
) -> Matches:
    distance = _distances(_level(window.view(frames, origins)), bank).reshape(len(frames), len(references), -1, ANGLES)
    by_angle = distance.min(axis=2)
    is_peak = (by_angle <= np.roll(by_angle, 1, axis=2)) & (by_angle <= np.roll(by_angle, -1, axis=2))
    peaks = np.where(is_peak, by_angle, np.inf).reshape(len(frames), -1)
    ranked = np.argsort(peaks, axis=1)[:, :RIVALS]
    scores = np.take_along_axis(peaks, ranked, axis=1)
    # The search's own coarseness can cost a peak about this much, so any peak within it may be the best.
    slack = max((each**2).sum() for each in slopes) * (window.radius_nm / 20) ** 2
    frame, rank = np.nonzero(scores <= scores[:, :1] + slack / 2)
    reference, angle = np.divmod(ranked[frame, rank], ANGLES)
    shift = distance[frame, reference, :, angle].argmin(axis=1)
    poses = origins.take(frame).after(trials.take(shift * ANGLES + angle))

    misfit = np.empty(len(frame))
    for index in np.unique(reference):
        own = np.flatnonzero(reference == index)
        refined, misfit[own] = refine(
            window, frames[frame[own]], poses.take(own), references[index], slopes=slopes[index]
        )
        poses = poses.replaced(own, refined)
    order = np.lexsort((misfit, frame))
    best = order[np.searchsorted(frame[order], np.arange(len(frames)))]
    return Matches(reference[best], poses.take(best), misfit[best])


def _distances(images: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """Squared distances (image, template), less each image's own square."""
    templates, products = -2 * bank.T, None
    if offload.worth_trying(images, costs.multiplying(len(images), images.shape[1], len(bank))):
        products = offload.attempt(lambda: _products_on_gpu(images, templates))
    if products is None:
        products = images @ templates
    products += np.einsum("ij,ij->i", bank, bank)
    return products


def _products_on_gpu(images: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """The search's one large matrix product on the GPU, with its first and last rows checked."""
    from engine.afm.offload.runtime import to_device

    products = offload.on_host(to_device(images) @ to_device(templates))
    offload.check_once("search of angles", images.dtype, products[[0, -1]], lambda: images[[0, -1]] @ templates, _agree)
    return products


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    return bool(np.abs(found - expected).max() <= 1e-3 * np.abs(expected).max())
