"""Keeping models in a workspace: trained ones, Ilastik's results and Cellpose's weights."""

import itertools
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError, describe
from engine.history import History
from engine.smlm.segmentation.cellpose_weights import lc1_path
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.model_files import (
    BUILT_IN,
    MODEL_SUFFIX,
    describe_model,
    open_model,
    read_model,
    write_model,
)
from engine.storing.files import safe_name, writing
from engine.wording import counted
from engine.workspace.decisions import locked
from engine.workspace.folder import Workspace

ILASTIK, CELLPOSE = "ilastik", "cellpose-pretrained"
LONGEST_NAME = 60


@dataclass(frozen=True)
class SavedModel:
    """`summary` says what it is, or why it cannot be read. `saved` is in seconds since the epoch."""

    name: str
    path: Path
    size_bytes: int
    saved: float
    summary: str
    history: History | None = None


def saved_models(workspace: Workspace) -> dict[str, Path]:
    """The workspace's model files by name, the newest first."""
    paths = sorted(workspace.folder("models").glob(f"*{MODEL_SUFFIX}"), key=lambda path: -path.stat().st_mtime)
    return {path.stem: path for path in paths}


def list_models(workspace: Workspace) -> list[SavedModel]:
    """The saved models, the newest first, without loading their weights."""
    found = []
    for name, path in saved_models(workspace).items():
        with suppress(FileNotFoundError):  # deleted meanwhile
            stat = path.stat()
            found.append(SavedModel(name, path, stat.st_size, stat.st_mtime, *_about(path)))
    return found


def _about(path: Path) -> tuple[str, History | None]:
    try:
        method, label, trained_on, history = describe_model(path)
    except InputError as error:
        return describe(error), None
    return f"{method} for {label}, trained on {counted(len(trained_on), 'field')}", history


def named_model(workspace: Workspace, name: str) -> Model:
    """A built-in or saved model, Ilastik's results or Cellpose's weights. A name is never taken for a path."""
    if name in BUILT_IN:
        return open_model(name)
    if name == ILASTIK and (model := kept_ilastik(workspace)):
        return model
    if name == CELLPOSE and (weights := kept_cellpose_weights(workspace)):
        from engine.smlm.segmentation.training import pretrained_cellpose

        return pretrained_cellpose(weights)
    if path := saved_models(workspace).get(name):
        return read_model(path)
    raise InputError(f"the model {name} is not in the workspace; choose another on the Segment page.")


def keep_model(model: Model, workspace: Workspace, name: str) -> str:
    """Save a model and return its name, which gains a number rather than replace another model or hide a method."""
    from engine.smlm.segmentation.evaluation import METHODS

    name = safe_name(name[:LONGEST_NAME])[:LONGEST_NAME]
    with locked(workspace.folder("models")):
        taken = {known.casefold() for known in (*METHODS, ILASTIK, *saved_models(workspace))}
        choices = itertools.chain([name], (f"{name} {number}" for number in itertools.count(2)))
        path = next(
            path
            for path in (workspace.path("models", choice + MODEL_SUFFIX) for choice in choices)
            if path.stem.casefold() not in taken
        )
        write_model(model, path)
    return path.stem


def delete_model(workspace: Workspace, name: str) -> None:
    """Delete a saved model, if it is still there. What it has segmented stays."""
    with locked(workspace.folder("models")):
        if path := saved_models(workspace).get(name):
            path.unlink()


def keep_ilastik_results(paths: Sequence[Path], workspace: Workspace) -> None:
    from engine.smlm.segmentation.ilastik import open_ilastik

    folder = workspace.folder(ILASTIK)
    for path in reversed(open_ilastik([folder, *paths]).results):
        if path.parent != folder:
            _copy(path, workspace.path(ILASTIK, path.name))


def kept_ilastik(workspace: Workspace) -> Model | None:
    from engine.smlm.segmentation.ilastik import open_ilastik

    folder = workspace.folder(ILASTIK)
    return open_ilastik([folder]) if any(folder.glob("[!.]*")) else None


def keep_cellpose_weights(path: Path, workspace: Workspace) -> None:
    from engine.smlm.segmentation.training import pretrained_cellpose

    pretrained_cellpose(path)  # refuses any other file
    _copy(path, workspace.path("cellpose", "weights"))


def kept_cellpose_weights(workspace: Workspace) -> Path | None:
    """The user's own file, or else the downloaded LC1."""
    return next((path for path in (workspace.path("cellpose", "weights"), lc1_path()) if path.is_file()), None)


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as original, writing(target) as copy:
        shutil.copyfileobj(original, copy)
