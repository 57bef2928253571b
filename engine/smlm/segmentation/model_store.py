"""Keeping models in a workspace: trained ones, Ilastik's results and Cellpose's weights."""

import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

from engine.smlm.library import locked
from engine.smlm.segmentation.cellpose_weights import lc1_path
from engine.smlm.segmentation.evaluation import METHODS
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.model_files import MODEL_SUFFIX, saved_models, write_model
from engine.smlm.segmentation.training import pretrained_cellpose
from engine.storing.files import safe_name, writing
from engine.workspace.folder import Workspace

ILASTIK, CELLPOSE = "ilastik", "cellpose-pretrained"
LONGEST_NAME = 60


def keep_model(model: Model, workspace: Workspace, name: str) -> str:
    """Save a model and return its name, which gains a number rather than replace another model or hide a method."""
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
    pretrained_cellpose(path)  # refuses any other file
    _copy(path, workspace.path("cellpose", "weights"))


def kept_cellpose_weights(workspace: Workspace) -> Path | None:
    """The user's own file, or else the downloaded LC1."""
    return next((path for path in (workspace.path("cellpose", "weights"), lc1_path()) if path.is_file()), None)


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as original, writing(target) as copy:
        shutil.copyfileobj(original, copy)
