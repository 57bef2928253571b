"""Gaussian mixtures whose components share one covariance, and the best way to split a group in two."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: np.ndarray
    means: np.ndarray
    covariance: np.ndarray

    def log_odds(self, points: np.ndarray) -> np.ndarray:
        """Log posteriors (component, point), up to a constant for each point."""
        slopes = np.linalg.solve(self.covariance, self.means.T).T
        offsets = np.log(self.weights) - 0.5 * (slopes * self.means).sum(axis=1)
        return slopes.astype(np.float32) @ points.T + offsets.astype(np.float32)[:, None]


def normalised(log_odds: np.ndarray) -> np.ndarray:
    odds = np.exp((log_odds - log_odds.max(axis=0)).clip(min=-40))
    return odds / odds.sum(axis=0)


def spread(covariance: np.ndarray) -> float:
    """The variance of ordinary motion: the second widest, since one drift or hinge can dwarf all the rest."""
    return float(np.linalg.eigvalsh(covariance)[-min(2, len(covariance))])


def ridge(covariance: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """What to add to a covariance so that no direction is narrower than `floor` times its spread."""
    return np.eye(len(covariance)) * (floor * max(spread(covariance), 0) + 1e-5 * np.trace(covariance) + 1e-12)


def whitening(residuals: np.ndarray, floor: float = 0.02) -> np.ndarray:
    """The matrix that gives residuals (point, feature) unit variance in every direction. Freaks do not count."""
    lengths = np.einsum("ij,ij->i", residuals, residuals)
    usual = residuals[lengths <= 25 * np.median(lengths)].astype(np.float64)
    covariance = usual.T @ usual / len(usual)
    variances, axes = np.linalg.eigh(covariance + ridge(covariance, floor))
    return (axes / np.sqrt(variances)).astype(np.float32)


def fit_mixture(points: np.ndarray, labels: np.ndarray, floor: float, steps: int = 30) -> Mixture:
    """Expectation-maximisation, starting from one component for each label."""
    return fit_members(points, (labels == np.unique(labels)[:, None]).astype(np.float32), floor, steps)


def fit_members(points: np.ndarray, members: np.ndarray, floor: float, steps: int) -> Mixture:
    """The same, starting from each point's share (component, point) in each component."""
    moment = points.T.astype(np.float64) @ points / len(points)
    moment += 1e-5 * np.diag(np.diag(moment))
    for step in range(steps):
        sizes = members.sum(axis=1, dtype=np.float64) + 1e-6
        means, weights = members @ points / sizes[:, None], sizes / len(points)
        within = moment - (means.T * weights) @ means
        if step == 0:
            widening = ridge(within, floor)
        mixture = Mixture(weights, means, within + widening)
        previous, members = members, normalised(mixture.log_odds(points))
        if (np.abs(members - previous).sum(axis=1) < 0.002 * sizes).all():
            break
    return mixture


def relabelled(points: np.ndarray, labels: np.ndarray, floor: float, steps: int = 30) -> np.ndarray:
    """The labels, counted from 0, that a mixture fitted from `labels` gives."""
    return compact(fit_mixture(points, labels, floor, steps).log_odds(points).argmax(axis=0))


def compact(labels: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How many points have each pair of labels."""
    both = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(both, (first, second), 1)
    return both


def chance_gain(count: float, dimensions: int) -> float:
    """About the log likelihood that the best split of a single Gaussian gains."""
    return dimensions + float(np.log(count))


def best_split(points: np.ndarray, floor: float) -> tuple[float, np.ndarray]:
    """The likeliest division in two, and its gain in log likelihood beyond chance."""
    count = len(points)
    if count < 10:
        return -np.inf, np.zeros(count, bool)
    centred = points - points.mean(axis=0)
    covariance = centred.T.astype(np.float64) @ centred / count
    variances, axes = np.linalg.eigh(covariance + ridge(covariance, floor))
    kept = min(points.shape[1], count // 10)
    white = centred @ (axes / np.sqrt(variances))[:, ::-1][:, :kept].astype(np.float32)

    sides = _first_sides(white)
    for steps, survivors in ((6, 8), (14, 2), (15, 1)):
        sides, gains = _two_gaussians(white, sides, steps)
        best = np.argsort(-gains)[:survivors]
        sides, gain = sides[best], gains[best[0]]
    side = sides[0] > 0.5
    return (float(gain) - chance_gain(count, kept) if 0 < side.sum() < count else -np.inf), side


def _first_sides(white: np.ndarray) -> np.ndarray:
    """Starts for a split: halves and tails along the widest axes, and tails towards skew and far points."""
    squares = np.einsum("ij,ij->i", white, white)
    widest = white.T[:6]
    skewed = (squares @ white)[None] @ white.T
    far = white[np.argsort(-squares)[: len(white) // 25 + 4][:: len(white) // 300 + 1]] @ white.T
    tails = np.concatenate([widest, -widest, skewed, far])
    edge = np.minimum(1.6 * tails.std(axis=1), 0.9 * tails.max(axis=1))
    return np.concatenate([widest > 0, tails > edge[:, None]]).astype(np.float32)


def _two_gaussians(white: np.ndarray, sides: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Many two-component fits at once. On whitened points each is fixed by one share and one direction."""
    count = len(white)
    for _ in range(steps):
        share = (sides.mean(axis=1, keepdims=True)).clip(0.5 / count, 1 - 0.5 / count)
        gap = sides @ white / (count * share * (1 - share))
        square = (gap**2).sum(axis=1, keepdims=True)
        within = np.maximum(1 - share * (1 - share) * square, 1e-4)
        logit = (gap / within) @ white.T
        logit += np.log(share / (1 - share)) - (0.5 - share) * square / within
        sides = 0.5 + 0.5 * np.tanh(0.5 * logit)
    # The likelihood of the other component alone, against one Gaussian, plus what this one adds.
    other = np.log(1 - share) - 0.5 * np.log(within) - 0.5 * share * square / within
    added = np.maximum(logit, 0) + np.log1p(np.exp(-np.abs(logit).clip(max=30)))
    return sides, count * other[:, 0] + added.sum(axis=1, dtype=np.float64)
