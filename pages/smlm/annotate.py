"""Trace membranes and other labels by hand, field after field."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import msgspec
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from engine.figures.fields import ChannelLook
from engine.smlm.annotation import Clear
from engine.smlm.field import Field
from engine.smlm.methods import methods
from engine.storing.files import as_bytes
from engine.workspace.datasets import Dataset
from engine.workspace.decisions import Decision
from engine.workspace.smlm.fields import PREPARED
from engine.workspace.smlm.label_files import LABEL_PIXEL_NM, write_label_image, write_labelled, write_labelled_set
from engine.workspace.smlm.tracings import (
    LONGEST_LABEL,
    add_label,
    confirm_strokes,
    has_moved,
    is_done,
    mark_done,
    record_edits,
)
from pages.navigation import link_to
from pages.smlm.display import choose_display
from pages.smlm.field_picker import available_fields, choose_field, load, pick_field_in
from pages.smlm.tracing_canvas import tracing_canvas
from pages.widgets.files import download
from pages.widgets.messages import heading, showing_errors
from pages.widgets.settings import Kept
from pages.widgets.subject import describe_subject, subject_row

# The second click of a double click would land on the next field's Done. The file of an export is made first, so that
# it follows what was just typed and a fault can be shown; its hidden download button is then pressed for the user.
_SCRIPT = """<script>
if (!window.guardsDone) {
    window.guardsDone = true;
    let last = -Infinity;
    addEventListener("click", (event) => {
        if (!event.target.closest?.(".st-key-done button")) return;
        if (event.detail > 1 || event.timeStamp - last < 700) event.stopPropagation();
        else last = event.timeStamp;
    }, true);
    const pressed = new Set();
    new MutationObserver(() => {
        const button = document.querySelector("[class*=st-key-made-] button:enabled");
        const name = button?.textContent;
        if (name && !pressed.has(name) && pressed.add(name)) button.click();
    }).observe(document.body, {childList: true, subtree: true, characterData: true, attributeFilter: ["disabled"]});
}
</script>"""
_HIDDEN = """<style>
[data-testid=stLayoutWrapper]:has(> .st-key-scripts, > [class*=st-key-made-]) {display: none}
</style>"""


@dataclass(frozen=True)
class _Page:
    opacity: Annotated[float, msgspec.Meta(ge=0, le=0.8)] = 0.3
    pixel_nm: Annotated[float, msgspec.Meta(ge=1, le=10_000)] = LABEL_PIXEL_NM


def show() -> None:
    heading("Annotate", "Paint over the membranes. The localisations under a stroke take its label, saved at once.")
    st.html(_HIDDEN)
    with st.container(key="scripts"):
        st.html(_SCRIPT, unsafe_allow_javascript=True)
    dataset = pick_field_in(row := subject_row())
    datasets, page = available_fields(beside=dataset), Kept(Decision("annotate", _Page))
    field = load(dataset)
    _step_through(dataset, datasets)
    with st.sidebar:
        with st.expander("Channels"):
            looks, log = choose_display(field)
        with st.expander("Labels"):
            _manage_labels(dataset, page)
        with st.expander("Export"), showing_errors():
            _offer_exports(dataset, datasets, page)
        link_to("train", "Next: train a model on them")
    with st.container():
        if has_moved(dataset):
            _warn_of_moved_rows(dataset)
    _trace(dataset, field, looks, log, page.value.opacity, row)


@st.fragment
def _trace(
    dataset: Dataset, field: Field, looks: list[ChannelLook], log: bool, opacity: float, row: DeltaGenerator
) -> None:
    with showing_errors():
        if dataset.refreshed().key(PREPARED) != dataset.key(PREPARED):  # in another tab
            st.rerun()
        history = tracing_canvas(dataset, field, looks=looks, log=log, opacity=opacity)
        with row:
            describe_subject(dataset.name, history, methods)


def _warn_of_moved_rows(dataset: Dataset) -> None:
    def confirm() -> None:
        with showing_errors():
            confirm_strokes(dataset)

    words, button = st.columns([5, 1.2], vertical_alignment="center")
    words.warning(
        "This field was prepared or read again after it was traced, which can move localisations under the strokes.",
        icon=":material/warning:",
    )
    button.button("They still fit", on_click=confirm, key=f"fit-{dataset.key(PREPARED)}")


def _step_through(dataset: Dataset, datasets: list[Dataset]) -> None:
    place = next((index for index, other in enumerate(datasets) if other.id == dataset.id), 0)
    done = {other.id for other in datasets if _is_done(other)}
    to_do = [other for other in datasets[place + 1 :] + datasets[:place] if other.id not in done]

    def mark(finished: bool) -> None:
        with showing_errors():
            mark_done(dataset, done=finished)
            choose_field(to_do[0] if finished and to_do else dataset)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(len(done) / len(datasets), f"Field {place + 1} of {len(datasets)} · {len(done)} done")
        for label, icon, target in (("Previous", "chevron_left", place - 1), ("Next", "chevron_right", place + 1)):
            st.button(
                label,
                icon=f":material/{icon}:",
                disabled=target not in range(len(datasets)),
                on_click=choose_field,
                args=(datasets[target % len(datasets)],),
            )
        with st.container(key="done", width="content"):
            if dataset.id in done:
                help_, click = "Marked as done.", partial(mark, False)
                st.button("Reopen", f"reopen-{dataset.id}", help_, click, icon=":material/check_circle:")
            else:
                help_ = "Mark this field as traced throughout, so that models learn from it, and open the next one."
                click = partial(mark, True)
                st.button("Done", f"done-{dataset.id}", help_, click, icon=":material/check:", type="primary")


def _is_done(dataset: Dataset) -> bool:
    with showing_errors():
        return is_done(dataset)
    return False


def _manage_labels(dataset: Dataset, page: Kept[_Page]) -> None:
    def add() -> None:
        with showing_errors():
            if name := st.session_state["new_label"].strip():
                add_label(dataset, name)
                st.session_state["new_label"] = ""

    def clear() -> None:
        with showing_errors():
            record_edits(dataset, [Clear()])

    st.text_input(
        "Add a label",
        key="new_label",
        on_change=add,
        max_chars=LONGEST_LABEL,
        placeholder="such as nucleus",
        help="It joins the list above the canvas, in every field. A localisation has one label, the last painted.",
    )
    page.draw(st.slider, "opacity", "Opacity", 0.0, 0.8, step=0.05)
    help_ = "Removes this field's labels, those from its file too, and its seeds. Undo brings them back."
    st.button("Clear this field", f"clear-{dataset.id}", help_, clear, icon=":material/delete_sweep:")


def _offer_exports(dataset: Dataset, datasets: list[Dataset], page: Kept[_Page]) -> None:
    with st.form(f"export-{dataset.id}", border=False, enter_to_submit=False):
        button = partial(st.form_submit_button, icon=":material/download:")
        help_ = "Every row, with its label's number in the column gt_label. locpix opens it."
        table = button("Table (Parquet)", help=help_)
        label = "Pixel of the label image (nm)"
        pixel_nm = st.number_input(label, 1.0, 10_000.0, page.value.pixel_nm, 10.0, "%g", key=f"pixel-{dataset.id}")
        image, every = button("Label image (TIFF)"), button("All fields (ZIP)", help="Both files for every field.")
    if table or image or every:
        page.change(pixel_nm=pixel_nm)
    if table:
        _hand_over(f"{dataset.name}.parquet", partial(as_bytes, write_labelled, dataset))
    elif image:
        _hand_over(
            f"{dataset.name}.labels.tif", partial(as_bytes, partial(write_label_image, pixel_nm=pixel_nm), dataset)
        )
    elif every:
        _hand_over("labelled-fields.zip", partial(as_bytes, partial(write_labelled_set, pixel_nm=pixel_nm), datasets))


def _hand_over(name: str, make: Callable[[], bytes]) -> None:
    with st.spinner("Making the file"):
        content = make()
    # The label tells the script a new file from the last, whose button stays in the container for a moment.
    with st.container(key="made-file"):
        download(f"Save file {secrets.token_hex(4)}", lambda: content, name)
