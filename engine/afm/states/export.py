"""A clustering as tables and files."""

import io
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from engine.afm.formats import write_stack
from engine.afm.methods import methods
from engine.afm.recorded import STATE_MAPS
from engine.afm.registration import apply_poses
from engine.afm.stack import Stack
from engine.afm.states.kinetics import kinetics
from engine.afm.states.maps import MIN_CONFIDENCE, StateMaps, similarities, state_history
from engine.afm.states.result import Clustering
from engine.afm.states.robustness import with_noise_test
from engine.afm.states.tables import frames_table, states_table
from engine.history import History
from engine.storing.files import Target, write_record, writing
from engine.storing.tables import write_csv

Writers = dict[str, Callable[[Target], None]]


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

    def write_registered(state: int, target: Target) -> None:
        chosen = stack.take(frames := maps[state].frames).with_history(state_history(clustering, state, min_confidence))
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
            files[f"state_{state}_frames.tif"] = partial(write_registered, state)
    if noise is not None:
        files["noise_test.csv"] = partial(write_csv, noise)
    history = maps_history(clustering, maps, min_confidence)
    history = history if noise is None else with_noise_test(history, noise)
    files["methods.txt"] = partial(_write_text, methods(history))
    files["settings.json"] = partial(write_record, {**record, "files": list(files), "history": history})
    return files


def maps_history(clustering: Clustering, maps: Sequence[StateMaps], min_confidence: float) -> History:
    """That of all the states' maps together."""
    asked = {**maps[0].lafm.history.settings, "min_confidence": min_confidence}
    return clustering.history.then(STATE_MAPS, asked, frames=[len(each.frames) for each in maps])


def _write_text(text: str, target: Target) -> None:
    with writing(target) as file:
        file.write(f"{text}\n".encode())


def result_names(folder: Path, *, stacks: bool = False, noise: bool = False) -> list[str]:
    """The names of `result_files` that could be taken in `folder`, before the number of states is known."""
    kinds = "mean|lafm|frames" if stacks else "mean|lafm"
    maps = [path.name for path in folder.glob("state_*.tif") if re.fullmatch(rf"state_\d+_({kinds})\.tif", path.name)]
    tables = ["frames.csv", "states.csv", "similarity.csv", "transitions.csv", *["noise_test.csv"] * noise]
    return [*tables, "methods.txt", "settings.json", *sorted(maps)]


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
