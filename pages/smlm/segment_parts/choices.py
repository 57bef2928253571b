"""The model and its settings, which are kept with each field."""

from functools import partial
from pathlib import Path

import streamlit as st

from engine.history import History
from engine.smlm.segmentation.evaluation import METHODS
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.model_files import MODEL_SUFFIX, read_model, write_model
from engine.smlm.segmentation.settings import SHIPPED
from engine.storing.files import as_bytes
from engine.wording import name_of_all
from engine.workspace.datasets import Dataset
from engine.workspace.smlm import models
from engine.workspace.smlm.fields import prepared_history
from engine.workspace.smlm.segmentations import SegmentChoice
from engine.workspace.smlm.tracings import labelled_field
from pages.smlm.model_sources import ask_cellpose_weights, load_model, take_files
from pages.widgets.files import download
from pages.widgets.session import current_workspace
from pages.widgets.settings import Kept, bound

_TITLES = {**{name: METHODS[name] for name in (SHIPPED, "otsu", models.CELLPOSE)}, models.ILASTIK: "Ilastik's results"}
_OUTLINES = {"network": "The shipped network", "membrane": "This model's membrane"}


def choose_model(kept: Kept[SegmentChoice], datasets: list[Dataset]) -> Model | None:
    """None while the chosen model lacks its files."""
    name, names = kept.value.model, list(dict.fromkeys([*_TITLES, *models.saved_models(current_workspace())]))
    bound(
        st.selectbox,
        "model",
        name if name in names else None,
        lambda name: kept.change(model=name or SHIPPED, threshold=None),
        "Model",
        names,
        format_func=lambda name: _TITLES.get(name, name),
        help="The shipped U-Net needs no tracing. Models from the Train page are listed last.",
    )
    if name == models.ILASTIK:
        return _ask_ilastik(datasets)
    if name not in names or (name == models.CELLPOSE and not ask_cellpose_weights()):
        return None
    return load_model(name)


def choose_settings(kept: Kept[SegmentChoice], model: Model) -> None:
    own = min(max(round(model.threshold, 2), 0.01), 0.99)
    shown = own if kept.value.threshold is None else kept.value.threshold
    bound(
        st.slider,
        "threshold",
        shown,
        lambda threshold: kept.change(threshold=None if threshold == own else threshold),
        "Threshold",
        min(shown, 0.01),
        max(shown, 0.99),
        step=0.01,
        disabled=model.method == "otsu",
        help=f"A localisation is marked where its probability is at least this. The model's own is {own:g}.",
    )
    with st.expander("More settings"):
        help_ = "The network also sees cells whose membrane has gaps; otherwise cells lie between membranes."
        kept.draw(st.radio, "outlines", "Outline cells from", list(_OUTLINES), format_func=_OUTLINES.get, help=help_)
        help_ = "Smaller pieces join their neighbours. Left empty, it suits the sample's scale."
        look = {"step": 1.0, "format": "%g", "placeholder": "Automatic", "help": help_}
        kept.draw(st.number_input, "smallest_cell_um2", "Smallest cell (µm²)", 0.0, **look)
        help_ = "Confidence is the share of a cell's outline that shows. Under this it is doubtful, and left out."
        kept.draw(st.slider, "least_confidence", "Minimum confidence", 0.0, 1.0, step=0.05, help=help_)


def offer_model_files(kept: Kept[SegmentChoice], model: Model | None) -> None:
    def add(paths: list[Path]) -> None:
        kept.change(model=models.keep_model(read_model(paths[0]), current_workspace(), paths[0].stem), threshold=None)

    with st.expander("Model files"):
        take_files("Add a model", add, key="model_file")
        if model and model.name not in _TITLES:
            download("This model", partial(as_bytes, write_model, model), model.name + MODEL_SUFFIX)
        st.caption("Saved models are listed, and can be deleted, on the Workspace page.")


def _ask_ilastik(datasets: list[Dataset]) -> Model | None:
    from engine.smlm.segmentation.ilastik import write_ilastik_zip

    workspace = current_workspace()
    with st.expander("To and from Ilastik", expanded=True):
        st.caption("1. Export every field's image, with its tracing as labels.")
        download(
            "Images for Ilastik",
            lambda: as_bytes(write_ilastik_zip, [labelled_field(dataset) for dataset in datasets]),
            f"{name_of_all([dataset.name for dataset in datasets])}.for-ilastik.zip",
            history=History.of("exported for Ilastik", list(map(prepared_history, datasets))),
        )
        st.caption("2. Add Ilastik's Probabilities files and, for its cells, the Multicut Segmentation files.")
        keep = partial(models.keep_ilastik_results, workspace=workspace)
        take_files("Ilastik's results", keep, key="ilastik_results", multiple=True)
    return models.kept_ilastik(workspace)
