"""The model and its settings. They follow each field's saved result until the user changes one, and then stay."""

from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from engine.smlm.annotation import labelled_field
from engine.smlm.library import LibraryField
from engine.smlm.segmentation import model_store
from engine.smlm.segmentation.evaluation import METHODS
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.model_files import MODEL_SUFFIX, SHIPPED, read_model, saved_models, write_model
from engine.smlm.segmentation.pipeline import SegmentSettings
from engine.smlm.segmentation.saving import Receipt
from engine.storing.files import as_bytes
from engine.storing.fingerprint import fingerprint
from pages.smlm.model_sources import (
    ask_cellpose_weights,
    cellpose_model,
    named_model,
    take_files,
    want_model,
    wanted_model,
)
from pages.widgets.files import download
from pages.widgets.messages import plain, showing_errors
from pages.widgets.session import current_workspace

_TITLES = {
    **{name: METHODS[name] for name in (SHIPPED, "otsu", model_store.CELLPOSE)},
    model_store.ILASTIK: "Ilastik's results",
}
_OUTLINES = {"network": "The shipped network", "membrane": "This model's membrane"}


def choose_model(receipt: Receipt | None, entries: list[LibraryField]) -> tuple[Model, str] | None:
    """The model and its fingerprint, or None while it still lacks its files."""
    names = list(dict.fromkeys([*_TITLES, *saved_models(current_workspace())]))
    wishes = wanted_model(), receipt.model if receipt else None, SHIPPED
    st.session_state["model"] = next(wish for wish in wishes if wish in names)
    name = st.selectbox(
        "Model",
        names,
        format_func=lambda name: _TITLES.get(name, name),
        key="model",
        on_change=lambda: want_model(st.session_state["model"]),
        help="The shipped U-Net needs no tracing. Models from the Train page are listed last.",
    )
    if name == model_store.ILASTIK:
        model = _ask_ilastik(entries)
        return (model, fingerprint(model)) if model else None
    if name == model_store.CELLPOSE:
        return cellpose_model(weights) if (weights := ask_cellpose_weights()) else None
    return named_model(name)


def choose_settings(model: Model, model_key: str, receipt: Receipt | None) -> SegmentSettings:
    start = receipt.settings if receipt else SegmentSettings()
    own = min(max(round(model.threshold, 2), 0.01), 0.99)
    saved = start.threshold if receipt and receipt.model == model.name else None
    threshold = st.slider(
        "Threshold",
        0.01,
        0.99,
        step=0.01,
        disabled=model.method == "otsu",
        help=f"A localisation is marked where its probability is at least this. The model's own is {own:g}.",
        **_following(f"threshold/{model_key}", saved or own),
    )
    with st.expander("More settings"):
        outlines = st.radio(
            "Outline cells from",
            list(_OUTLINES),
            format_func=_OUTLINES.__getitem__,
            help="The network also sees cells whose membrane has gaps; otherwise cells lie between membranes.",
            **_following("outlines", start.outlines),
        )
        smallest = st.number_input(
            "Smallest cell (µm²)",
            0.0,
            step=1.0,
            format="%g",
            help="Smaller pieces join their neighbours.",
            **_following("smallest", float(start.smallest_cell_um2)),
        )
    return SegmentSettings(None if threshold == own else threshold, outlines, smallest)


def offer_model_files(model: Model | None) -> None:
    def add(paths: list[Path]) -> None:
        want_model(model_store.keep_model(read_model(paths[0]), current_workspace(), paths[0].stem))

    def delete(name: str) -> None:
        with showing_errors():
            model_store.delete_model(current_workspace(), name)

    with st.expander("Model files"):
        take_files("Add a model", add, key="model_file")
        if model and model.name not in _TITLES:
            download("This model", partial(as_bytes, write_model, model), model.name + MODEL_SUFFIX)
            with st.popover("Delete this model", icon=":material/delete:"):
                st.caption("This cannot be undone. Fields that it has segmented keep their results.")
                st.button(f"Delete {plain(model.name)}", on_click=delete, args=(model.name,))


def _following(name: str, saved: object) -> dict[str, Any]:
    """Options for a widget that shows `saved` until the user sets it."""
    key, chosen = f"segment/{name}", f"segment/chosen/{name}"
    st.session_state[key] = st.session_state.get(chosen, saved)
    return {"key": key, "on_change": lambda: st.session_state.update({chosen: st.session_state[key]})}


def _ask_ilastik(entries: list[LibraryField]) -> Model | None:
    from engine.smlm.segmentation.ilastik import write_ilastik_zip

    workspace = current_workspace()
    with st.expander("To and from Ilastik", expanded=True):
        st.caption("1. Export every field's image, with its tracing as labels.")
        download(
            "Images for Ilastik",
            lambda: as_bytes(write_ilastik_zip, [labelled_field(entry) for entry in entries]),
            "for-ilastik.zip",
        )
        st.caption("2. Add Ilastik's Probabilities files and, for its cells, the Multicut Segmentation files.")
        keep = partial(model_store.keep_ilastik_results, workspace=workspace)
        take_files("Ilastik's results", keep, key="ilastik_results", multiple=True)
    return model_store.kept_ilastik(workspace)
