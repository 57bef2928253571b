"""The colocalisation of every pair of a field's channels, in each of its regions."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from engine.errors import InputError
from engine.running.parallel import over_cores
from engine.smlm.colocalisation.directions import local_directions
from engine.smlm.colocalisation.offset import channel_offset
from engine.smlm.colocalisation.radius import WIDTHS_PER_RADIUS, meeting_radii
from engine.smlm.colocalisation.shares import block_columns, chance_of, null_pairs, shares
from engine.smlm.colocalisation.shifts import RINGS, tally
from engine.smlm.colocalisation.spots import Spots, merge
from engine.smlm.field import Field
from engine.smlm.preparation.beads import find_beads, near_beads, steady_pieces
from engine.smlm.preparation.blinks import link_rows, without_frames

_SPOTS_PER_RADIUS = 4
_CROWDED = 0.1  # where chance leaves a smaller share alone, a narrower radius is tried
_LARGE_OFFSET = 0.5  # widths of the peak; a smaller offset moves under 1% of the partners out of the radius
_SURE_OF_OFFSET = 0.001  # p, strict because the offset was chosen to make the channels meet
_BEAD_SQUARE_NM, _BEAD_FRAMES = 200.0, 1 / 32  # a bead fills its square with rows from this share of the frames
_BEAD_LINK_NM = 60.0


@dataclass(frozen=True, eq=False)
class Colocalisation:
    """Tables whose rows are named by `channel` and `partner`.

    Attributes
    ----------
    shares : DataFrame
        For each `region` (its number): the `share` of the channel that sits on the partner beyond chance.
    pooled : DataFrame
        The same for each `kind` of region, over all its regions. It also has `radius_nm`, the partner's
        `offset_x_nm` and `offset_y_nm` where one shows, and `share_aligned` where that offset is large.
    blocks : DataFrame
        For each small square: its `region`, `x_nm`, `y_nm`, and how many of its `localisations` are `alone`,
        against `by_chance`.
    nulls : mapping
        For each pair of names, in their order: the meeting radius and `null_pairs`.
    beads : ndarray
        A mask of the rows that were left out for lying at a bead.
    """

    shares: pd.DataFrame
    pooled: pd.DataFrame
    blocks: pd.DataFrame
    nulls: Mapping[tuple[str, str], tuple[float, np.ndarray]]
    beads: np.ndarray

    def null_pairs(self, pair: tuple[str, str], edges_nm: np.ndarray) -> np.ndarray:
        """The mean and variance of the pairs by chance, as (2, region, bin). NaN beyond the meeting radius."""
        radius_nm, (means, variances) = self.nulls[pair]
        rings = np.linspace(0, radius_nm, RINGS + 1)
        middles = (edges_nm[:-1] + edges_nm[1:]) / 2
        blend = np.array([np.interp(middles, (rings[:-1] + rings[1:]) / 2, one) for one in np.eye(RINGS)])
        blend *= np.where(middles <= radius_nm, np.diff(edges_nm**2), np.nan) / np.diff(rings**2)[:, None]
        # Lumps are wider than a ring, so they vary alike in any bin within it; single pairs vary as counts do.
        lumps = np.sqrt(np.maximum(variances - means, 0)) @ blend
        return np.array([means @ blend, lumps**2 + means @ blend])


def colocalise(
    field: Field,
    regions: np.ndarray | None = None,
    kinds: Sequence[str] = ("whole",),
    channels: Mapping[str, int] | None = None,
) -> Colocalisation:
    """Measure how much of each channel sits on each other one, beyond chance. Beads are left out.

    Parameters
    ----------
    regions : ndarray, optional
        Each row's region, from 0. A row with -1 is in none, and serves only as a partner. By default there is one.
    kinds : sequence of str
        Each region's kind, such as "membrane".
    channels : mapping, optional
        The names and numbers of the channels to compare; by default all.
    """
    if channels is None:
        names = dict(enumerate(field.channel_names))
        channels = {names.get(index, str(index)): index for index in np.unique(field.channels).tolist()}
    if len(channels) < 2:
        raise InputError("colocalisation needs two channels; join one table for each into a field.")
    regions = np.zeros(len(field), np.int64) if regions is None else np.asarray(regions, np.int64)
    if regions.shape != (len(field),) or regions.min() < -1 or regions.max() >= len(kinds):
        raise InputError(f"regions must hold a number from -1 to {len(kinds) - 1} for each of the {len(field)} rows.")
    regions = np.where(regions < 0, len(kinds), regions)
    beads = _at_beads(field)
    rows = {name: np.flatnonzero((field.channels == index) & ~beads) for name, index in channels.items()}
    tables, nulls = [], {}
    for pair in itertools.combinations(sorted(channels), 2):
        positions, owners = ([values.take(rows[name], axis=0) for name in pair] for values in (field.xy, regions))
        for radius_nm in meeting_radii(*positions):
            both = _Pair(positions, owners, kinds, radius_nm)
            if not both.crowded:
                break
        offset_nm, aligned = both.alignment()
        nulls[pair] = radius_nm, null_pairs(both.sides[0].tally, both.sides[0].chance, len(kinds))
        for side, (name, partner), sign, after in zip(both.sides, (pair, pair[::-1]), (1, -1), aligned, strict=True):
            about = {
                "radius_nm": radius_nm,
                "offset_x_nm": sign * offset_nm[0],
                "offset_y_nm": sign * offset_nm[1],
                "share_aligned": after,
                "at_beads": np.count_nonzero(beads & (field.channels == channels[name])),
            }
            found = side.by_region(), {**side.by_kind, **about}, side.blocks
            tables.append([pd.DataFrame({"channel": name, "partner": partner, **columns}) for columns in found])
    by_region, pooled, blocks = (pd.concat(parts, ignore_index=True) for parts in zip(*tables, strict=True))
    return Colocalisation(by_region, pooled, blocks, nulls, beads)


class _Side:
    """How much of one channel sits on the other. Spots past the last region are in none."""

    def __init__(self, own: Spots, axes: np.ndarray, partners: Spots, kinds: Sequence[str], radius_nm: float) -> None:
        kind_of, names = pd.factorize(np.array(kinds, object))
        inside, self._count = np.flatnonzero(own.groups < len(kinds)), len(kinds)
        self.tally = tally(own.take(inside), axes[inside], partners, radius_nm)
        block_kinds = kind_of[self.tally.blocks.groups]
        self.chance = chance_of(self.tally, block_kinds)
        self.blocks = {"region": self.tally.blocks.groups, **block_columns(self.tally, self.chance)}
        self._sizes = np.bincount(own.groups[inside], own.weights[inside], len(kinds)).astype(np.int64)
        sizes = np.bincount(kind_of, self._sizes).astype(np.int64)
        self.by_kind = {"kind": names, **shares(self.blocks, block_kinds, len(names)), "localisations": sizes}

    def by_region(self) -> dict[str, np.ndarray]:
        found = shares(self.blocks, self.tally.blocks.groups, self._count)
        return {"region": np.arange(self._count), **found, "localisations": self._sizes}


class _Pair:
    """Two channels at one meeting radius."""

    def __init__(
        self, positions: list[np.ndarray], regions: list[np.ndarray], kinds: Sequence[str], radius_nm: float
    ) -> None:
        self._kinds, self._radius_nm = kinds, radius_nm
        self._spots = first, second = [
            merge(xy, radius_nm / _SPOTS_PER_RADIUS, own)[0] for xy, own in zip(positions, regions, strict=True)
        ]
        voters = np.concatenate([first.groups, second.groups])
        self._axes = np.split(local_directions(np.vstack([first.xy, second.xy]), voters, radius_nm), [len(first)])
        self.sides = self._measure(np.zeros(2))
        self.crowded = any(side.chance.likely.sum() < _CROWDED * side.tally.localisations.sum() for side in self.sides)

    def alignment(self) -> tuple[np.ndarray, list[np.ndarray | float]]:
        """The second channel's offset and, if it is large, each side's shares without it.

        A shared membrane also peaks near no offset, but not sharply. So there is one only if the channels meet at it.
        """
        offset_nm = channel_offset(self._spots[0], self._spots[1], self._radius_nm)
        large = np.hypot(*offset_nm) > _LARGE_OFFSET * self._radius_nm / WIDTHS_PER_RADIUS
        sides = self._measure(offset_nm) if large else self.sides
        if not any((side.by_kind["p"] < _SURE_OF_OFFSET).any() for side in sides):
            return np.full(2, np.nan), [np.nan, np.nan]
        return offset_nm, [side.by_kind["share"] if large else np.nan for side in sides]

    def _measure(self, offset_nm: np.ndarray) -> list[_Side]:
        spots = self._spots[0], replace(self._spots[1], xy=self._spots[1].xy - offset_nm)

        def measure(side: int, _: int) -> _Side:
            return _Side(spots[side], self._axes[side], spots[1 - side], self._kinds, self._radius_nm)

        return over_cores(measure, 2, chunk=1)


def _at_beads(field: Field) -> np.ndarray:
    """Beads shine in every channel and every frame, and a few would outweigh all the molecules."""
    if without_frames(field):
        return np.zeros(len(field), bool)
    squares, owners = merge(field.xy, _BEAD_SQUARE_NM, field.channels)
    frames = field.table["frame"]
    busy = np.flatnonzero(squares.weights[owners] > _BEAD_FRAMES * (int(frames.max()) - int(frames.min())))
    if not len(busy):
        return np.zeros(len(field), bool)
    part = field.take(busy)
    steady, _ = steady_pieces(part, link_rows(part, _BEAD_LINK_NM, 1))
    return near_beads(field, find_beads(field, busy[steady]))
