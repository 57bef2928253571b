"""Recordings with planted stage jumps, from a model of blinking that shares nothing with the other simulations.

Molecules sit on a structure, switch on, return after dark times, and bleach. The stage drifts as a smoothed walk.
"""

import numpy as np
import pandas as pd

from engine.smlm.field import Field


def sites(rng, structure, count, side_nm):
    if structure == "clusters":
        centres = rng.uniform(0, side_nm, (count // 8 + 1, 2))
        return rng.choice(centres, count) + rng.normal(0, 25, (count, 2))
    if structure == "filaments":
        lines = 4 + count // 600
        line, along = rng.integers(lines, size=count), rng.uniform(-0.4, 0.4, count) * min(side_nm, 15_000)
        angle = rng.uniform(0, np.pi, lines)[line] + along * rng.normal(0, 3e-5, lines)[line]
        middles = rng.uniform(0.2, 0.8, (lines, 2))[line] * side_nm
        return (
            middles + along[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 12, (count, 2))
        )
    xy = rng.uniform(0, side_nm, (count, 2))
    return np.round(xy / 190) * 190 if structure == "lattice" else xy


def recording(
    seed,
    structure="clusters",
    *,
    molecules=3000,
    side_nm=10_000,
    frames=3000,
    blinks=4.0,
    on_frames=2.0,
    dark_frames=300,
    activation="even",
    channels=1,
    in_turn=False,
    beads=0,
    drift_nm=150,
):
    """A field without jumps, and its drift (frame, 2). `activation` is "even", "bleaching" or "pulsed"."""
    rng = np.random.default_rng(seed)
    xy, channel = sites(rng, structure, molecules, side_nm), rng.integers(channels, size=molecules)
    turn = frames // channels if in_turn else frames
    start = {
        "even": rng.uniform(-blinks * dark_frames, turn, molecules),
        "bleaching": rng.exponential(turn / 4, molecules),
        "pulsed": rng.integers(6, size=molecules) * turn / 6 + rng.exponential(turn / 60, molecules),
    }[activation]
    counts = rng.geometric(1 / blinks, molecules)
    molecule, first = np.repeat(np.arange(molecules), counts), np.repeat(counts.cumsum() - counts, counts)
    waited = rng.exponential(dark_frames, len(molecule)).cumsum()
    onset = np.floor(start[molecule] + waited - waited[first]).astype(int)
    lengths = rng.geometric(1 / on_frames, len(molecule))
    frame = np.repeat(onset - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
    molecule = np.repeat(molecule, lengths)
    molecule, frame = (values[(frame >= 0) & (frame < turn)] for values in (molecule, frame))
    frame = frame + in_turn * turn * channel[molecule]
    bead, bead_frame = np.nonzero(rng.random((beads, frames)) < 0.9)
    places = rng.uniform(0.1, 0.9, (beads, 2)) * side_nm
    points = np.vstack([rng.normal(xy[molecule], 11), rng.normal(places[bead], 4)])
    frame, channel = np.r_[frame, bead_frame], np.r_[channel[molecule], in_turn * bead_frame // turn]
    walk = np.linspace(rng.normal(size=2), 0, frames) + rng.normal(0, 0.03, (frames, 2)).cumsum(axis=0)
    drift = walk.cumsum(axis=0) - walk[0]
    drift *= drift_nm / np.ptp(drift, axis=0).max()
    x, y = (points + drift[frame]).T
    table = pd.DataFrame({"x": x, "y": y, "frame": frame, "channel": channel.astype(np.int32)})
    return Field(table.sort_values("frame", ignore_index=True), tuple(map(str, range(channels)))), drift


def with_jumps(field, jumps):
    """The field with jumps {first frame at the new place: (x, y)} added."""
    moved = planted(jumps, field.table["frame"].to_numpy())
    return field.with_columns(x=field.table["x"] + moved[:, 0], y=field.table["y"] + moved[:, 1])


def planted(jumps, frames):
    return sum(
        ((frames[:, None] >= frame) * np.array(shift) for frame, shift in jumps.items()), np.zeros((len(frames), 2))
    )


def random_jumps(rng, count, first, last):
    """Lengths from 100 nm to 5 µm, in any direction, anywhere but in the outer 2% of the frames."""
    frames = np.sort(first + (last - first) * rng.uniform(0.02, 0.98, count)).astype(int)
    shifts = 100 * 50 ** rng.random(count) * np.exp(2j * np.pi * rng.random(count))
    return {int(frame): (shift.real, shift.imag) for frame, shift in zip(frames, shifts, strict=True)}


def row_errors(drift, field, truth):
    """How far each row is from its true place once `drift` is subtracted; `truth` is the shift of each row."""
    frames = field.table["frame"].to_numpy()
    errors = np.column_stack([drift.at(frames, axis) for axis in range(2)]) - truth
    return np.hypot(*(errors - np.median(errors, axis=0)).T)


SCENES = {
    "clusters, 10 µm": {},
    "3 µm, sparse": {"structure": "scattered", "molecules": 300, "side_nm": 3000, "blinks": 10},
    "3 µm, dense": {"molecules": 8000, "side_nm": 3000},
    "100 µm, sparse": {"structure": "scattered", "molecules": 6000, "side_nm": 100_000},
    "filaments": {"structure": "filaments", "molecules": 12_000, "side_nm": 20_000},
    "one-frame blinks": {"on_frames": 1, "molecules": 6000},
    "bleaching": {"activation": "bleaching", "dark_frames": 100},
    "pulsed activation": {"activation": "pulsed", "dark_frames": 100},
    "190 nm lattice": {"structure": "lattice", "side_nm": 15_000},
    "fast drift": {"drift_nm": 1500, "molecules": 6000},
    "channels together": {"channels": 2},
    "channels in turn": {"channels": 2, "in_turn": True, "molecules": 8000},
    "1 bead": {"beads": 1},
    "4 beads": {"beads": 4, "side_nm": 30_000},
    "beads alone": {"beads": 3, "molecules": 1},
}
