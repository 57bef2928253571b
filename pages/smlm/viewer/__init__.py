"""A field that can be zoomed, panned and drawn on. Whatever is in view is rendered afresh from the localisations."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import streamlit as st
import streamlit_drawable_canvas

from engine.errors import EXPECTED_FAILURES, InputError, describe, require_positive
from engine.figures.fields import ChannelLook, as_data_url, channel_looks, field_picture
from engine.figures.style import length_label, scale_bar_nm
from engine.smlm.annotation.tracing import Tracing
from engine.smlm.field import Field
from engine.smlm.rendering import Raster
from pages.widgets.address import show_in_address, take_wishes
from pages.widgets.messages import plain
from pages.widgets.session import current_workspace

Overlay = Callable[[np.ndarray, Raster], np.ndarray]

_HERE = Path(__file__).parent
_SCRIPTS = ("outbox", "brush", "steps", "stage", "gestures", "viewer")
_CANVAS_FILES = Path(streamlit_drawable_canvas.__file__).parent / "frontend" / "build"
_CANVAS_ROUTE = "_stcore/bidi-components/streamlit-drawable-canvas.streamlit_drawable_canvas"
_CANVAS_SCRIPT = f"{_CANVAS_ROUTE}/{next(_CANVAS_FILES.glob('index-*.js')).name}"
_STYLES = (next(_CANVAS_FILES.glob("index-*.css")), _HERE / "viewer.css")

_component = st.components.v2.component(
    "field_viewer",
    html=(_HERE / "viewer.html").read_text("utf-8"),
    css="\n".join(path.read_text("utf-8") for path in _STYLES),
    js="\n".join((_HERE / f"{name}.js").read_text("utf-8") for name in _SCRIPTS),
)


@dataclass(frozen=True)
class Tool:
    """A button above the field. Without a `colour`, given as #RRGGBB, it draws in the chosen label's."""

    name: str
    title: str
    gesture: Literal["brush", "polygon", "click"]
    hint: str
    colour: str | None = None
    shortcut: str = ""


@dataclass(frozen=True)
class Marker:
    """A dot, or a short text, at a position in nm. It keeps its size on the screen."""

    x: float
    y: float
    colour: str
    text: str = ""


@dataclass(frozen=True)
class Action:
    """One use of a tool, or of "undo" or "redo", on the field called `scene`. `points` are (x, y) in nm.

    `target` is the id of the action to undo or redo, in a viewer that was given `steps`.
    """

    id: str
    scene: str
    tool: str
    points: list[list[float]]
    width_nm: float
    label: str
    target: str = ""


class LostActionsError(InputError):
    """From `on_actions`: some can never be saved, so the browser need not keep any for another try."""


