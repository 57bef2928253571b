"""Simulated two-colour dSTORM fields of packed cells, with the truth for every row."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine import limits
from engine.errors import require_positive
from engine.history import History, Origin
from engine.smlm.field import Field, identity_of
from engine.storing.fingerprint import fingerprint

CHANNEL_NAMES = ("Receptor", "Ligand")
FRAMES = 4000
SIMULATED = "simulated"
SIZE_NM = (48_000.0, 34_000.0)

_CELL_SPACING_NM = 11_500.0
_MEMBRANE_NM = 600.0
_OUTLINE_ANGLES = 360
# Outside cells, inside them, and on their membranes.
_CLUSTERS_PER_UM2 = np.array([1.0, 5.5, 28.0])
_MOLECULES_PER_CLUSTER = np.array([1.05, 1.5, 2.4])
_CLUSTER_SIGMA_NM = np.array([15.0, 22.0, 34.0])
_MIXED_CLUSTERS = np.array([0.0, 0.15, 0.6])
_BLINKS_PER_MOLECULE = np.array([1.5, 3.0, 3.2])
_MOST_STAIN = 1.8
_BEADS = 4
_DRIFT_NM = 320.0


@dataclass(frozen=True, eq=False)
class SimulatedField:
    """A field and its answers.

    Attributes
    ----------
    membrane, cell, blink : ndarray, shape (row,)
        Whether each row is on a membrane, its cell (0 outside every cell), and its blink (-1 for a bead).
    drift_nm : ndarray, shape (frame, 2)
        The stage's drift, which is zero unless the field is raw.
    beads_nm : ndarray, shape (bead, 2)
        Where the beads of a raw field stand in frame 0.
    """

    field: Field
    membrane: np.ndarray
    cell: np.ndarray
    blink: np.ndarray
    drift_nm: np.ndarray
    beads_nm: np.ndarray


def simulate_field(
    seed: int = 0, *, size_nm: tuple[float, float] = SIZE_NM, density: float = 1.0, raw: bool = False
) -> SimulatedField:
    """Simulate a section through unevenly stained cells, whose two proteins share clusters mostly on the membrane.

    Parameters
    ----------
    size_nm : (width, height)
    density : float
        Scales the number of clusters.
    raw : bool
        As the microscope gives it: drifting, with blinks that last several frames, a few beads, and the fit's
        `photons`, `sigma`, `precision` and `p_value`. Otherwise a row is a blink and `gt_label` marks the membranes.
    """
    require_positive(width_nm=size_nm[0], height_nm=size_nm[1], density=density)
    limits.ROWS.check(math.prod(size_nm) / 1e6 * density * 150)
    rng = np.random.default_rng(seed)
    centres, place, cell = _place_clusters(rng, np.array(size_nm, float), density)

    cluster = _repeat(rng.geometric(1 / _MOLECULES_PER_CLUSTER[place]))
    sites = centres[cluster] + rng.normal(size=(len(cluster), 2)) * _CLUSTER_SIGMA_NM[place[cluster], None]
    mixed = rng.random(len(place)) < _MIXED_CLUSTERS[place]
    channel = np.where(mixed[cluster], rng.random(len(cluster)) < 0.5, (rng.random(len(place)) < 0.45)[cluster])

    molecule = _repeat(rng.geometric(1 / _BLINKS_PER_MOLECULE[place[cluster]]))
    first_frame = rng.integers(0, FRAMES, len(molecule))
    lengths = np.minimum(rng.geometric(0.45, len(molecule)), FRAMES - first_frame) if raw else np.ones_like(molecule)
    blink = _repeat(lengths)
    frame = first_frame[blink] + np.arange(len(blink)) - (lengths.cumsum() - lengths)[blink]
    rows = pd.DataFrame(
        {
            "x": sites[molecule[blink], 0],
            "y": sites[molecule[blink], 1],
            "frame": frame,
            "channel": channel[molecule[blink]].astype(np.int32),
            "photons": rng.lognormal(np.log(900), 0.45, len(blink)),
            "membrane": place[cluster[molecule[blink]]] == 2,
            "cell": cell[cluster[molecule[blink]]],
            "blink": blink,
        }
    )
    beads, drift = np.empty((0, 2)), np.zeros((FRAMES, 2))
    if raw:
        beads, drift = rng.uniform(0.08, 0.92, (_BEADS, 2)) * size_nm, _wander(rng)
        rows = pd.concat([rows, _bead_rows(rng, beads)])
    rows = _measure(rng, rows.sort_values("frame", kind="stable", ignore_index=True), drift)

    membrane, cell, blink = (rows.pop(name).to_numpy() for name in ("membrane", "cell", "blink"))
    if not raw:
        rows = rows[["x", "y", "frame", "channel"]].assign(gt_label=membrane.astype(np.int64))
    history = simulation_history(seed, size_nm, density, raw, aliases=(identity_of(rows["x"].to_numpy()),))
    labels = {} if raw else {0: "background", 1: "membrane"}
    recorded = history.with_outcome(rows=len(rows))
    field = Field(
        rows, CHANNEL_NAMES, f"Simulated {'raw ' if raw else ''}field {seed + 1}", label_map=labels, recorded=recorded
    )
    return SimulatedField(field, membrane, cell, blink, drift, beads)


def simulation_history(
    seed: int = 0,
    size_nm: tuple[float, float] = SIZE_NM,
    density: float = 1.0,
    raw: bool = False,
    *,
    aliases: tuple[str, ...] = (),
) -> History:
    """That of the field which `simulate_field` makes with these settings."""
    settings = {"seed": int(seed), "size_nm": list(map(float, size_nm)), "density": float(density), "raw": raw}
    name = "Simulated raw field" if raw else f"Simulated field {seed + 1}"
    origin = Origin(name, fingerprint(settings)[:16], True, aliases)
    return History.start(origin, settings, step=SIMULATED)


def _repeat(counts: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(counts)), counts)


def _place_clusters(
    rng: np.random.Generator, size_nm: np.ndarray, density: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cluster centres, their place (0 outside, 1 inside, 2 membrane) and their cell, by thinning random points."""
    outlines = _grow_cells(rng, size_nm)
    most = _CLUSTERS_PER_UM2.max() * _MOST_STAIN
    xy = rng.random((rng.poisson(most * density * size_nm.prod() / 1e6), 2)) * size_nm
    owner, depth = _depth_in_cells(xy, *outlines)
    place = np.where(depth < 0, 0, np.where(depth < _MEMBRANE_NM, 2, 1))
    waves, phases = rng.normal(0, 1 / 1500, (2, 8)), rng.uniform(0, 2 * np.pi, 8)
    patches = np.cos((xy @ waves + phases).astype(np.float32)).sum(axis=1) / 2
    stain = rng.lognormal(0, 0.25, outlines[0].size)[owner] * np.exp(0.35 * patches - 0.06)
    kept = rng.random(len(xy)) * most < _CLUSTERS_PER_UM2[place] * stain
    cell = np.unique(np.append(np.where(place > 0, owner + 1, 0)[kept], 0), return_inverse=True)[1][:-1]
    return xy[kept], place[kept], cell.astype(np.int32)


