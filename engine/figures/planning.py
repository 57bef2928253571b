"""A plan's maps, the figures of one setting on it, and its report."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plotly.graph_objects as go

from engine.afm.methods import methods
from engine.afm.planning import advice
from engine.afm.planning.advice import error_text, frames_text, seconds_text
from engine.afm.planning.close_up import CloseUp
from engine.afm.planning.difference import Difference, ViewResult
from engine.afm.planning.plan import Plan
from engine.afm.planning.quiz import Quiz
from engine.afm.planning.settings import SURE_ERROR
from engine.afm.planning.timing import FOLLOWED_SHARE, Timing
from engine.afm.planning.trial import Trial
from engine.afm.registration import registered_mean
from engine.figures.heights import colour_bar, height_figure, layered_figure
from engine.figures.report import render_report
from engine.figures.settings_map import contour, settings_map
from engine.figures.states import gallery
from engine.figures.style import BLUE, GREY, ORANGE, new_figure
from engine.running.blas import blas_threads
from engine.storing.files import Target, writing
from engine.storing.stamping import stamped

Cell = tuple[float, float]

_MOST_COLOURED_FRAMES = 100
_MOST_STATES_SHOWN = 5


def error_figure(plan: Plan, chosen: Cell | None = None, *, height: int = 480) -> go.Figure:
    bar = colour_bar("Wrong") | {"tickformat": ".0%", "len": 1}
    return settings_map(
        plan.settings.tip_radii_nm,
        plan.settings.pixels_nm,
        plan.error_rate,
        colours={"zmin": 0, "zmax": 0.5, "reversescale": True, "colorbar": bar},
        text=lambda rate: error_text(rate).replace("<", "&lt;"),
        hover=lambda rate: f"{rate:.1%} of single frames wrong",
        lines=[contour(plan.error_rate, SURE_ERROR, "one frame is 95% sure")],
        chosen=chosen,
        round_tips=plan.settings.artefacts.tip_surface is None,
        height=height,
    )


def frames_figure(plan: Plan, chosen: Cell | None = None, *, height: int = 480) -> go.Figure:
    ticks = [1, 3, 10, 30, _MOST_COLOURED_FRAMES]
    bar = colour_bar("Frames") | {"tickvals": np.log(ticks), "ticktext": ticks, "len": 1}
    shade = {"z": np.log(plan.frames_needed.clip(max=_MOST_COLOURED_FRAMES)), "zmin": 0, "zmax": np.log(ticks[-1])}
    return settings_map(
        plan.settings.tip_radii_nm,
        plan.settings.pixels_nm,
        plan.frames_needed,
        colours={**shade, "reversescale": True, "colorbar": bar},
        text=frames_text,
        hover=lambda frames: f"{frames_text(frames)} frames for a 95% sure answer",
        chosen=chosen,
        round_tips=plan.settings.artefacts.tip_surface is None,
        height=height,
    )


def examples_figure(quiz: Quiz, *, height: int = 280) -> go.Figure:
    return gallery(quiz.examples, [], ["A", "B"], height=height)


def difference_figures(difference: Difference, *, height: int = 300) -> list[go.Figure]:
    """Both mean images on one height scale, then B less A."""
    means = {"A, mean": difference.mean_a, "B, mean": difference.mean_b}
    top, most = max(float(mean.heights.max()) for mean in means.values()), max(np.abs(difference.heights).max(), 0.01)
    rise = {
        "z": difference.heights,
        "zmin": -most,
        "zmax": most,
        "colorscale": (BLUE, "#202020", ORANGE),
        "colorbar": colour_bar("nm"),
        "hovertemplate": "x %{x:.1f}, y %{y:.1f}: %{z:+.2f} nm<extra></extra>",
    }
    return [
        *(
            height_figure(mean.heights[0], mean.pixel_nm, title=title, range_nm=(0, top), height=height)
            for title, mean in means.items()
        ),
        layered_figure([rise], difference.mean_a.pixel_nm, title="B − A", height=height),
    ]


def view_rows(results: Sequence[ViewResult], noise_nm: float) -> list[dict[str, str]]:
    """For a table."""
    rows = []
    for view, separation in results:
        row = {"Seen on": view.name, **({"Molecules that rest so": f"{view.share:.0%}"} if view.share else {})}
        error_rate, frames = separation.at(noise_nm) if separation else (0.5, np.inf)
        most_nm = separation.most_noise_nm if separation else 0
        row["Frames wrong"] = error_text(error_rate) if separation else "nothing protrudes"
        row["Frames needed"] = frames_text(frames)
        row["One frame is sure"] = f"up to {most_nm:.2g} nm of noise" if most_nm else "never"
        rows.append(row)
    return rows


def timing_figures(timing: Timing, *, height: int = 320) -> list[go.Figure]:
    """The share of visits that are called right, and the shortest lifetime that can be followed, by pixel size."""
    line = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": timing.pixels_nm,
        "text": [seconds_text(seconds) for seconds in timing.frame_times_s],
        "showlegend": False,
    }
    start = "%{x} nm pixels, %{text} a frame: "
    right = {**line, "y": timing.visits_right, "hovertemplate": start + "%{y:.0%}<extra></extra>"}
    best = {
        "type": "scatter",
        "x": [timing.pixels_nm[timing.best]],
        "y": [timing.visits_right[timing.best]],
        "marker": {"color": ORANGE, "size": 14, "symbol": "diamond"},
        "hoverinfo": "skip",
        "showlegend": False,
    }
    lifetimes = np.where(np.isinf(timing.shortest_lifetimes_s), np.nan, timing.shortest_lifetimes_s)
    shortest = {**line, "y": lifetimes, "hovertemplate": start + "%{y:.2g} s<extra></extra>"}
    own = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": timing.lifetime_s, "y1": timing.lifetime_s}
    x_axis = {"type": "log", "tickvals": timing.pixels_nm, "title": {"text": "Pixel size (nm)"}}
    title = f"Shortest lifetime with {FOLLOWED_SHARE:.0%} of visits right"
    return [
        new_figure(right, best, title="Visits that are seen and identified correctly", height=height).update_layout(
            xaxis=x_axis, yaxis={"range": (0, 1.05), "tickformat": ".0%"}
        ),
        new_figure(shortest, title=title, y_title="Lifetime (s)", height=height).update_layout(
            xaxis=x_axis, yaxis={"type": "log"}, shapes=[{**own, "line": {"color": GREY, "dash": "dash"}}]
        ),
    ]


def trial_figure(trial: Trial, *, height: int = 260) -> go.Figure:
    """The mean image of each state that was found, under the true shapes of its frames."""
    clustering, states = trial.clustering, range(min(trial.clustering.count, _MOST_STATES_SHOWN))
    means = [
        registered_mean(trial.stack, clustering.poses, np.flatnonzero(clustering.state == each)) for each in states
    ]
    titles = ["State {}: {:.0f} of A, {:.0f} of B".format(state, *trial.counts[:, state]) for state in states]
    return gallery([means], titles, height=height)


def write_report(
    plan: Plan, close_up: CloseUp, difference: Difference, lifetime_s: float, target: Target, trial: Trial | None = None
) -> None:
    """The plan and one setting on it, as a web page that needs no network."""
    pair, chosen, noise_nm = plan.pair, (close_up.tip_nm, close_up.pixel_nm), plan.settings.noise_nm
    timing = Timing(plan, close_up.tip_nm, lifetime_s)
    with blas_threads(1), ThreadPoolExecutor(1) as aside:  # the other sides are scanned while the figures are drawn
        scanning = aside.submit(lambda: close_up.views)
        sections: list[tuple[str, str, list[go.Figure], list[dict[str, str]]]] = [
            ("One setting", advice.on_cell(plan, *chosen), [examples_figure(close_up.quiz(plan))], []),
            ("Where they differ", advice.on_difference(difference), difference_figures(difference), []),
            ("Speed", advice.on_timing(timing), timing_figures(timing), []),
        ]
        first, second = error_figure(plan, chosen), frames_figure(plan, chosen)
    if views := scanning.result():
        sections.insert(2, ("Best side", advice.on_views(views, noise_nm), [], view_rows(views, noise_nm)))
    if trial:
        sections.append(("A mixed movie, sorted", advice.on_trial(trial), [trial_figure(trial)], []))
    page = render_report(
        "planning.html",
        title=f"Experiment plan: {plan.pair.name}",
        methods=methods(plan.history),
        verdict=advice.verdict(plan),
        notes=[pair.legend, *pair.warnings, *pair.notes, advice.LIMIT],
        maps=[first.to_html(full_html=False, include_plotlyjs=True), _embedded(second)],
        sections=[(heading, text, list(map(_embedded, figures)), rows) for heading, text, figures, rows in sections],
    )
    with writing(target) as file:
        file.write(stamped(page.encode(), "report.html", plan.history))


def _embedded(figure: go.Figure) -> str:
    return str(figure.to_html(full_html=False, include_plotlyjs=False))
