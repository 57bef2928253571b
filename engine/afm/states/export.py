"""A clustering as tables and files."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from engine.afm.formats import write_stack
from engine.afm.registration import apply_poses
from engine.afm.stack import Stack
from engine.afm.states.kinetics import kinetics
from engine.afm.states.maps import MIN_CONFIDENCE, StateMaps, settled_frames, similarities
from engine.afm.states.representatives import representatives
from engine.afm.states.result import Clustering
from engine.afm.states.settings import STABLE_SHARE
from engine.storing.files import Target, write_record, writing
from engine.storing.tables import write_csv

Writers = dict[str, Callable[[Target], None]]


def frames_table(stack: Stack, clustering: Clustering) -> pd.DataFrame:
    """A row for each frame, in the stack's order."""
    columns = {
        "frame": np.arange(len(stack)),
        "state": clustering.state,
        "angle_deg": clustering.poses.angle_deg.round(3) + 0.0,
        "shift_x_nm": clustering.poses.shift_nm[:, 0].round(4) + 0.0,
        "shift_y_nm": clustering.poses.shift_nm[:, 1].round(4) + 0.0,
        "confidence": clustering.confidence.round(4),
    }
    return pd.DataFrame(columns if stack.times_s is None else {**columns, "time_s": stack.times_s})


def states_table(stack: Stack, clustering: Clustering, *, min_confidence: float = MIN_CONFIDENCE) -> pd.DataFrame:
    """A row for each state. Dwell times are left empty if the frames are not in sequence."""
    states, order = range(clustering.count), clustering.order
    typical = order[np.isin(order, np.concatenate([settled_frames(clustering, state) for state in states]))]
    motion = kinetics(stack, clustering, min_confidence=min_confidence)
    return pd.DataFrame(
        {
            "state": states,
            "frames": np.bincount(clustering.state),
            "share": clustering.shares,
            "kind": np.where(clustering.shares >= STABLE_SHARE, "stable", "transient"),
            "frames_in_map": [len(settled_frames(clustering, state, min_confidence)) for state in states],
            "representative_frame": typical[representatives(clustering.features[typical], clustering.state[typical])],
            "visits": np.bincount(motion.visit_state, minlength=clustering.count),
            "mean_dwell_s" if motion.in_seconds else "mean_dwell_frames": np.where(
                motion.in_sequence, motion.mean_dwell, np.nan
            ),
        }
    )


def between_states(values: np.ndarray, row_name: str = "state") -> pd.DataFrame:
    """A (state, state) array as a table."""
    return pd.DataFrame({row_name: range(len(values)), **{f"state_{i}": column for i, column in enumerate(values.T)}})


def result_files(
    stack: Stack,
    clustering: Clustering,
    maps: Sequence[StateMaps],
    *,
    min_confidence: float = MIN_CONFIDENCE,
    stacks: bool = False,
    noise: pd.DataFrame | None = None,
) -> Writers:
    """Each output's name, and what writes it; with `stacks` the registered frames too, and with `noise` its test."""
    record = {"source": stack.source, "clustering": clustering.settings, "min_confidence": min_confidence}
    record |= {"lafm": _map_settings(maps[0]), "states": clustering.count, "notes": clustering.notes}
    transitions = kinetics(stack, clustering, min_confidence=min_confidence).transitions

    def write_registered(frames: np.ndarray, target: Target) -> None:
        chosen = stack.take(frames)
        registered = chosen if clustering.settings.aligned else apply_poses(chosen, clustering.poses.take(frames))
        write_stack(replace(registered, settings=record), target)

    files: Writers = {
        "frames.csv": partial(write_csv, frames_table(stack, clustering)),
        "states.csv": partial(write_csv, states_table(stack, clustering, min_confidence=min_confidence)),
        "similarity.csv": partial(write_csv, between_states(similarities([each.lafm for each in maps]).round(4))),
        "transitions.csv": partial(write_csv, between_states(transitions, "from_state")),
    }
    for state, each in enumerate(maps):
        files[f"state_{state}_mean.tif"] = partial(write_stack, replace(each.mean, settings=record))
        files[f"state_{state}_lafm.tif"] = partial(write_stack, replace(each.lafm, settings=record))
        if stacks:
            files[f"state_{state}_frames.tif"] = partial(write_registered, each.frames)
    if noise is not None:
        files["noise_test.csv"] = partial(write_csv, noise)
    files["settings.json"] = partial(write_record, {**record, "files": list(files)})
    return files


def _map_settings(maps: StateMaps) -> dict[str, object]:
    return {name: maps.lafm.settings[name] for name in ("finder", "expand", "sigma_nm")}


def write_folder(files: Writers, folder: Path) -> None:
    """Write the files, with the record of them last."""
    for name, write in files.items():
        write(folder / name)


def write_zip(files: Writers, target: Target) -> None:
    with writing(target) as file, zipfile.ZipFile(file, "w") as archive:
        for name, write in files.items():
            write(content := io.BytesIO())
            archive.writestr(name, content.getbuffer())
