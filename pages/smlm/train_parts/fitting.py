"""Training as a job, and what the model then finds beside what the shipped one does."""

from dataclasses import replace
from functools import partial
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from engine.figures.segmentation import loss_figure, overlay_figure
from engine.smlm.annotation import MEMBRANE, label_mask, labelled_field
from engine.smlm.library import LibraryField
from engine.smlm.segmentation.evaluation import METHODS, TRAINED
from engine.smlm.segmentation.library_jobs import train_and_keep
from engine.smlm.segmentation.metrics import score
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.model_files import MODEL_SUFFIX, SHIPPED, saved_models, write_model
from engine.smlm.segmentation.model_store import LONGEST_NAME
from engine.smlm.segmentation.training import TrainSettings, probability_of
from engine.storing.files import as_bytes
from pages.navigation import link_to, page
from pages.smlm.field_picker import current_library, load
from pages.smlm.model_sources import ask_cellpose_weights, named_model, want_model
from pages.smlm.train_parts.traced import pick_traced, tracing_key
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.jobs import find_job, start_job, watch_job
from pages.widgets.messages import plain
from pages.widgets.session import current_workspace

_JOB = "train/model"


def show_training() -> None:
    traced, label = pick_traced()
    workspace = current_workspace()
    with st.sidebar:
        settings = _ask_settings(label)
    with st.container():
        if not traced:
            st.info(f"Training needs a field in which {plain(label)} is traced throughout. Below is an example.")
            link_to("annotate", "Trace a field")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name of the new model", f"my {label}", max_chars=LONGEST_NAME, width=200)
        job = find_job(_JOB)
        ready = bool(traced and settings and not (job and job.active))
        help_ = "It learns from the fields that are marked Done, or that came with a tracing."
        if st.button("Train", type="primary", disabled=not ready, help=help_) and settings:
            start_job(_JOB, partial(train_and_keep, traced, settings, workspace, name))
            st.rerun()
        actions = st.container(horizontal=True, width="content")
        st.space("stretch")
        shown = {entry.id: entry for entry in traced or current_library().examples()[:1]}
        entry = shown[st.selectbox("Field shown", list(shown), format_func=lambda id_: shown[id_].name, width=250)]
    before, after = st.columns(2, gap="medium")
    with after:
        trained = watch_job(_JOB, _show_curves)
        if job and trained in saved_models(workspace):
            _show_trained(trained, entry, job.live)
            with actions:
                _offer_model(trained)
        elif not (job and job.active):
            st.caption("Press Train. The loss is drawn here as the model learns, and then what the model finds.")
    with before:
        _show_hits(METHODS[SHIPPED], SHIPPED, entry, label if traced else MEMBRANE, key="before")


def _ask_settings(label: str) -> TrainSettings | None:
    method = st.selectbox(
        "Method",
        sorted(TRAINED, key=lambda name: name != TrainSettings.method),
        format_func=METHODS.__getitem__,
        key="train_method",
        persist_state="session",
        help="Fine-tuning needs the fewest fields and the least time. A network uses a GPU if there is one.",
    )
    start = TRAINED[method]
    weights = ask_cellpose_weights() if method == "cellpose" else None
    with st.expander("More settings"):
        steps = None
        if method != "forest":
            help_ = "Each step learns from a few crops. The step that does best on held-out strips is kept."
            steps = st.number_input("Steps", 1, 100_000, start.step_count, 100, help=help_)
        pixel_nm = st.number_input(
            "Pixel (nm)", 10.0, 2000.0, None, 10.0, "%g", placeholder="the method's own", help="Of the model's images."
        )
        seed = st.number_input("Seed", 0, value=start.seed)
    if method == "cellpose" and not weights:
        return None
    return replace(start, label=label, weights=weights, steps=steps, pixel_nm=pixel_nm, seed=seed)


def _show_curves(live: dict[str, Any]) -> None:
    if live.get("curves"):
        chart(loss_figure(live["curves"]), key="loss")


def _show_trained(name: str, entry: LibraryField, live: dict[str, Any]) -> None:
    model = named_model(name)[0]
    _show_hits(name, name, entry, model.label, key="after")
    st.caption("A score on a field that the model learnt from flatters it. Compare methods gives a fair one.")
    _show_curves(live)


def _offer_model(name: str) -> None:
    if st.button("Segment with it", icon=":material/blur_circular:"):
        want_model(name)
        st.switch_page(page("segment"))
    download("Model file", partial(as_bytes, write_model, named_model(name)[0]), name + MODEL_SUFFIX)


def _show_hits(title: str, name: str, entry: LibraryField, label: str, *, key: str) -> None:
    model, model_key = named_model(name)
    figure, f1 = _hits((*tracing_key(entry), model_key), label, entry, model)
    help_ = "F1 is 1 when the marked localisations are exactly the traced ones, and 0 when they share none."
    st.markdown(f"**{plain(title)}**: F1 {f1:.2f} for {plain(label)}", help=help_)
    chart(figure, key=key)


@st.cache_resource(max_entries=16, show_spinner="Applying the model")
def _hits(key: tuple[str, ...], label: str, _entry: LibraryField, _model: Model) -> tuple[go.Figure, float]:
    field = labelled_field(_entry, load(_entry, "prepared"))
    truth, probability = label_mask(field, label), probability_of(_model, field)
    figure = overlay_figure(field, truth, probability >= _model.threshold, height=400)
    return figure, score(truth, probability, _model.threshold)["f1"]
