"""Prepare: correct drift, group blinks, filter and crop a raw localisation table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pandas as pd
import streamlit as st

from engine.errors import describe
from engine.figures.preparation import close_ups, drift_figure
from engine.running.batch import ItemOutcome
from engine.smlm.field import Field
from engine.smlm.formats import write_field, write_thunderstorm
from engine.smlm.preparation import Drift, Prepared, PrepareSettings, estimate_drift, prepare, write_drift
from engine.smlm.preparation.pipeline import PROJECTION_NOTE, has_depth, write_quality
from engine.smlm.quality.wording import contradiction
from engine.storing.files import as_bytes
from engine.storing.fingerprint import fingerprint
from engine.workspace.datasets import Dataset
from engine.workspace.decisions import Decision
from engine.workspace.smlm.fields import ORIGINAL, PREPARED
from engine.workspace.smlm.preparations import drift_of, prepare_all, saved_settings
from pages.navigation import link_to
from pages.smlm.field_picker import choose_field, current_library, load, pick_field
from pages.smlm.prepare_parts.choices import FieldSettings, show_sidebar
from pages.smlm.prepare_parts.quality import show_quality
from pages.smlm.prepare_parts.selections import show_crop, show_filters
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.jobs import find_job, start_job, watch_job
from pages.widgets.kept_tabs import open_tab
from pages.widgets.memory import cached
from pages.widgets.messages import heading, plain, showing_errors
from pages.widgets.settings import Kept

_ROWS_FOR_A_JOB = 2_000_000
_ALL = "prepare/all"
_TABS = {"result": "Result", "quality": "Quality", "filters": "Filters", "crop": "Crop"}


@dataclass(frozen=True)
class _Page:
    tab: Literal["result", "quality", "filters", "crop"] = "result"


def show() -> None:
    heading("Prepare", "Correct drift, merge the rows of each blink, and drop what should not be analysed.")
    dataset = pick_field(raw_example=True)
    chosen, page = FieldSettings(dataset), Kept(Decision("prepare", _Page))
    with st.sidebar:
        show_sidebar(chosen)
    field, settings = load(dataset, ORIGINAL), chosen.value
    if (drift := _drift(dataset, field, settings.drift)) is None:
        return
    prepared = None
    with st.container():
        with showing_errors():
            prepared = _prepare(dataset.key(), fingerprint(settings), field, settings, drift)
            _show_actions(dataset, prepared, settings)
        if (outcomes := watch_job(_ALL)) and not dataset.record.example:
            _show_outcomes(outcomes)
    with open_tab(page, _TABS, key="prepare_tab"):
        if page.value.tab == "filters":
            show_filters(field, prepared, chosen)
        elif page.value.tab == "crop":
            show_crop(field, drift, chosen)
        elif prepared is not None and page.value.tab == "quality":
            show_quality(prepared.quality)
        elif prepared is not None:
            _show_result(field, prepared)


def _drift(dataset: Dataset, field: Field, method: str) -> Drift | None:
    if len(field) < _ROWS_FOR_A_JOB:
        return _estimate_drift(dataset.key(), method, field)
    key = f"prepare/drift/{dataset.key()}/{method}"
    job = find_job(key)
    if job is None or (job.state in ("failed", "cancelled") and st.button("Estimate drift again")):
        start_job(key, partial(drift_of, dataset, method), title=f"Estimating the drift of {dataset.name}")
    drift: Drift | None = watch_job(key)
    return drift


@cached("Estimating drift")
def _estimate_drift(field_key: str, method: str, _field: Field) -> Drift:
    return estimate_drift(_field, method)


@cached("Filtering and grouping blinks")
def _prepare(field_key: str, settings_key: str, _field: Field, _settings: PrepareSettings, _drift: Drift) -> Prepared:
    return prepare(_field, _settings, drift=_drift)


def _show_actions(dataset: Dataset, prepared: Prepared, settings: PrepareSettings) -> None:
    fields = [] if dataset.record.example else current_library().datasets()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{prepared.steps[0].rows_in:,}** rows in, **{len(prepared.field):,}** out")
        if _is_saved(dataset, prepared, settings):
            st.badge("Saved", icon=":material/check:", color="green")
            link_to("segment", "Next: find the membranes", field=dataset.id)
        elif st.button("Save for the next steps", type="primary", key=f"save-{dataset.id}"):
            with st.spinner("Saving"):
                choose_field(dataset.save(PREPARED, prepared.field, settings, dataset.needs()))
            st.rerun()
        if len(fields) > 1 and st.button(
            f"Prepare all {len(fields)} fields",
            help="With these settings. Each field keeps the crop that you chose for it.",
            disabled=bool((job := find_job(_ALL)) and job.active),
        ):
            start_job(_ALL, partial(prepare_all, fields, settings), title=f"Preparing {len(fields)} fields")
        with st.popover("Download", icon=":material/download:"):
            _offer_downloads(dataset.name, prepared)
    if not _is_saved(dataset, prepared, settings):
        st.caption(_until_saved(dataset))


def _is_saved(dataset: Dataset, prepared: Prepared, settings: PrepareSettings) -> bool:
    """A table that an earlier version saved with these settings may differ from the one on show."""
    saved = dataset.result(PREPARED)
    same_steps = saved and saved.history.outcome.get("steps") == prepared.field.history.outcome["steps"]
    return bool(same_steps) and saved_settings(dataset) == settings


def _until_saved(dataset: Dataset) -> str:
    if dataset.is_out_of_date(PREPARED):
        return "The field was read again after it was prepared. The other pages wait until you save."
    if (saved := dataset.result(PREPARED)) is None:
        return "Until you save, the other pages use the table as it was read."
    return (
        f"This differs from the saved table ({saved.history.outcome['rows']:,} rows), which the other pages use until "
        "you save. What was made from that table then goes out of date."
    )


def _offer_downloads(name: str, prepared: Prepared) -> None:
    field, history = prepared.field, prepared.field.history
    download("Parquet for locpix", partial(as_bytes, write_field, field), f"{name}-prepared.parquet")
    download(
        "ThunderSTORM CSV",
        partial(as_bytes, write_thunderstorm, field),
        f"{name}-prepared.csv",
        help="ThunderSTORM reads only numbers, so this file has no room for the history; keep the Parquet with it.",
    )
    download("Drift CSV", partial(as_bytes, write_drift, prepared.drift), f"{name}.drift.csv", history=history)
    quality = partial(as_bytes, write_quality, prepared.quality)
    download("Image quality (JSON)", quality, f"{name}.quality.json", history=history)


def _show_outcomes(outcomes: Sequence[ItemOutcome[Dataset, Dataset]]) -> None:
    """What the last Prepare all did, as far as that still holds."""
    now, lines = {dataset.id: dataset.result(PREPARED) for dataset in current_library().datasets()}, []
    for outcome in (outcome for outcome in outcomes if outcome.item.id in now):
        saved = now[outcome.item.id]
        if outcome.error is not None and saved == outcome.item.result(PREPARED):
            st.error(plain(f"Not prepared. {describe(outcome.error)}"), icon=":material/error:")
        elif outcome.value and saved and saved == outcome.value.result(PREPARED):
            drift, *_, last = saved.history.outcome["steps"]
            lines.append(
                f"{outcome.item.name}: {drift['rows_in']:,} rows in, {last['rows_out']:,} out. {drift['message']}"
            )
    if lines:
        with st.expander(f"Prepared {len(lines)} of {len(outcomes)} fields"):
            st.text("\n".join(lines))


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
    if doubt := contradiction(prepared.quality.figures):
        st.warning(doubt, icon=":material/warning:")
    if has_depth(field):
        st.info(PROJECTION_NOTE, icon=":material/layers:")
