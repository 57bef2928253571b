"""What a fit is worth: judged against the image's noise, and against a smooth lump of the same size."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from engine.afm.fitting.lump import best_lump
from engine.afm.fitting.molecule import Molecule
from engine.afm.fitting.search import distinct
from engine.afm.fitting.support import blurred
from engine.afm.fitting.target import Target

MATCH, PARTIAL, LUMP, POOR, NO_PARTICLE = "match", "partial match", "no better than a lump", "poor", "no particle"

_TELLING = 16.0  # noise variances between two sums of squares: four standard deviations, as many poses were tried
_SEARCH_ERROR = 0.01  # of a misfit: how far refinement may stop short of its minimum
_PARTICLE = 60.0  # noise variances that a lump explains; the best one in noise alone explains about 20
_GRAINS = (1.0, 2.0)  # pixels, over which what is left may be correlated
_MODEL_ERROR = 0.015  # of the particle's height: atoms' radii, the cone's angle and the blur of registration
_DETAIL = 0.7  # of what a lump leaves beyond the noise, a match explains at least this
_POOR = 0.1  # of the particle's height, left beyond the noise
_SAME_POSE_DEG = 20.0
_SAME_SPACE, _DENSITY_NM = 0.95, 0.4  # two poses of a symmetric molecule fill one space: a correlation, at this blur


@dataclass(frozen=True)
class Verdict:
    """`kind` is one of the names above. The rest are root mean squares in nm: what the structure leaves, what the
    best smooth lump leaves, and the noise of the bare support."""

    kind: str
    rms_nm: float
    lump_rms_nm: float
    noise_nm: float

    @property
    def sentence(self) -> str:
        meaning = {
            MATCH: "the structure explains the image about to its noise, and better than a smooth lump does.",
            PARTIAL: "the structure fits better than a smooth lump, but leaves more than noise. The molecule may move, "
            "have another shape, or be another protein of like size.",
            LUMP: "a smooth lump fits this image as well or better, so the image is no evidence for this structure or "
            "its pose, whatever the score.",
            POOR: "the structure matches this image poorly, so its pose and the tip radius mean little. Check the "
            "pixel size, the support and that it is the same molecule.",
            NO_PARTICLE: "the structure matches this image poorly, as nothing stands clear of the noise.",
        }[self.kind]
        left = (
            f" The RMS difference is {self.rms_nm:.2f} nm for the structure and {self.lump_rms_nm:.2f} nm for a "
            f"featureless lump; the noise is {self.noise_nm:.2f} nm."
        )
        return f"{self.kind.capitalize()}: {meaning}{left * (self.kind != NO_PARTICLE)}"


def judge(target: Target, image: np.ndarray) -> Verdict:
    """The verdict on a simulated `image` of the target's crop."""
    left, lump_left = target.heights - image[target.mask], target.heights - best_lump(target)
    misfit, lump, noise = float(np.mean(left**2)), float(np.mean(lump_left**2)), target.support.noise_nm**2
    margin = misfit_margin(target, left if misfit < lump else lump_left)
    # The noise is itself measured, and on about as many pixels as the misfit.
    excess = misfit - noise * (1 + 4 * (2 / len(left)) ** 0.5)
    variance = float(target.heights.var())
    if variance < 2 * noise and (variance - lump) * len(left) < _PARTICLE * _summed_variance(target, lump_left, (1.0,)):
        kind = NO_PARTICLE
    elif excess > (_POOR * target.height_nm) ** 2:
        kind = POOR
    elif misfit > lump - margin:
        kind = LUMP
    elif excess > min((_MODEL_ERROR * target.height_nm) ** 2, (1 - _DETAIL) * (lump - noise)):
        kind = PARTIAL
    else:
        kind = MATCH
    return Verdict(kind, misfit**0.5, lump**0.5, noise**0.5)


def misfit_margin(target: Target, left: np.ndarray) -> float:
    """By how much (nm²) another misfit must exceed that of the differences `left` for the image to tell them apart."""
    return _TELLING * _summed_variance(target, left, _GRAINS) / len(left) + _SEARCH_ERROR * float(np.mean(left**2))


def _summed_variance(target: Target, left: np.ndarray, grains: tuple[float, ...]) -> float:
    """The variance of white noise whose sums over patches vary as much. Smooth differences count as few pixels."""
    image = np.zeros(target.mask.shape, np.float32)
    image[target.mask] = left
    scale = max(1.0, 2 * target.radius_nm / target.image.pixel_nm / 48)  # finer pixels are no more independent
    sigmas = [grain * scale for grain in grains]
    sums = [4 * np.pi * sigma**2 * np.sum(blurred(image, sigma, cv2.BORDER_CONSTANT) ** 2) for sigma in sigmas]
    return float(max(np.sum(left**2), *sums)) / len(left)


def other_poses(molecule: Molecule, rotations: np.ndarray, count: int) -> list[int]:
    """The first so many rotations that really differ: not by a few degrees, nor by a symmetry of the molecule."""
    beads, chosen, densities = molecule.coarsened(1500), list[int](), list[np.ndarray]()
    step_nm = max(_DENSITY_NM, molecule.radius_nm / 16)
    side = int(2 * np.linalg.norm(beads.positions, axis=1).max() / step_nm) + 5
    for index in distinct(rotations, len(rotations), _SAME_POSE_DEG):
        cells = np.rint(beads.positions @ rotations[index].T / step_nm + (side - 1) / 2).astype(int)
        counts = np.bincount(cells @ (side**2, side, 1), minlength=side**3).astype(np.float32)
        density = gaussian_filter(counts.reshape(side, side, side), 1.0, mode="constant", truncate=2).ravel()
        density /= np.linalg.norm(density)
        if all(density @ other < _SAME_SPACE for other in densities):
            chosen.append(index)
            densities.append(density)
        if len(chosen) == count:
            break
    return chosen
