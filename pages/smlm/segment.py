"""Find the membranes and cells of a field, correct them, and save them for the analysis."""

from dataclasses import replace
from functools import partial

import streamlit as st

from engine.errors import naming
from engine.figures.fields import ChannelLook
from engine.smlm.annotation import Mask, record_edits
from engine.smlm.field import Field
from engine.smlm.formats import write_field
from engine.smlm.library import LibraryField
from engine.smlm.segmentation.cells import Cells, find_cells
from engine.smlm.segmentation.model import Model, Prediction
from engine.smlm.segmentation.pipeline import SegmentSettings, outlines_for
from engine.smlm.segmentation.saving import Draft, read_receipt, segment_all
from engine.storing.files import as_bytes
from pages.navigation import link_to, page
from pages.smlm.display import choose_display
from pages.smlm.field_picker import available_fields, choose_field, load, pick_field, without_raw_example
from pages.smlm.segment_parts import choices
from pages.smlm.segment_parts.canvas import LAYERS, show_canvas
from pages.smlm.viewer import field_viewer
from pages.widgets.files import download
from pages.widgets.jobs import find_job, start_job, watch_job
from pages.widgets.messages import heading, showing_errors

_ALL = "segment/all"


def show() -> None:
    heading("Segment", "Membranes and cells, found without tracing. Click on the cells to pick or correct them.")
    entry, entries = pick_field(), without_raw_example(available_fields())
    field, receipt = load(entry, "prepared"), read_receipt(entry)
    chosen = draft = None
    with st.sidebar:
        with st.container(), showing_errors():
            if chosen := choices.choose_model(receipt, entries):
                settings = choices.choose_settings(*chosen, receipt)
        with st.expander("Channels"):
            looks, log = choose_display(field)
        choices.offer_model_files(chosen[0] if chosen else None)
    with st.container():
        _watch_all()
        if chosen:
            with showing_errors(), naming(entry.name):
                draft = _draft(entry, field, *chosen, settings)
        else:
            st.info("This model needs its files: add them in the sidebar, or choose another.")
    if draft:
        _show_draft(draft, entries, looks, log)
    else:
        field_viewer(field, key="unsegmented", scene=entry.id, looks=looks, log=log)


def _draft(entry: LibraryField, field: Field, model: Model, model_key: str, settings: SegmentSettings) -> Draft:
    key = entry.key("prepared"), model_key
    maps = _predict(key, field, model)
    for_cells = settings if settings.outlines == "membrane" else replace(settings, threshold=None)
    return Draft(entry, field, model, model_key, settings, maps, _find_cells(key, for_cells, field, maps, model))


@st.cache_resource(max_entries=16, show_spinner="Finding the membranes", show_time=True)
def _predict(key: tuple[str, str], _field: Field, _model: Model) -> Prediction:
    return _model.predict(_field)


@st.cache_resource(max_entries=16, show_spinner="Finding the cells", show_time=True)
def _find_cells(
    key: tuple[str, str], settings: SegmentSettings, _field: Field, _maps: Prediction, _model: Model
) -> Cells:
    return find_cells(outlines_for(_field, _maps, _model, settings), settings.smallest_cell_um2)


@st.fragment
def _show_draft(draft: Draft, entries: list[LibraryField], looks: list[ChannelLook], log: bool) -> None:
    with showing_errors():
        with st.container(horizontal=True, vertical_alignment="center"):
            layer = st.segmented_control(
                "Show", LAYERS, default=LAYERS[-1], required=True, key="layer", label_visibility="collapsed"
            )
            st.space("stretch")
            _offer_more(draft)
            _offer_saving(draft, entries)
        show_canvas(draft, layer, looks, log)


def _offer_more(draft: Draft) -> None:
    with st.popover("More"):
        download(
            "Table (Parquet)",
            lambda: as_bytes(write_field, draft.table()),
            f"{draft.entry.name}-segmented.parquet",
            help="Every row, with the columns membrane_probability, membrane and cell.",
        )
        help_ = "Makes this prediction the field's tracing, to correct and train on. Undo there restores the old one."
        if st.button("Correct on the Annotate page", icon=":material/draw:", help=help_):
            marked = draft.maps.probability >= draft.settings.threshold_for(draft.model)
            record_edits(draft.entry, [Mask.of(draft.maps.raster, marked, draft.model.label)])
            choose_field(draft.entry)
            st.switch_page(page("annotate"))


def _offer_saving(draft: Draft, entries: list[LibraryField]) -> None:
    def save() -> None:
        with showing_errors():
            draft.save()

    job = find_job(_ALL)
    help_ = "Segments and saves every field with this model and these settings. Each keeps its own corrections."
    if len(entries) > 1 and st.button(f"Run on all {len(entries)}", help=help_, disabled=bool(job and job.active)):
        start_job(_ALL, partial(segment_all, entries, draft.model, draft.settings))
        st.rerun()
    if (receipt := read_receipt(draft.entry)) and receipt.key == draft.key():
        st.badge("Saved", icon=":material/check:", color="green")
        link_to("analyse", "Next: analyse")
    else:
        help_ = "The Analyse page uses what was saved last. Correcting a cell saves too."
        st.button("Save for analysis", type="primary", on_click=save, help=help_)


def _watch_all() -> None:
    if lines := watch_job(_ALL):
        failed = sum(line.startswith("Not segmented") for line in lines)
        with st.expander(f"Last run: {len(lines) - failed} of {len(lines)} fields segmented", expanded=bool(failed)):
            st.text("\n".join(lines))