def field_viewer(
    field: Field,
    *,
    key: str,
    scene: str,
    looks: Sequence[ChannelLook] | None = None,
    log: bool = True,
    overlay: Overlay | None = None,
    markers: Sequence[Marker] = (),
    status: str = "",
    tools: Sequence[Tool] = (),
    on_actions: Callable[[list[Action]], None] | None = None,
    labels: Mapping[str, str] | None = None,
    width_nm: float = 600.0,
    history: tuple[bool, bool] | None = None,
    steps: Tracing | None = None,
    durable: bool = False,
    zoom_in_address: bool = False,
    height: str = "calc(100vh - 270px)",
) -> None:
    """Show the field. Every move reruns the script, so call this inside an `st.fragment` on a page with more to do.

    Parameters
    ----------
    scene : str
        Which field this is: its id in the library. The zoom is remembered by it, from page to page.
    overlay : callable
        Takes the RGB picture and its raster, and returns the picture to show.
    on_actions : callable
        Gets what the user did, in order and before the rerun. An InputError that it raises is shown.
    labels : mapping
        The colour of each label that can be chosen.
    history : (can undo, can redo), optional
        Adds those two buttons.
    steps : Tracing, optional
        In place of `history`: the buttons then name the edit that they mean, which is never another open tab's.
    durable : bool
        Keep actions in the browser until `on_actions` has taken them without an error. One may then come twice.
    """
    message = _message(key)
    raster = viewed_raster(field, key=key, scene=scene)
    looks = looks or channel_looks(field.channel_names)
    picture = field_picture(field, raster, looks, log=log)
    rows, columns = raster.shape
    bar_nm = scale_bar_nm(0.6 * columns * raster.pixel_nm)
    taken = st.session_state.setdefault(f"{key}/taken", set())
    outbox = hashlib.sha256(f"{current_workspace().root!a}/{key}".encode()).hexdigest()[:16]
    shown = zip(field.channel_names, looks, strict=False)
    data = {
        "key": key,
        "scene": scene,
        "bounds": field.extent,
        "zoom": _keep_zoom_in_address(key, scene) if zoom_in_address else None,
        "picture": as_data_url(overlay(picture, raster) if overlay else picture),
        "view": {"left": raster.x_nm, "top": raster.y_nm, "pixel": raster.pixel_nm, "width": columns, "height": rows},
        "scale_bar": {"nm": bar_nm, "text": length_label(bar_nm)},
        "legend": [{"name": name, "colour": look.colour} for name, look in shown if look.visible and len(looks) > 1],
        "markers": [{**asdict(marker), "x": float(marker.x), "y": float(marker.y)} for marker in markers],
        "status": status,
        "height": height,
        "tools": list(map(asdict, tools)),
        "labels": [{"name": name, "colour": colour} for name, colour in (labels or {}).items()],
        "width_nm": width_nm,
        "history": history,
        "steps": steps and {name: [edit.id for edit in getattr(steps, name)] for name in ("edits", "undone")},
        "brush_library": _CANVAS_SCRIPT,
        "outbox": outbox if durable else None,
        "serial": message.get("serial"),
        "taken": [action["id"] for action in message.get("actions", ()) if action["id"] in taken],
        "error": st.session_state.get(f"{key}/error", ""),
    }
    _component(key=key, data=data, on_message_change=lambda: _deliver(key, on_actions, durable))
    if not durable and data["error"]:
        st.toast(plain(st.session_state.pop(f"{key}/error")), icon=":material/error:")


def viewed_raster(field: Field, *, key: str, scene: str) -> Raster:
    """What the viewer with this key is about to show, a pixel for each of the screen's."""
    message = _message(key)
    if message.get("scene") != scene:
        return Raster.fitting(field.extent, 640)
    view = message["view"]
    return Raster(view["left"], view["top"], view["pixel"], (view["height"], view["width"]))


def _keep_zoom_in_address(key: str, scene: str) -> dict[str, float] | None:
    """It is `zoom=X,Y,PIXEL`, in nm. Return what the address asked for, until the browser has answered."""
    wished, message = st.session_state.setdefault(f"{key}/wished", {}), _message(key)
    if text := take_wishes(["zoom"]).get("zoom"):
        try:
            x, y, pixel = map(float, text.split(","))
            require_positive(pixel=pixel, distance=1 + abs(x) + abs(y))
            wished[scene] = {"x": x, "y": y, "pixel": pixel}
        except (ValueError, InputError):
            st.toast("The zoom in this address cannot be used.", icon=":material/link_off:")
    if message.get("scene") == scene:
        wished.clear()
    zoom = message.get("zoomed") if message.get("scene") == scene else wished.get(scene)
    show_in_address("zoom", {"zoom": "{x:.1f},{y:.1f},{pixel:.5g}".format(**zoom)} if zoom else {})
    asked: dict[str, float] | None = wished.get(scene)
    return asked


def _message(key: str) -> Mapping[str, Any]:
    return (st.session_state.get(key) or {}).get("message") or {}


def _deliver(key: str, on_actions: Callable[[list[Action]], None] | None, durable: bool) -> None:
    taken = st.session_state.setdefault(f"{key}/taken", set())
    sent = [action for action in _message(key).get("actions", ()) if action["id"] not in taken]
    if not sent:
        return
    error, try_again = "", False
    try:
        if on_actions:
            on_actions(
                [Action(**{name: action[name] for name in Action.__annotations__ if name in action}) for action in sent]
            )
    except EXPECTED_FAILURES as failure:
        error, try_again = describe(failure), durable and not isinstance(failure, LostActionsError)
    if not try_again:
        taken.update(action["id"] for action in sent)
    st.session_state[f"{key}/error"] = error
