"""Prepare: correct drift, group blinks, filter and crop a raw localisation table."""

from functools import partial

import pandas as pd
import streamlit as st

from engine.figures.preparation import close_ups, drift_figure
from engine.smlm.field import Field
from engine.smlm.formats import write_field, write_thunderstorm
from engine.smlm.library import LibraryField
from engine.smlm.preparation import Drift, Prepared, PrepareSettings, estimate_drift, prepare, write_drift
from engine.smlm.preparation.pipeline import PROJECTION_NOTE, has_depth
from engine.smlm.preparation.saving import drift_of, prepare_all, save_prepared, saved_settings
from engine.storing.files import as_bytes
from engine.storing.fingerprint import fingerprint
from pages.navigation import link_to
from pages.smlm.field_picker import choose_field, current_library, load, pick_field
from pages.smlm.prepare_parts.choices import Choices, show_sidebar
from pages.smlm.prepare_parts.selections import show_crop, show_filters
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.jobs import find_job, start_job, watch_job
from pages.widgets.messages import heading, plain, showing_errors

_ROWS_FOR_A_JOB = 2_000_000


def show() -> None:
    heading("Prepare", "Correct drift, merge the rows of each blink, and drop what should not be analysed.")
    entry = pick_field(raw_example=True)
    choices = Choices(entry)
    with st.sidebar:
        show_sidebar(choices)
    field, settings = load(entry, "original"), choices.settings
    if (drift := _drift(entry, field, settings.drift)) is None:
        return
    prepared = None
    with st.container(), showing_errors():
        prepared = _prepare(entry.key("original"), fingerprint(settings), field, settings, drift)
        _show_actions(entry, prepared, settings)
    result, filters, crop = st.tabs(["Result", "Filters", "Crop"], key="prepare_tab", on_change="rerun")
    if result.open and prepared is not None:
        with result:
            _show_result(field, prepared)
    if filters.open:
        with filters:
            show_filters(field, prepared, choices)
    if crop.open:
        with crop:
            show_crop(field, drift, choices)


def _drift(entry: LibraryField, field: Field, method: str) -> Drift | None:
    if len(field) < _ROWS_FOR_A_JOB:
        return _estimate_drift(entry.key("original"), method, field)
    key = f"prepare/drift/{entry.key('original')}/{method}"
    job = find_job(key)
    if job is None or (job.state in ("failed", "cancelled") and st.button("Estimate drift again")):
        start_job(key, partial(drift_of, entry, method))
    drift: Drift | None = watch_job(key)
    return drift


@st.cache_resource(max_entries=16, show_spinner="Estimating drift")
def _estimate_drift(field_key: str, method: str, _field: Field) -> Drift:
    return estimate_drift(_field, method)


@st.cache_resource(max_entries=3, show_spinner="Filtering and grouping blinks", show_time=True)
def _prepare(field_key: str, settings_key: str, _field: Field, _settings: PrepareSettings, _drift: Drift) -> Prepared:
    return prepare(_field, _settings, drift=_drift)


def _show_actions(entry: LibraryField, prepared: Prepared, settings: PrepareSettings) -> None:
    fields, all_key = current_library().fields(), f"prepare/all/{entry.id}/{fingerprint(settings)}"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{prepared.steps[0].rows_in:,}** rows in, **{len(prepared.field):,}** out")
        if saved_settings(entry) == settings:
            st.badge("Saved", icon=":material/check:", color="green")
            link_to("segment", "Next: find the membranes")
        elif st.button("Save for the next steps", type="primary", help=_saving_help(entry)):
            with st.spinner("Saving"):
                choose_field(save_prepared(entry, prepared.field, settings))
            st.rerun()
        if len(fields) > 1 and st.button(
            f"Prepare all {len(fields)} fields", help="With these settings. Each field keeps its own crop."
        ):
            save_prepared(entry, prepared.field, settings)
            start_job(all_key, partial(prepare_all, fields, settings))
        with st.popover("Download", icon=":material/download:"):
            name = f"{entry.name}-prepared"
            download("Parquet for locpix", partial(as_bytes, write_field, prepared.field), f"{name}.parquet")
            download("ThunderSTORM CSV", partial(as_bytes, write_thunderstorm, prepared.field), f"{name}.csv")
            download("Drift CSV", partial(as_bytes, write_drift, prepared.drift), f"{entry.name}.drift.csv")
    if lines := watch_job(all_key):
        with st.expander(f"What became of the {len(lines)} fields", expanded=True):
            st.text("\n".join(lines))


def _saving_help(entry: LibraryField) -> str:
    used = "the result that was saved before" if entry.has("prepared") else "the table as it was read"
    redo = " The field will need segmenting again." if entry.has("segmented") else ""
    return f"Until you save, the other pages use {used}. Your own file is never changed.{redo}"


def _show_result(field: Field, prepared: Prepared) -> None:
    curve, *pictures = st.columns([1.25, 1, 1], gap="medium")
    with curve:
        chart(drift_figure(prepared.drift), key="drift")
    for column, figure, key in zip(pictures, close_ups(field, prepared.field), ("before", "after"), strict=True):
        with column:
            chart(figure, key=key)
    rows = [
        (plain(step.name), f"{step.rows_in:,}", f"{step.rows_out:,}", plain(step.message)) for step in prepared.steps
    ]
    st.table(pd.DataFrame(rows, columns=["Step", "Rows in", "Rows out", "What happened"]), hide_index=True)
    if has_depth(field):
        st.info(PROJECTION_NOTE, icon=":material/layers:")
