"""Each state's main continuous motion, as a coordinate: a principal curve, or a slower mode."""

import numpy as np

from engine.afm.states.curves import along_curve
from engine.afm.states.mixture import whitening
from engine.afm.states.sequence import in_time
from engine.afm.states.thresholds import FEWEST_IN_STATE, FINAL_FLOOR, PATH_FLOOR, SMALLEST_MOTION

_FITTED_FRAMES = 3000
_ISOMAP_FEATURES, _NODES, _NEIGHBOURS = 8, 40, 4
_FRAMES_PER_KNOT, _MOST_KNOTS = 15, 8


def motion_coordinate(points: np.ndarray, labels: np.ndarray, moments: np.ndarray | None) -> np.ndarray:
    """Each frame's place along its state's motion, 0 and 1 at the 2nd and 98th percentiles. Rows come in random order.

    It grows with time if there are `moments`, and else towards the sparser end.
    """
    motion = np.full(len(points), 0.5)
    for label in range(labels.max() + 1):
        own = np.flatnonzero(labels == label)
        if len(own) < FEWEST_IN_STATE or not np.ptp(points[own], axis=0).any():
            continue
        place = _arc_length(points[own])
        if moments is not None:
            place = _slower(points[own], place, in_time(moments[own]))
        centred = place - place.mean()
        trend = centred**2 if moments is None else np.argsort(in_time(moments[own]))
        low, high = np.percentile(place, [2, 98] if centred @ trend >= 0 else [98, 2])
        motion[own] = (place - low) / (high - low) if high != low else 0.5
    return motion


def _arc_length(points: np.ndarray) -> np.ndarray:
    centred = points - np.median(points[:_FITTED_FRAMES], axis=0)
    # A freak is drawn in, or the curve would go out of its way for it.
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    centred *= np.minimum(1, 1.5 * np.percentile(lengths, 95) / np.maximum(lengths, 1e-30))
    leading = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -_ISOMAP_FEATURES:]
    knots = int(np.clip(len(points) // _FRAMES_PER_KNOT, 2, _MOST_KNOTS))
    plain = np.eye(points.shape[1], dtype=np.float32)
    place, across = along_curve(centred, _isomap(leading), plain, knots=knots, rounds=2)
    metric = whitening(across[:_FITTED_FRAMES], PATH_FLOOR)
    return along_curve(centred, place, metric, knots=knots, rounds=1)[0]


def _slower(points: np.ndarray, place: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`place`, or the slowest combination of features if that remembers more and is no mere drift beside it.

    This is time-lagged component analysis. It finds a swing that thermal motion outweighs, since that forgets sooner.
    """
    centred = points - points.mean(axis=0)
    white = centred @ whitening(centred, FINAL_FLOOR)
    lagged = white[order[1:]].T @ white[order[:-1]]
    slowest = white @ np.linalg.eigh(lagged + lagged.T)[1][:, -1]
    wide, slow = ((each - each.mean()) / max(each.std(), 1e-30) for each in (place, slowest))
    gained = np.mean(slow[order[1:]] * slow[order[:-1]] - wide[order[1:]] * wide[order[:-1]])
    by_chance = np.sqrt(points.shape[1] / len(points)) / 2
    is_large = ((slow @ centred) ** 2).sum() > SMALLEST_MOTION * ((wide @ centred) ** 2).sum()
    return slowest if gained > by_chance and is_large else place


def _isomap(points: np.ndarray) -> np.ndarray:
    """The first Isomap coordinate of each point's nearest k-means centre. Centres average away the short cuts."""
    fitted = points[:_FITTED_FRAMES]
    nodes = fitted[: max(2, min(_NODES, len(fitted) // 4))]
    for _ in range(6):
        nearest = _nearest(fitted, nodes)
        members = (nearest == np.unique(nearest)[:, None]).astype(np.float32)
        nodes = members @ fitted / members.sum(axis=1, keepdims=True)
    distance = np.linalg.norm(nodes.astype(float)[:, None] - nodes, axis=2)
    linked = distance.argsort(axis=1).argsort(axis=1) <= _NEIGHBOURS
    linked |= linked.T | (distance == _best_paths(distance, np.maximum))  # the minimum spanning tree
    squares = _best_paths(np.where(linked, distance, np.inf), np.add) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    return np.linalg.eigh(-squares)[1][_nearest(points, nodes), -1]


def _best_paths(lengths: np.ndarray, join: np.ufunc) -> np.ndarray:
    """Floyd and Warshall's least sum, or least maximum, of the lengths along a path. SciPy's takes longer to load."""
    for node in range(len(lengths)):
        lengths = np.minimum(lengths, join.outer(lengths[:, node], lengths[node]))
    return lengths


def _nearest(points: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    return (points @ nodes.T - 0.5 * (nodes**2).sum(axis=1)).argmax(axis=1)
