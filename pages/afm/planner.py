"""The experiment planner: will this microscope tell these two shapes apart?"""

import time
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from engine.afm.methods import methods
from engine.afm.planning import advice
from engine.afm.planning.close_up import CloseUp
from engine.afm.planning.pair import Pair
from engine.afm.planning.plan import Plan, plan_experiment
from engine.afm.planning.settings import PlanSettings
from engine.figures.planning import error_figure, examples_figure, frames_figure, write_report
from engine.storing.files import as_bytes
from engine.storing.tables import write_csv
from pages.afm.planner_parts.choices import PLANNER, PlannerChoices, draw_microscope
from pages.afm.planner_parts.pairs import pick_pair
from pages.afm.planner_parts.tabs import Shown, show_tabs
from pages.navigation import link_to
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.memory import remembered, shared
from pages.widgets.messages import heading, plain, showing_errors
from pages.widgets.settings import Kept
from pages.widgets.subject import describe_subject, subject_row

_MAP = "planner_map"
_REDRAW_S = 0.3
_MAPS = {"errors": ("Single frames wrong", error_figure), "frames": ("Frames for a 95% sure answer", frames_figure)}


def show() -> None:
    title, actions = st.columns([4, 1], vertical_alignment="center")
    with title:
        heading("Experiment planner", "Find out whether a tip and pixel size can tell two shapes apart.")
    row, chosen = subject_row(), None
    with st.container():
        kept = Kept(PLANNER)
        with showing_errors():
            chosen = pick_pair(row, kept)
    if chosen is None:
        return
    draw_microscope(kept)
    pair, settings, verdict = chosen.pair, kept.value.settings, st.empty()
    left, right = st.columns([5, 4], gap="medium")
    with left:
        labels = {name: label for name, (label, _) in _MAPS.items()}
        look: dict[str, Any] = {"required": True, "format_func": labels.__getitem__, "label_visibility": "collapsed"}
        kept.draw(st.segmented_control, "show", "Show", list(labels), **look)
        place = st.empty()

    key = pair.key, settings.imaged
    rows = shared("plan", key, lambda: _fill_in(pair, settings, kept.value, place, verdict).rows)
    plan = Plan(pair, settings, rows)
    cell = plan.nearest_cell(kept.value.tip_nm, kept.value.pixel_nm)
    verdict.markdown(f"**{plain(advice.verdict(plan))}**")
    with place:
        _show_map(plan, cell, kept)
    shown = Shown(
        chosen, plan, remembered("close-up", (key, pair.name, cell), lambda: CloseUp(pair, settings, *cell)), kept
    )
    with right:
        st.markdown(plain(advice.on_cell(plan, *cell)))
        chart(examples_figure(shown.quiz()), key="planner_examples")
        st.caption(plain(" ".join([pair.legend, *pair.notes, advice.LIMIT])))
    with row:
        describe_subject(f"{chosen.name}.plan", plan.history, methods)
    with actions.container(horizontal=True, horizontal_alignment="right"):
        _offer_downloads(shown)
    show_tabs(shown)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Next:", width="content")
        link_to("particles", "Open the movie that you recorded")


def _fill_in(
    pair: Pair, settings: PlanSettings, choices: PlannerChoices, place: DeltaGenerator, bar: DeltaGenerator
) -> Plan:
    """Any rerun stops this, and the next run goes on from the cached rows."""
    drawn = -_REDRAW_S

    def redraw(fraction: float, message: str = "", **live: Any) -> None:
        nonlocal drawn
        bar.progress(fraction, plain(message))
        if time.monotonic() - drawn > _REDRAW_S and fraction < 1:
            with place:
                chart(
                    _MAPS[choices.show][1](live["plan"], (choices.tip_nm, choices.pixel_nm)), key=f"{_MAP}/{fraction}"
                )
            drawn = time.monotonic()

    return plan_experiment(pair, settings, progress=redraw)


def _show_map(plan: Plan, cell: tuple[float, float], kept: Kept[PlannerChoices]) -> None:
    key = f"{_MAP}-{cell[0]:g}-{cell[1]:g}"  # a fresh chart for each cell, with nothing left selected

    def choose_cell() -> None:
        for point in st.session_state[key].selection.points:
            tip_nm, pixel_nm = plan.settings.cells[point["point_index"]]
            kept.change(pixel_nm=pixel_nm, **({} if kept.value.tip_shape else {"tip_nm": tip_nm}))

    chart(_MAPS[kept.value.show][1](plan, cell), key=key, on_select=choose_cell, selection_mode="points")


def _offer_downloads(shown: Shown) -> None:
    plan, name, lifetime_s, trial = shown.plan, shown.chosen.name, shown.kept.value.lifetime_s, shown.trial

    def report() -> bytes:
        difference = shown.difference()
        return as_bytes(
            lambda own, target: write_report(own, shown.close_up, difference, lifetime_s, target, trial), plan
        )

    with st.popover("Export", icon=":material/download:"):
        download("Plan (CSV)", lambda: as_bytes(write_csv, plan.table()), f"{name}.plan.csv", history=plan.history)
        download("Report (HTML)", report, f"{name}.plan.html")