def _grow_cells(rng: np.random.Generator, size_nm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centres, as complex numbers on a shaken lattice that overhangs the field, and each cell's radius by angle."""
    columns, rows = (size_nm // _CELL_SPACING_NM).astype(int) + 3
    row, column = np.indices((rows, columns))
    shake = rng.uniform(-0.13, 0.13, (2, rows, columns))
    centres = (column - 0.75 + 0.5 * (row % 2) + shake[0] + 1j * (row - 0.5 + shake[1])) * _CELL_SPACING_NM
    harmonics = np.arange(2, 7)[:, None]
    angles = np.linspace(0, 2 * np.pi, _OUTLINE_ANGLES + 1)
    phases = rng.uniform(0, 2 * np.pi, (centres.size, len(harmonics), 1))
    bumps = (rng.normal(0, 0.13, phases.shape) / harmonics * np.cos(harmonics * angles + phases)).sum(axis=1)
    radii = rng.uniform(0.4, 0.62, (centres.size, 1)) * _CELL_SPACING_NM * (1 + bumps)
    radii[rng.random(centres.size) < 0.12] = -_CELL_SPACING_NM  # a gap in the pellet
    return centres, radii


def _depth_in_cells(xy: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cell that each point is deepest in, and how deep. Cells flatten where they would overlap."""
    column, row = (xy // _CELL_SPACING_NM).astype(int).T
    points, flat_centres = (xy[:, 0] + 1j * xy[:, 1]).astype(np.complex64), centres.astype(np.complex64).ravel()
    owner, best, second = np.zeros(len(xy), int), np.full(len(xy), -np.inf), np.full(len(xy), -np.inf)
    for down, across in np.ndindex(3, 3):
        cell = (row + down) * centres.shape[1] + column + across
        offset = points - flat_centres[cell]
        angle = ((np.angle(offset) / (2 * np.pi) + 0.5) * _OUTLINE_ANGLES).astype(int)
        depth = radii[cell, angle] - np.abs(offset)
        owner = np.where(depth > best, cell, owner)
        best, second = np.maximum(best, depth), np.maximum(second, np.minimum(best, depth))
    return owner, np.minimum(best, (best - second) / 2)


def _wander(rng: np.random.Generator) -> np.ndarray:
    """A steady creep with slow swings on top, starting at zero."""
    time = np.linspace(0, 1, FRAMES)[:, None]
    swings = sum(rng.normal(0, 0.5, 2) / k**1.5 * np.sin(np.pi * k * time + rng.uniform(0, 7, 2)) for k in range(1, 7))
    drift = rng.normal(size=2) * time + swings
    return (drift - drift[0]) * _DRIFT_NM / np.ptp(drift, axis=0).max()


def _bead_rows(rng: np.random.Generator, beads: np.ndarray) -> pd.DataFrame:
    """Beads shine in every frame and in both channels."""
    bead, frame, channel = np.indices((len(beads), FRAMES, len(CHANNEL_NAMES))).reshape(3, -1)
    columns = {"x": beads[bead, 0], "y": beads[bead, 1], "frame": frame, "channel": channel.astype(np.int32)}
    photons = rng.lognormal(np.log(9000), 0.1, len(bead))
    return pd.DataFrame(columns).assign(photons=photons, membrane=False, cell=np.int32(0), blink=-1)


def _measure(rng: np.random.Generator, rows: pd.DataFrame, drift_nm: np.ndarray) -> pd.DataFrame:
    """Add drift and each fit's error. A few fits are out of focus, and so wide and poor."""
    blurred = (rng.random(len(rows)) < 0.05) & (rows["blink"].to_numpy() >= 0)
    sigma = rng.normal(135, 12, len(rows)) * np.where(blurred, rng.uniform(1.2, 1.9, len(rows)), 1)
    precision = 2.2 * sigma / np.sqrt(rows["photons"].to_numpy())
    error = drift_nm[rows["frame"]] + rng.normal(size=(len(rows), 2)) * precision[:, None]
    p_value = 10 ** -np.where(blurred, rng.uniform(0, 2.5, len(rows)), rng.gamma(6, 1, len(rows)))
    x, y = rows["x"] + error[:, 0], rows["y"] + error[:, 1]
    return rows.assign(x=x, y=y, sigma=sigma, precision=precision, p_value=p_value)
