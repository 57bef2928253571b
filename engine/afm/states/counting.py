"""Finding the states among points, and their number: split too far, then join what is not a basin of its own."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from engine.afm.states.distinctness import Verdict, judge, separation
from engine.afm.states.mixture import Mixture, best_split, compact, fit_mixture, overlaps, relabelled
from engine.afm.states.settings import MOST_STATES
from engine.afm.states.thresholds import FINAL_FLOOR, SEARCH_FLOOR

SEARCH_FEATURES = 24


@dataclass(frozen=True, eq=False)
class Basins:
    """A `mixture`, the `state` that each component belongs to, and a larger count that is `offered`, or 0."""

    mixture: Mixture
    state: np.ndarray
    offered: int = 0

    def labels(self, points: np.ndarray) -> np.ndarray:
        return compact(self.state[self.mixture.log_odds(points).argmax(axis=0)])


def find_states(points: np.ndarray, count: int | None = None, moments: np.ndarray | None = None) -> Basins:
    """The states among points (frame, feature), widest features first. `moments` is their order in time, if any."""
    if count == 1:
        return Basins(fit_mixture(points, np.zeros(len(points), np.int64), FINAL_FLOOR, steps=1), np.zeros(1, np.int64))
    search = _Search(np.ascontiguousarray(points[:, :SEARCH_FEATURES]), moments)
    cells = _split(search.points)
    suggested = search.with_hidden(search.joined(cells, Verdict.SUGGESTED))
    labels = search.joined(suggested, Verdict.ESTABLISHED)
    if count is not None:
        labels = search.with_count(suggested if count > labels.max() + 1 else labels, count)
    offered = int(suggested.max()) + 1 if count is None and suggested.max() > labels.max() else 0

    refined = fit_mixture(points, labels, FINAL_FLOOR, steps=8)
    if _keeps_groups(labels, refined.log_odds(points).argmax(axis=0)):
        return Basins(refined, np.arange(labels.max() + 1), offered)
    # A long or bent state is no Gaussian, so each of its parts keeps a component.
    parts = compact(labels * MOST_STATES + cells)
    return Basins(fit_mixture(points, parts, FINAL_FLOOR, steps=1), overlaps(parts, labels).argmax(axis=1), offered)


def _keeps_groups(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a refit only moved the borders: every group still has most of its frames, and few of another's."""
    sizes = np.maximum(np.bincount(before), np.bincount(after, minlength=before.max() + 1))
    return bool((np.bincount(before, before == after) > 0.6 * sizes).all())


def _split(points: np.ndarray) -> np.ndarray:
    """Labels of at least as many groups as there are states: each is split for as long as that beats chance."""
    labels = np.zeros(len(points), np.int64)
    for _ in range(10):
        count = before = labels.max() + 1
        for group in range(before):
            inside = np.flatnonzero(labels == group)
            gain, side = best_split(points[inside], SEARCH_FLOOR)
            if count < MOST_STATES and gain > 0:
                labels[inside[side]] = count
                count += 1
        if count == before:
            break
        labels = relabelled(points, labels, SEARCH_FLOOR, steps=15)
        if labels.max() < before:
            break
    return labels


class _Search:
    """Points, and what has been found out about groups of them, which is asked for again and again."""

    def __init__(self, points: np.ndarray, moments: np.ndarray | None) -> None:
        self.points, self.moments = points, moments
        self._verdicts: dict[bytes, Verdict] = {}
        self._separations: dict[tuple[bytes, bytes], float] = {}
        self._summaries: dict[bytes, tuple[int, np.ndarray, np.ndarray]] = {}  # size, mean and scatter

    def verdict(self, first: np.ndarray, second: np.ndarray) -> Verdict:
        """For two masks of the points."""
        key = b"".join(sorted(np.packbits(mask).tobytes() for mask in (first, second)))
        if key not in self._verdicts:
            both = first | second
            moments = None if self.moments is None else self.moments[both]
            self._verdicts[key] = judge(self.points[both], second[both], moments)
        return self._verdicts[key]

    def neighbours(self, labels: np.ndarray) -> list[tuple[int, int]]:
        """The pairs of groups with no other between them, nearest first."""
        masks = labels == np.arange(labels.max() + 1)[:, None]
        keys, apart = [np.packbits(mask).tobytes() for mask in masks], np.zeros((len(masks), len(masks)))
        for key, mask in zip(keys, masks, strict=True):
            if key not in self._summaries:
                group = self.points[mask].astype(np.float64)
                mean = group.mean(axis=0)
                self._summaries[key] = len(group), mean, (group - mean).T @ (group - mean)
        pairs = list(combinations(range(len(masks)), 2))
        for a, b in pairs:
            if (pair := (keys[a], keys[b])) not in self._separations:
                sizes, means, scatters = zip(*(self._summaries[key] for key in pair), strict=True)
                self._separations[pair] = separation(means[1] - means[0], np.add(*scatters) / sum(sizes), sum(sizes))
            apart[a, b] = apart[b, a] = self._separations[pair]
        near = [(a, b) for a, b in pairs if not (apart[a] ** 2 + apart[b] ** 2 < 0.999 * apart[a, b] ** 2).any()]
        return sorted(near, key=lambda pair: apart[pair])

    def joined(self, labels: np.ndarray, least: Verdict) -> np.ndarray:
        """Join neighbours, nearest first, until all have this verdict. Frames on a bridge are never dropped."""
        settled = True
        while True:
            weak = (pair for pair in self.neighbours(labels) if self.verdict(*(labels == k for k in pair)) < least)
            if (pair := next(weak, None)) is not None:
                labels, settled = compact(np.where(labels == pair[1], pair[0], labels)), False
                continue
            if settled or not labels.any():
                return labels
            moved, settled = relabelled(self.points, labels, SEARCH_FLOOR, steps=10), True
            labels = moved if _keeps_groups(labels, moved) else labels

    def with_hidden(self, labels: np.ndarray) -> np.ndarray:
        """Look within each group for one that the search missed, since they differ where the molecule moves little."""
        labels, waiting = labels.copy(), list(range(labels.max() + 1))
        while waiting and (new := labels.max() + 1) < MOST_STATES:
            inside = labels == (label := waiting.pop())
            gain, side = best_split(self.points[inside], FINAL_FLOOR)
            part = inside.copy()
            part[inside] = side
            if gain > 0 and self.verdict(inside & ~part, part) > Verdict.SAME:
                labels[part] = new
                waiting += [label, new]
        return labels

    def with_count(self, labels: np.ndarray, count: int) -> np.ndarray:
        """Join the nearest states, or split the most divided, until there are `count`."""
        while labels.max() + 1 > count:
            kept, joined = min(self.neighbours(labels), key=lambda pair: self.verdict(*(labels == k for k in pair)))
            labels = compact(np.where(labels == joined, kept, labels))
        while (new := labels.max() + 1) < count:
            splits = [best_split(self.points[labels == label], SEARCH_FLOOR / 2) for label in range(new)]
            label = max(range(new), key=lambda label: (splits[label][0], len(splits[label][1])))
            inside, side = np.flatnonzero(labels == label), splits[label][1]
            if not np.isfinite(splits[label][0]):  # nothing suggests a split: halve it across its widest direction
                centred = self.points[inside] - self.points[inside].mean(axis=0)
                side = np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1])[: len(inside) // 2]
            labels = labels.copy()
            labels[inside[side]] = new
        return labels
