"""The planner's tabs, each about the setting that is shown up close. Only the open one is worked out."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st

from engine.afm.formats import write_stack
from engine.afm.instrument.artefacts import LINE_RATES_HZ, SCANS_NM, USUAL_LINE_RATE_HZ
from engine.afm.planning import advice
from engine.afm.planning.close_up import CloseUp
from engine.afm.planning.difference import Difference, best_view
from engine.afm.planning.plan import Plan
from engine.afm.planning.quiz import QUESTIONS, Quiz
from engine.afm.planning.timing import LIFETIMES_S, Timing
from engine.afm.planning.trial import Trial, try_plan
from engine.figures import planning as figures
from engine.figures.heights import height_figure
from engine.storing.files import as_bytes
from engine.storing.fingerprint import fingerprint
from pages.afm.planner_parts.choices import PlannerChoices
from pages.afm.planner_parts.pairs import ChosenPair
from pages.widgets.charts import chart, page_progress
from pages.widgets.files import download
from pages.widgets.kept_tabs import open_tab
from pages.widgets.memory import shared
from pages.widgets.messages import plain, showing_errors
from pages.widgets.settings import Kept, bound

_GAME, _TRIAL = "planner/game", "planner/trial"


@dataclass(frozen=True, eq=False)
class Shown:
    chosen: ChosenPair
    plan: Plan
    close_up: CloseUp
    kept: Kept[PlannerChoices]

    @property
    def cell(self) -> tuple[float, float]:
        return self.close_up.tip_nm, self.close_up.pixel_nm

    @property
    def key(self) -> Hashable:
        """It changes with anything that changes a frame."""
        return self.plan.pair.key, self.plan.settings, self.cell

    @property
    def trial(self) -> Trial | None:
        key, trial = st.session_state.get(_TRIAL, (None, None))
        return trial if key == self.key else None

    def quiz(self, number: int = 0) -> Quiz:
        return shared(f"quiz{bool(number)}", (self.key, number), lambda: self.close_up.quiz(self.plan, number))

    def difference(self) -> Difference:
        key = self.key, self.plan.pair.name, fingerprint(self.plan.history)  # its images carry those
        return shared("difference", key, lambda: self.close_up.difference(self.plan))


def show_tabs(shown: Shown) -> None:
    tabs: dict[str, tuple[str, Callable[[Shown], None]]] = {
        "where": ("Where they differ", _show_difference),
        "side": ("Best side", _show_views),
        "speed": ("Speed", _show_timing),
        "game": ("Which is it?", _show_game),
        "trial": ("Try it", _show_trial),
    }
    _, show_tab = tabs[shown.kept.value.tab]
    with open_tab(shown.kept, {name: title for name, (title, _) in tabs.items()}, key="planner_tab"), showing_errors():
        show_tab(shown)


def _show_difference(shown: Shown) -> None:
    difference = shown.difference()
    st.markdown(plain(advice.on_difference(difference)))
    names = "mean_a", "mean_b", "difference"
    for column, name, figure in zip(st.columns(3), names, figures.difference_figures(difference), strict=True):
        with column:
            chart(figure, key=f"planner_{name}")


def _show_views(shown: Shown) -> None:
    if not (preparation := shown.chosen.preparation):
        st.markdown("Sorted states are known only from the side that was scanned.")
        return
    with st.spinner("Scanning each side", show_time=True):
        results, noise_nm = shown.close_up.views, shown.plan.settings.noise_nm
    st.markdown(plain(advice.on_views(results, noise_nm)))
    st.dataframe(figures.view_rows(results, noise_nm), hide_index=True, width="content")
    if best := best_view(results, noise_nm):
        changes = {"turn_x": 0, "turn_y": 0, **best.view.choice}
        st.button(f"Plan for {best.view.name}", on_click=preparation.change, kwargs=changes)


def _show_timing(shown: Shown) -> None:
    kept, look = shown.kept, {"format": "%g", "width": 180}
    with st.container(horizontal=True, gap="medium"):
        rate = kept.value.line_rate_hz or USUAL_LINE_RATE_HZ
        label, hint = "Line rate (Hz)", "Lines a second, each there and back."
        changed = lambda own: kept.change(line_rate_hz=own)  # noqa: E731
        bound(st.number_input, "planner-rate", rate, changed, label, *LINE_RATES_HZ, step=50.0, help=hint, **look)
        hint = "The side of the square that is scanned."
        kept.draw(st.number_input, "scan_nm", "Scan size (nm)", *SCANS_NM, step=10.0, help=hint, **look)
        hint = "How long the molecule stays in one shape, on average."
        kept.draw(st.number_input, "lifetime_s", "Lifetime (s)", *LIFETIMES_S, step=0.1, help=hint, **look)
    timing = Timing(shown.plan, shown.cell[0], kept.value.lifetime_s)
    st.markdown(plain(advice.on_timing(timing)))
    for column, name, figure in zip(
        st.columns(2), ("visits", "lifetimes"), figures.timing_figures(timing), strict=True
    ):
        with column:
            chart(figure, key=f"planner_{name}")
    if (best_nm := timing.pixels_nm[timing.best]) != shown.cell[1]:
        st.button(f"Look at {best_nm:g} nm pixels", on_click=kept.change, kwargs={"pixel_nm": best_nm})


def _show_game(shown: Shown) -> None:
    if st.session_state.get(_GAME, (None,))[0] != shown.key:
        st.session_state[_GAME] = shown.key, 0, []
    _, number, answers = st.session_state[_GAME]
    quiz, done = shown.quiz(number), len(answers)
    picture, words, examples = st.columns([3, 3, 4], gap="medium")
    at = min(done, QUESTIONS - 1)
    with picture:
        frame, top_nm = quiz.questions[at], max(float(each.heights.max()) for row in quiz.examples for each in row)
        title = f"Frame {at + 1} of {QUESTIONS}"
        chart(
            height_figure(frame.heights[0], frame.pixel_nm, title=title, range_nm=(0, top_nm)), key="planner_question"
        )
    with examples:
        chart(figures.examples_figure(shown.quiz()), key="planner_reminder")
    with words:
        st.markdown("Which shape is this? Compare it with the examples. The best observer sees the same frame.")
        with st.container(horizontal=True):
            for which, name in enumerate("AB"):
                st.button(f"It is {name}", on_click=answers.append, args=(which,), disabled=done >= QUESTIONS)
        if done := min(done, QUESTIONS):
            truth, yours, its = ("AB"[own[done - 1]] for own in (quiz.truth, answers, quiz.observer))
            st.markdown(f"Frame {done} was {truth}. You said {yours}, and the observer said {its}.")
            you, it = ((quiz.truth[:done] == own[:done]).sum() for own in (answers, quiz.observer))
            st.markdown(f"**You: {you} of {done}. The observer: {it} of {done}.**")
        if done == QUESTIONS:
            again: dict[str, Any] = {_GAME: (shown.key, number + 1, [])}
            st.button("Play again", type="primary", on_click=st.session_state.update, args=(again,))


def _show_trial(shown: Shown) -> None:
    st.markdown("Simulate a movie of both shapes at this setting, and sort it without labels, as the explorer would.")
    if not shown.trial and st.button("Simulate and sort", type="primary"):
        with page_progress() as progress:
            st.session_state[_TRIAL] = shown.key, try_plan(shown.plan, *shown.cell, progress=progress)
        st.rerun()
    if not (trial := shown.trial):
        return
    with st.container(horizontal=True, gap="large"):
        st.metric("Wrong, as predicted", f"{trial.predicted:.1%}", width="content")
        st.metric("Wrong, as sorted", f"{trial.error_rate:.1%}", width="content")
        st.metric("States found", trial.clustering.count, width="content")
    st.markdown(plain(advice.on_trial(trial)))
    figure = figures.trial_figure(trial)
    chart(figure, key="planner_trial", width=figure.layout.width)
    download("The movie (TIFF)", partial(as_bytes, write_stack, trial.stack), f"{shown.chosen.name}.mixed.tif")
