"""Trace membranes and other labels by hand, field after field."""

import streamlit as st

from engine.figures.fields import ChannelLook
from engine.smlm.annotation import (
    LONGEST_LABEL,
    Clear,
    add_label,
    changing_tracing,
    is_done,
    read_tracing,
    record_edits,
)
from engine.smlm.annotation.export import LABEL_PIXEL_NM, write_label_image, write_labelled, write_labelled_set
from engine.smlm.field import Field
from engine.smlm.library import LibraryField
from engine.smlm.rendering import Raster
from engine.storing.files import as_bytes
from pages.navigation import link_to
from pages.smlm.display import choose_display
from pages.smlm.field_picker import available_fields, choose_field, load, pick_field
from pages.smlm.tracing_canvas import tracing_canvas
from pages.widgets.files import download
from pages.widgets.messages import heading, showing_errors


def show() -> None:
    heading("Annotate", "Paint over the membranes. The localisations under a stroke take its label, saved at once.")
    entry, entries = pick_field(), available_fields()
    _step_through(entry, entries)
    field = load(entry, "prepared")
    with st.sidebar:
        with st.expander("Channels"):
            looks, log = choose_display(field)
        with st.expander("Labels"):
            opacity = _manage_labels(entry)
        with st.expander("Export"), showing_errors():
            _offer_exports(entry, field, entries)
        link_to("train", "Next: train a model on them")
    _trace(entry, field, looks, log, opacity)


@st.fragment
def _trace(entry: LibraryField, field: Field, looks: list[ChannelLook], log: bool, opacity: float) -> None:
    with showing_errors():
        tracing_canvas(entry, field, looks=looks, log=log, opacity=opacity)
        tracing = read_tracing(entry)
        if tracing.edits and tracing.traced_on != entry.version("prepared"):
            st.warning(
                "This field was prepared after it was traced, which can move localisations under the strokes. "
                "Check them; drawing or pressing Done clears this note.",
                icon=":material/warning:",
            )


def _step_through(entry: LibraryField, entries: list[LibraryField]) -> None:
    place = next((index for index, other in enumerate(entries) if other.id == entry.id), 0)
    done = {other.id for other in entries if _is_done(other)}
    to_do = [other for other in entries[place + 1 :] + entries[:place] if other.id not in done]

    def mark(finished: bool) -> None:
        with showing_errors():
            with changing_tracing(entry) as tracing:
                tracing.done = finished
            choose_field(to_do[0] if finished and to_do else entry)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(len(done) / len(entries), f"Field {place + 1} of {len(entries)} · {len(done)} done")
        for label, icon, target in (("Previous", "chevron_left", place - 1), ("Next", "chevron_right", place + 1)):
            st.button(
                label,
                icon=f":material/{icon}:",
                disabled=target not in range(len(entries)),
                on_click=choose_field,
                args=(entries[target % len(entries)],),
            )
        if entry.id in done:
            st.button("Reopen", icon=":material/check_circle:", on_click=mark, args=(False,), help="Marked as done.")
        else:
            help_ = "Mark this field as traced throughout, so that models learn from it, and open the next one."
            st.button("Done", icon=":material/check:", type="primary", on_click=mark, args=(True,), help=help_)


def _is_done(entry: LibraryField) -> bool:
    with showing_errors():
        return is_done(entry)
    return False


def _manage_labels(entry: LibraryField) -> float:
    def add() -> None:
        with showing_errors():
            if name := st.session_state["new_label"].strip():
                add_label(entry, name)
                st.session_state["new_label"] = ""

    def clear() -> None:
        with showing_errors():
            record_edits(entry, [Clear()])

    st.text_input(
        "Add a label",
        key="new_label",
        on_change=add,
        max_chars=LONGEST_LABEL,
        placeholder="such as nucleus",
        help="It joins the list above the canvas, in every field. A localisation has one label, the last painted.",
    )
    opacity = st.slider("Opacity", 0.0, 0.8, 0.3, 0.05, key="label_opacity", persist_state="session")
    help_ = "Removes this field's labels, those from its file too, and its seeds. Undo brings them back."
    st.button("Clear this field", icon=":material/delete_sweep:", on_click=clear, help=help_)
    return opacity


def _offer_exports(entry: LibraryField, field: Field, entries: list[LibraryField]) -> None:
    download(
        "Table (Parquet)",
        lambda: as_bytes(write_labelled, entry),
        f"{entry.name}.parquet",
        help="Every row, with its label's number in the column gt_label. locpix opens it.",
    )
    pixel_nm = st.number_input("Pixel of the label image (nm)", 1.0, 10_000.0, LABEL_PIXEL_NM, 10.0, "%g")
    Raster.over(field, pixel_nm)  # refuses too many pixels here, where the message can be shown
    download(
        "Label image (TIFF)",
        lambda: as_bytes(lambda one, target: write_label_image(one, target, pixel_nm=pixel_nm), entry),
        f"{entry.name}.labels.tif",
    )
    download(
        "All fields (ZIP)",
        lambda: as_bytes(lambda many, target: write_labelled_set(many, target, pixel_nm=pixel_nm), entries),
        "labelled-fields.zip",
        help="Both files for every field.",
    )
