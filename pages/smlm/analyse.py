"""The Analyse page: clusters and pair statistics in each cell's membrane and interior."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import streamlit as st

from engine.errors import EXPECTED_FAILURES, describe
from engine.figures.analysis.maps import cell_map
from engine.figures.style import as_plotly
from engine.running.progress import Progress
from engine.smlm.analysis.accounting import share_analysed, totals
from engine.smlm.analysis.colocalisation_findings import meeting_answers
from engine.smlm.analysis.design import conditions_of
from engine.smlm.analysis.headline import findings
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import DEFAULTS, MERGED, WHOLE
from engine.smlm.analysis.survey import FieldAnalyser, learnt_for
from engine.smlm.analysis.wording import accounting_notes, clustering_notes
from engine.smlm.mixture.learnt import ClusterModel
from engine.storing.fingerprint import fingerprint
from engine.wording import counted
from engine.workspace.datasets import Dataset
from engine.workspace.decisions import Decision
from engine.workspace.smlm.analysing import (
    DividedField,
    analyse_fields,
    analysed_field,
    analysed_key,
    can_be_redone,
    redo_all,
)
from pages.navigation import link_to
from pages.smlm.analyse_parts import choices, explorer, results
from pages.smlm.field_picker import pick_fields
from pages.widgets.charts import chart, page_progress
from pages.widgets.jobs import find_job, start_job, watch_job
from pages.widgets.memory import cached
from pages.widgets.messages import heading, plain
from pages.widgets.settings import Kept

_SEEN, _SETTINGS, _REDO = "analyse/seen", "analyse/settings", "analyse/redo"
_KEPT_S = 0.1  # a field that is ready sooner was in memory, and the others need no picture to wait by
_QUICK_ROWS = 500_000  # more take over half a second to analyse, which the chosen cell should not wait for
_QUICK_S = 0.5  # a progress bar would only shift the plots, and make the browser draw them twice


def show() -> None:
    heading("Analyse", "Do molecules cluster differently in the membrane than inside the cell, or between conditions?")
    datasets = pick_fields()
    with st.container():
        page = Kept(Decision("analyse page", choices.AnalysePage))
    channel_slot = st.sidebar.container()
    with st.sidebar:
        settings = choices.ask_settings(page)
    if not datasets:
        st.info("Choose at least one field above.")
        return

    with st.container():
        fields, held_back = _divide_all(datasets)
        _show_held_back([dataset for dataset in datasets if dataset.name in held_back], held_back)
    if not fields:
        return
    with channel_slot:
        channel = choices.ask_channel(page, fields)
    settings = replace(settings, per_channel=channel != MERGED)
    lacking = [name for name, field in fields.items() if channel not in field.analyser.channels]
    held_back |= dict.fromkeys(lacking, f"it lacks the channel {channel}")
    fields = {name: field for name, field in fields.items() if name not in lacking}

    # What a change is about is sent first, as the browser is deaf while it draws a plot.
    headline, (left, right) = st.container(), st.columns(2)
    rows = sum(sum(field.analyser.cell_sizes.values()) for field in fields.values())
    findings_first = st.session_state.get(_SETTINGS, settings) != settings and rows <= _QUICK_ROWS
    st.session_state[_SETTINGS], selection = settings, choices.Selection(page, fields, settings)
    if not findings_first:
        with left:
            explorer.show_map(selection)
    if settings.must_learn:
        keys = tuple(sorted(field.analyser.history.key for field in fields.values()))
        settings = replace(settings, model=_model(keys, [field.analyser for field in fields.values()]))
        selection = replace(selection, settings=settings)
    if not findings_first:
        with right:
            explorer.show_cell(selection, channel)
    with _progress_if_slow() as progress:
        analysis = analyse_fields(fields, settings, held_back, only=channel, progress=progress)
    with headline:
        _show_findings(analysis, [f"Left out for lack of the channel {channel}: {', '.join(lacking)}."] * bool(lacking))
        if any(each.analyser.regions[0].name == WHOLE or 0 in each.analyser.cell_sizes for each in fields.values()):
            if len(fields) > 1 and not conditions_of(analysis.fields):
                st.caption("To compare conditions, enter them on the Conditions tab.")
            link_to("segment", "Next: find the membranes and cells of the fields that have none")
    if findings_first:
        with left:
            explorer.show_map(selection)
        with right:
            explorer.show_cell(selection, channel)
    results.show_results(analysis, selection, export=partial(analyse_fields, fields, settings, held_back))


@contextmanager
def _progress_if_slow() -> Iterator[Progress]:
    started = time.monotonic()
    with page_progress() as bar:

        def progress(fraction: float, message: str = "", **live: object) -> None:
            if time.monotonic() - started > _QUICK_S:
                bar(fraction, message)

        yield progress


def _show_findings(analysis: Analysis, notes: list[str]) -> None:
    if len(analysis.cells):
        answer, *rest = map(plain, [*findings(analysis), *_meeting_answers(_meeting_key(analysis), analysis)])
        st.markdown("  \n".join([f"**{answer}**" if rest else answer, *rest]), help=results.FINDINGS_HELP)
    for note in (*notes, *(note for step in analysis.inputs for note in step.notes)):
        st.caption(f":material/info: {plain(note)}")
    summary = f"Analysed: {share_analysed(totals(analysis.accounting))}{', ignoring z' * bool(analysis.fields_with_z)}."
    st.caption(summary, help="\n\n".join(map(plain, [*accounting_notes(analysis), *clustering_notes(analysis)])))


def _show_held_back(datasets: list[Dataset], held_back: dict[str, str]) -> None:
    outcomes, job = watch_job(_REDO), find_job(_REDO)
    if not datasets:
        return
    lines = "".join(f"\n- **{plain(name)}**: {plain(why)}" for name, why in held_back.items())
    st.warning(f"Held back from the analysis:{lines}", icon=":material/update:")
    for outcome in outcomes or ():
        if outcome.error and outcome.item.name in held_back:
            st.error(plain(describe(outcome.error)), icon=":material/error:")
    with st.container(horizontal=True, vertical_alignment="center"):
        if stale := list(filter(can_be_redone, datasets)):
            help_ = "With the model, settings and corrections that each had."
            if st.button("Bring up to date", type="primary", help=help_, disabled=bool(job and job.active)):
                start_job(_REDO, partial(redo_all, stale), f"Bringing {counted(len(stale), 'field')} up to date")
                st.rerun()
        link_to("segment", "Open on the Segment page", field=datasets[0].id)


def _divide_all(datasets: list[Dataset]) -> tuple[dict[str, DividedField], dict[str, str]]:
    """The fields divided into regions, and why each of the others is held back, by name."""
    seen, held_back = st.session_state.setdefault(_SEEN, set()), {}
    fields: dict[str, DividedField] = {}
    with page_progress() as progress:
        preview = st.empty()
        for done, dataset in enumerate(datasets):
            try:
                if (key := analysed_key(dataset)) not in seen:
                    progress(done / len(datasets), f"Outlining the cells of {dataset.name}")
                started, analyser = time.monotonic(), _analyser(key, dataset)
                if time.monotonic() - started > _KEPT_S and not fields and len(datasets) > 1:
                    with preview.container():
                        chart(as_plotly(cell_map(analyser.outlines(), title=dataset.name)), key="first_map")
            except EXPECTED_FAILURES as error:
                held_back[dataset.name] = describe(error).removeprefix(f"{dataset.name}: ")
            else:
                seen.add(key)
                fields[dataset.name] = DividedField(dataset, analyser)
        preview.empty()
    return fields, held_back


def _meeting_key(analysis: Analysis) -> str:
    """All that colocalisation depends on, which the cluster settings are not part of."""
    design = analysis.fields[["field", "condition", "replicate"]].to_numpy().tolist()
    return fingerprint([step.key for step in analysis.inputs], design, analysis.left_out)


@cached()
def _meeting_answers(key: str, _analysis: Analysis) -> list[str]:
    return meeting_answers(_analysis)


@cached()
def _analyser(key: str, _dataset: Dataset) -> FieldAnalyser:
    return FieldAnalyser(analysed_field(_dataset), _dataset.name)


@cached()
def _model(keys: tuple[str, ...], _analysers: list[FieldAnalyser]) -> ClusterModel | None:
    return learnt_for(_analysers, DEFAULTS).model
