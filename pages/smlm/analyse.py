"""The Analyse page: clusters and pair statistics in each cell's membrane and interior."""

import time
from dataclasses import replace

import streamlit as st

from engine.figures.analysis.maps import cell_map
from engine.running.parallel import fan_out
from engine.smlm.analysis import AnalysisSettings, FieldAnalyser, combine, compare_paired
from engine.smlm.analysis.results import read_condition
from engine.smlm.analysis.settings import DEFAULTS, MERGED, WHOLE
from engine.smlm.analysis.wording import findings
from engine.smlm.annotation import labelled_field, read_tracing
from engine.smlm.library import LibraryField
from pages.navigation import link_to
from pages.smlm.analyse_parts import choices, explorer, results
from pages.smlm.field_picker import pick_fields
from pages.widgets.charts import chart, page_progress
from pages.widgets.messages import heading, plain, showing_errors

_SURVEYS = "analyse/surveys"
_QUICK_S = 0.5  # a progress bar would only shift the plots, and make the browser draw them twice


def show() -> None:
    heading("Analyse", "Do molecules cluster differently in the membrane than inside the cell?")
    entries = {entry.name: entry for entry in pick_fields()}
    channel_slot = st.sidebar.container()
    settings = _ask_settings()
    if not entries:
        st.info("Choose at least one field in the sidebar.")
        return

    with st.container():
        surveys = _survey_all(entries)
    if not surveys:
        link_to("segment", "Choose cells on the Segment page")
        return
    with channel_slot:
        channel = _ask_channel(surveys)
    settings = replace(settings, per_channel=channel != MERGED)
    surveys = {name: survey for name, survey in surveys.items() if channel in survey.channels}
    conditions = {name: condition for name in surveys if (condition := read_condition(entries[name].folder))}
    left_out = choices.left_out(surveys)

    headline = st.container()
    chosen = explorer.show_explorer(surveys, channel, settings)
    analyses, started = [], time.monotonic()
    with page_progress() as progress:
        for analysis in fan_out(lambda survey: survey.analyse(settings, only=channel), surveys.values()):
            analyses.append(analysis)
            if time.monotonic() - started > _QUICK_S:
                progress(len(analyses) / len(surveys), f"Analysed {len(analyses)} of {len(surveys)} fields")
    analysis = combine(analyses).without(left_out).with_conditions(conditions)
    paired = compare_paired(analysis)
    with headline:
        st.markdown("  \n".join(map(plain, findings(analysis, paired))), help=results.FINDINGS_HELP)
        if any(survey.regions[0].name == WHOLE or survey.regions[0].cell == 0 for survey in surveys.values()):
            link_to("segment", "Next: find the membranes and cells of the fields that have none")

    results.show_results(
        analysis,
        paired,
        chosen,
        entries={name: entries[name] for name in surveys},
        export=lambda: (
            combine([survey.analyse(settings) for survey in surveys.values()])
            .without(left_out)
            .with_conditions(conditions)
        ),
    )


def _ask_settings() -> AnalysisSettings:
    with st.sidebar:
        eps_nm = st.slider(
            "Cluster reach, eps (nm)",
            10.0,
            300.0,
            DEFAULTS.eps_nm,
            5.0,
            "%g",
            key="eps",
            persist_state="session",
            help="DBSCAN links localisations that are this close. A larger reach merges neighbouring clusters.",
        )
        min_points = st.slider(
            "Fewest points",
            2,
            50,
            DEFAULTS.min_points,
            key="min_points",
            persist_state="session",
            help="A cluster grows from localisations with at least this many within reach, themselves included.",
        )
        with st.expander("More settings"):
            max_radius_nm = st.number_input(
                "Largest distance (nm)",
                100.0,
                2000.0,
                DEFAULTS.max_radius_nm,
                100.0,
                "%g",
                key="max_radius",
                persist_state="session",
                help="How far the pair statistics go.",
            )
            bin_nm = st.number_input(
                "Distance step (nm)", 2.0, 100.0, DEFAULTS.bin_nm, 1.0, "%g", key="bin", persist_state="session"
            )
            seed = st.number_input(
                "Seed",
                0,
                value=DEFAULTS.seed,
                key="control_seed",
                persist_state="session",
                help="Draws other controls.",
            )
    return AnalysisSettings(eps_nm, min_points, max_radius_nm, bin_nm, seed=seed)


def _ask_channel(surveys: dict[str, FieldAnalyser]) -> str:
    channels = list(dict.fromkeys(channel for survey in surveys.values() for channel in survey.channels))
    if len(channels) == 1:
        return MERGED
    return st.selectbox(
        "Channel",
        channels,
        format_func=lambda name: "All merged" if name == MERGED else name,
        key="analysed_channel",
        help="Channels are matched between fields by name. Fields without this one are left out.",
    )


def _survey_all(entries: dict[str, LibraryField]) -> dict[str, FieldAnalyser]:
    """Divide each field into regions, once. The session holds its own, however many the shared cache has dropped."""
    earlier = st.session_state.get(_SURVEYS, {})
    current: dict[str, FieldAnalyser] = {}
    with page_progress() as progress:
        preview = st.empty()
        for done, entry in enumerate(entries.values()):
            with showing_errors():
                key = entry.key() if entry.has("segmented") else f"{entry.key()}/{read_tracing(entry).key}"
                if key not in earlier:
                    progress(done / len(entries), f"Outlining the cells of {entry.name}")
                    untouched_example = entry.simulated and entry.latest() == "original"
                    earlier[key] = _survey(entry.id if untouched_example else key, entry)
                    if not current and len(entries) > 1:
                        with preview.container():
                            chart(cell_map(earlier[key].outlines(), title=entry.name), key="first_map")
                current[key] = earlier[key]
        preview.empty()
    st.session_state[_SURVEYS] = current
    return {survey.name: survey for survey in current.values()}


@st.cache_resource(max_entries=16, show_spinner=False)
def _survey(key: str, _entry: LibraryField) -> FieldAnalyser:
    if _entry.has("segmented"):
        return FieldAnalyser(_entry.read(), _entry.name)
    if _entry.simulated:
        from engine.smlm.segmentation import segment

        return FieldAnalyser(segment(_entry.read()), _entry.name)
    return FieldAnalyser(labelled_field(_entry), _entry.name)
