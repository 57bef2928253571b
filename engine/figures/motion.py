"""Figures of a state's continuous motion: the density of frames along it, and the structure at one place."""

from typing import TYPE_CHECKING

import numpy as np
import plotly.graph_objects as go

from engine.figures.style import GREY, colour, frame_as_image, literal, new_figure

if TYPE_CHECKING:
    import pandas as pd

_MOST_RESIDUES = 5000  # the highest; those under them are hidden anyway
_MOVE_COLOURS = ("#3B5B7A", "#56B4E9", "#F0E442", "#D55E00")


def density_figure(edges: np.ndarray, counts: np.ndarray, places: np.ndarray, state: int) -> go.Figure:
    """The histogram of `motion_density`, shaded where these `places` lie."""
    middles = (edges[1:] + edges[:-1]) / 2
    bars = {"type": "bar", "x": middles, "y": counts, "marker": {"color": colour(state)}, "hoverinfo": "y"}
    figure = new_figure(bars, x_title="Place along the motion", y_title="Frames", height=170)
    low, high = np.clip([places.min(), places.max()], edges[0], edges[-1])
    window = {"type": "rect", "x0": low, "x1": high, "y0": 0, "y1": 1, "yref": "paper"}
    look = {"fillcolor": GREY, "opacity": 0.4, "line": {"color": GREY, "width": 2}}
    return figure.update_layout(bargap=0.05, shapes=[{**window, **look}], xaxis={"range": (edges[0], edges[-1])})


def structure_figure(centres: np.ndarray, moves: "pd.DataFrame", half_nm: float, title: str) -> go.Figure:
    """The residues' `centres` from above, coloured by the table of `moving_residues`, which holds them all."""
    shown = np.argsort(centres[:, 2])[-_MOST_RESIDUES:]
    moves = moves.loc[shown]
    colour_bar = {"title": {"text": "Moves (nm)", "side": "right"}, "thickness": 10, "len": 0.8, "outlinewidth": 0}
    marker = {"color": moves["moves_nm"].to_numpy(), "cmin": 0, "colorscale": _MOVE_COLOURS, "colorbar": colour_bar}
    residues = {
        "type": "scatter",
        "mode": "markers",
        "x": centres[shown, 0],
        "y": centres[shown, 1],
        "marker": {**marker, "size": float(np.clip(60 / half_nm, 3, 12)), "line": {"color": "black", "width": 0.5}},
        "hovertext": [literal(f"{name} {chain}") for name, chain in zip(moves["residue"], moves["chain"], strict=True)],
        "hovertemplate": "%{hovertext}: %{marker.color:.2f} nm<extra></extra>",
    }
    figure = frame_as_image(new_figure(residues, title=title, height=300), (-half_nm, half_nm), (-half_nm, half_nm))
    return figure.update_layout(plot_bgcolor="black")
