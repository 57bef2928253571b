"""Principal curves (Hastie and Stuetzle, 1989): the bent path that frames lie along, and each one's place on it."""

import numpy as np

_STOPS = np.linspace(-0.25, 1.25, 61)  # the path is followed past its end knots, where the tails lie
_STIFFNESS = 10.0  # in frames; keeps the path straight where few frames hold it


def along_curve(
    points: np.ndarray, start: np.ndarray, metric: np.ndarray, *, knots: int, rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's arc length along a curve through points (frame, feature), and its residual from the curve.

    `start` is a first guess at the points' order. A point's place is the nearest after multiplying by the matrix
    `metric`, which may discount noisy directions. Arc length is in the features' own units, which no metric distorts.
    """
    points = points - points.mean(axis=0)
    bends, place = np.diff(np.eye(knots), 2, axis=0), start.astype(np.float64)
    stops, seen = _hats(_STOPS, knots), points @ metric
    for _ in range(rounds):
        low, high = np.sort(place)[[len(place) // 50, -1 - len(place) // 50]]
        if not high > low:
            low, high = place.min(), place.max() + 1e-12
        basis = _hats((place - low) / (high - low), knots)
        normal = basis.T @ basis + _STIFFNESS * bends.T @ bends + 1e-9 * np.eye(knots)
        curve = (stops @ np.linalg.solve(normal, basis.T @ points)).astype(np.float32)
        steps = np.diff(curve, axis=0, append=2 * curve[-1:] - curve[-2:-1])
        lengths, seen_curve, seen_steps = np.linalg.norm(steps, axis=1), curve @ metric, steps @ metric
        nearest = (seen @ seen_curve.T - 0.5 * (seen_curve**2).sum(axis=1)).argmax(axis=1)
        further = np.einsum("ij,ij->i", seen - seen_curve[nearest], seen_steps[nearest])
        further /= np.maximum((seen_steps**2).sum(axis=1), 1e-30)[nearest]
        further = further.clip(np.where(nearest == 0, -np.inf, -0.5), np.where(nearest == len(curve) - 1, np.inf, 0.5))
        place = (np.cumsum(lengths, dtype=np.float64) - lengths)[nearest] + further * lengths[nearest]
    return place, points - curve[nearest] - further[:, None].astype(np.float32) * steps[nearest]


def _hats(place: np.ndarray, knots: int) -> np.ndarray:
    """The weights (place, knot) of linear interpolation between knots from 0 to 1, carried on beyond both."""
    scaled = place * (knots - 1)
    left = scaled.clip(0, knots - 2).astype(np.int64)
    weights, rows = np.zeros((len(place), knots)), np.arange(len(place))
    weights[rows, left], weights[rows, left + 1] = 1 - (scaled - left), scaled - left
    return weights
