"""Methods side by side, as the paper compares them: Table 1, precision-recall curves, and hits and misses."""

import io
import zipfile
from functools import partial

import streamlit as st

from engine.figures.segmentation import overlay_figure, precision_recall_figure, scores_table
from engine.smlm.annotation import label_mask
from engine.smlm.library import LibraryField
from engine.smlm.segmentation import model_store
from engine.smlm.segmentation.evaluation import METHODS, EvaluationSettings
from engine.smlm.segmentation.library_jobs import Comparison, compare
from engine.smlm.segmentation.model_files import SHIPPED, saved_models
from engine.smlm.segmentation.splits import fields_needed
from engine.storing.fingerprint import fingerprint
from pages.smlm.field_picker import current_library, without_raw_example
from pages.smlm.model_sources import ask_cellpose_weights
from pages.smlm.train_parts.traced import pick_traced, tracing_key
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.jobs import find_job, start_job, watch_job
from pages.widgets.messages import plain
from pages.widgets.session import current_workspace

_JOB = "train/compare"
_DEFAULTS = EvaluationSettings()
_SPLITS = {"random": "Chosen at random", "most-traced": "The most fully traced, as in the paper"}
_SCORES_HELP = (
    "Per localisation on the test fields: the mean over the folds, ± their standard deviation. Recall is the share "
    "found and precision the share that is right; F1 joins the two. AUCNPR is the area under the curve, rescaled "
    "from 0 (the worst possible) to 1. Each threshold comes from the training fields alone."
)


def show_comparison() -> None:
    traced, label = pick_traced()
    with st.sidebar:
        settings = _ask_settings(label, len(traced))
    key = fingerprint([tracing_key(entry) for entry in traced], settings)
    needed = fields_needed(settings.test_share, settings.folds) if settings else 0
    job = find_job(_JOB)
    with st.container(horizontal=True, vertical_alignment="center"):
        ready = bool(settings and len(traced) >= needed and not (job and job.active))
        if st.button("Compare", type="primary", disabled=not ready) and settings:
            start_job(_JOB, partial(compare, traced, settings, key))
            st.rerun()
        hint = st.empty()
    with st.container():
        comparison: Comparison | None = watch_job(_JOB)
    if not settings:
        hint.warning("Choose at least one method in the sidebar, and give it any files that it needs.")
    elif len(traced) < needed:
        hint.warning(f"{settings.folds} folds and a test set need {needed} traced fields; there are {len(traced)}.")
    elif comparison and comparison.key != key:
        hint.warning("The fields or settings have changed since this comparison.")
    if job and job.active:
        return
    if comparison is None:
        st.caption("An example, on the simulated fields. Press Compare to score the fields and methods you chose.")
        examples = without_raw_example(current_library().examples())
        comparison = _example([tracing_key(entry) for entry in examples], examples)
    _show(comparison)


@st.cache_resource(max_entries=4, show_spinner="Scoring the example")
def _example(key: list[tuple[str, ...]], _entries: list[LibraryField]) -> Comparison:
    return compare(_entries, EvaluationSettings(("otsu", SHIPPED), folds=2), "")


def _ask_settings(label: str, field_count: int) -> EvaluationSettings | None:
    workspace = current_workspace()
    own = {**saved_models(workspace), model_store.ILASTIK: model_store.kept_ilastik(workspace)}
    names = st.multiselect(
        "Methods",
        [*METHODS, *(name for name, source in own.items() if source and name not in METHODS)],
        _DEFAULTS.methods,
        key="compared_methods",
        persist_state="session",
        help="  \n".join(f"**{name}**: {text}" for name, text in METHODS.items()),
    )
    needs_weights = bool({"cellpose", model_store.CELLPOSE} & set(names))
    weights = ask_cellpose_weights() if needs_weights else None
    with st.expander("More settings"):
        split = st.radio("Test fields", list(_SPLITS), format_func=_SPLITS.__getitem__)
        share = st.slider("Share of the fields to test on", 0.1, 0.9, _DEFAULTS.test_share, 0.05)
        most = max((n for n in range(2, _DEFAULTS.folds + 1) if fields_needed(share, n) <= field_count), default=2)
        help_ = "The other fields are divided into this many groups, and a model is trained without each in turn."
        folds = st.number_input("Folds", 2, 20, most, help=help_)
        steps = st.number_input("Steps for each network", 1, 100_000, None, 100, placeholder="the method's own")
        seed = st.number_input("Seed", 0, value=_DEFAULTS.seed)
    if not names or (needs_weights and not weights):
        return None
    methods = tuple(name if name in METHODS else own[name] or name for name in names)
    return EvaluationSettings(methods, label, split, share, folds, seed, steps, weights)  # type: ignore[arg-type]


def _show(comparison: Comparison) -> None:
    evaluation, fields = comparison.evaluation, comparison.fields
    tested = list(next(iter(evaluation.calls.values())))
    st.markdown(
        f"**{plain(evaluation.settings.label)}**: tested on {len(tested)} of {len(evaluation.fields)} fields, "
        f"with {evaluation.settings.folds} folds",
        help=_SCORES_HELP,
    )
    st.table(scores_table(evaluation).map(plain), hide_index=True)
    for note in evaluation.notes:
        st.caption(f":material/info: {plain(note)}")
    curves, overlay = st.columns(2, gap="medium")
    with curves:
        chart(precision_recall_figure(evaluation), key="precision-recall")
        download("Report and tables (ZIP)", partial(_archive, comparison), "evaluation.zip")
    with overlay:
        with st.container(horizontal=True):
            method = st.selectbox("Method shown", list(evaluation.calls)[::-1])
            index = st.selectbox("Test field", tested, format_func=lambda index: fields[index].source)
        truth = label_mask(fields[index], evaluation.settings.label)
        chart(overlay_figure(fields[index], truth, evaluation.calls[method][index], height=400), key="hits")


def _archive(comparison: Comparison) -> bytes:
    from engine.figures.evaluation_report import evaluation_files

    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in evaluation_files(comparison.evaluation, comparison.fields).items():
            archive.writestr(name, content)
    return stream.getvalue()
