"""A random forest that learns from each stroke, as in Ilastik."""

from functools import partial

import numpy as np
import streamlit as st

from engine.figures.fields import ChannelLook, tint
from engine.figures.regions import with_mask
from engine.figures.style import BLUE, RED
from engine.smlm.annotation import Clear, Tracing, changing_tracing, read_tracing, shared_labels
from engine.smlm.field import Field
from engine.smlm.library import LibraryField
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.forest import Forest, learn_from_strokes
from engine.smlm.segmentation.model import Prediction
from engine.smlm.segmentation.model_store import keep_model
from pages.navigation import page
from pages.smlm.display import choose_display
from pages.smlm.field_picker import choose_field, load, pick_field
from pages.smlm.model_sources import want_model
from pages.smlm.tracing_canvas import save_actions
from pages.smlm.train_parts.traced import pick_label
from pages.smlm.viewer import Tool, field_viewer
from pages.widgets.messages import showing_errors
from pages.widgets.session import current_workspace

_TOOLS = (
    Tool("brush", "Brush", "brush", "Paint along a stretch of the label.", RED, "b"),
    Tool("eraser", "Anything else", "brush", "Paint across cells and the space between them.", BLUE, "e"),
)


def show_painting() -> None:
    entry = pick_field()
    field, label = load(entry, "prepared"), pick_label(shared_labels(entry))
    with st.sidebar, st.expander("Channels"):
        looks, log = choose_display(field)
    _paint(entry, field, label, looks, log)


@st.fragment
def _paint(entry: LibraryField, field: Field, label: str, looks: list[ChannelLook], log: bool) -> None:
    with showing_errors():
        strokes = read_tracing(entry, "scribbles")
        forest, maps, marked = _learn(entry.key("prepared"), strokes.key, label, field, strokes) or (None, None, 0)

        def overlay(picture: np.ndarray, raster: Raster) -> np.ndarray:
            if forest and maps:
                picture = with_mask(picture, raster, maps.probability >= forest.threshold, maps.raster)
            painted, other = _masks(strokes, raster, label)
            return tint(tint(picture, painted, RED, 0.6), other, BLUE, 0.6)

        _offer_actions(entry, forest, bool(strokes.edits))
        found = f"The forest marks {marked:,} of {len(field):,} localisations, in yellow. Paint where it is wrong."
        field_viewer(
            field,
            key="scribbles",
            scene=entry.id,
            looks=looks,
            log=log,
            overlay=overlay,
            status=found if forest else "It needs one stroke with each brush.",
            tools=_TOOLS,
            on_actions=partial(save_actions, sheet="scribbles"),
            labels={label: RED},
            history=(bool(strokes.edits), bool(strokes.undone)),
            durable=True,
            height="calc(100vh - 380px)",
        )


def _offer_actions(entry: LibraryField, forest: Forest | None, painted: bool) -> None:
    def clear() -> None:
        with showing_errors(), changing_tracing(entry, "scribbles") as strokes:
            strokes.add(Clear())

    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Paint a little of what is the label, and of what is not. Your tracing stays as it is.")
        st.button("Start again", on_click=clear, disabled=not painted)
        if st.button("Save and segment with it", type="primary", disabled=forest is None) and forest:
            want_model(keep_model(forest, current_workspace(), f"painted {forest.label}"))
            choose_field(entry)
            st.switch_page(page("segment"))


def _masks(strokes: Tracing, raster: Raster, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Where the label was painted, and where anything else was."""
    scribbles, nothing = strokes.scribbles(raster), np.zeros(raster.shape, bool)
    return scribbles.pop(label, nothing), np.any([nothing, *scribbles.values()], axis=0)


@st.cache_resource(max_entries=8, show_spinner=False)
def _learn(
    field_key: str, key: str, label: str, _field: Field, _strokes: Tracing
) -> tuple[Forest, Prediction, int] | None:
    raster = Raster.over(_field, Forest.pixel_nm)
    painted, other = _masks(_strokes, raster, label)
    if not (painted.any() and other.any()):
        return None
    forest = learn_from_strokes(_field, raster, painted, other, label)
    maps = forest.predict(_field)
    return forest, maps, int(np.count_nonzero(maps.at(_field) >= forest.threshold))
