"""Pictures of SMLM fields: channels in colour, and masks and outlines over them. y runs downwards."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import plotly.graph_objects as go
from PIL import Image, ImageColor, ImageDraw

from engine.figures.fonts import picture_font
from engine.figures.style import (
    BLUE,
    ORANGE,
    PINK,
    RED,
    SKY,
    YELLOW,
    data_url,
    frame_as_image,
    length_label,
    literal,
    new_figure,
    scale_bar_nm,
)
from engine.smlm.field import Field
from engine.smlm.rendering import Raster, render

# These add up to white where two channels meet, and differ for every common colour blindness.
CHANNEL_COLOURS = ("#2BD96B", "#E040E0", "#33BBEE", "#EE9922", "#F0E442", "#BBBBBB")
LABEL_COLOURS = (YELLOW, SKY, RED, BLUE, ORANGE, PINK)
# About a localisation's precision. Once pixels are smaller, each localisation shows as a dot.
_DOT_NM = 8.0
_DOT_PIXELS = (0.7, 2.2)


@dataclass(frozen=True)
class ChannelLook:
    """How one channel is drawn. At a `contrast` of 1 the brightest 5% of its lit pixels saturate."""

    colour: str
    contrast: float = 1.0
    visible: bool = True


def channel_looks(names: Sequence[str]) -> list[ChannelLook]:
    """Default colours. They go by the sorted names, so a protein keeps its colour when files differ in order."""
    if len(names) <= 1:
        return [ChannelLook("#FFFFFF")]
    return [ChannelLook(CHANNEL_COLOURS[sorted(names).index(name) % len(CHANNEL_COLOURS)]) for name in names]


def field_picture(
    field: Field, raster: Raster, looks: Sequence[ChannelLook] | None = None, *, log: bool = True
) -> np.ndarray:
    """The field as uint8 RGB of shape (y, x, 3), rendered from the localisations."""
    picture = np.zeros((*raster.shape, 3), np.uint8)
    sigma = float(np.clip(_DOT_NM / raster.pixel_nm, *_DOT_PIXELS))
    for counts, look in zip(render(field, raster), looks or channel_looks(field.channel_names), strict=True):
        if look.visible and counts.any():
            levels = _levels(counts, sigma, look.contrast, log)
            palette = np.linspace(0, ImageColor.getrgb(look.colour)[:3], 256).astype(np.uint8)
            cv2.add(picture, cv2.applyColorMap(levels, palette[:, None]), dst=picture)
    return picture


def _levels(counts: np.ndarray, sigma: float, contrast: float, log: bool) -> np.ndarray:
    """Brightness from 0 to 255, with each localisation spread over `sigma` pixels and peaking at 1."""
    density = cv2.GaussianBlur(counts.astype(np.float32), (0, 0), sigma) * np.float32(2 * np.pi * sigma**2)
    lit = density[counts > 0]
    top = np.percentile(lit[:: len(lit) // 20_000 + 1], 95) / contrast
    if log:
        knee = min(top / 4, np.median(lit[:: len(lit) // 20_000 + 1]) / 2)
        density, top = cv2.log(density * np.float32(1 / knee) + 1), np.log1p(top / knee)
    return cv2.convertScaleAbs(density, alpha=float(255 / top))


def tint(picture: np.ndarray, amount: np.ndarray, colour: str = YELLOW, opacity: float = 0.4) -> np.ndarray:
    """The picture with a colour laid over it where `amount`, a mask or an image from 0 to 1, says."""
    weight = np.asarray(amount, np.float32) * np.float32(opacity)
    paint = np.empty_like(picture)
    paint[0] = ImageColor.getrgb(colour)[:3]
    paint[1:] = paint[0]
    return cv2.blendLinear(picture, paint, 1 - weight, weight)


def label_colour(number: int) -> str:
    return LABEL_COLOURS[(number - 1) % len(LABEL_COLOURS)]


def tint_labels(picture: np.ndarray, labels: np.ndarray, opacity: float = 0.3) -> np.ndarray:
    """The picture with each label's colour over its pixels. 0 is no label."""
    palette = np.array([ImageColor.getrgb(colour) for colour in LABEL_COLOURS], np.uint8)
    paint, labelled = picture.copy(), np.flatnonzero(labels)
    paint.reshape(-1, 3)[labelled] = palette[(labels.ravel()[labelled] - 1) % len(palette)]
    return cv2.addWeighted(picture, 1 - opacity, paint, opacity, 0)


def outline(picture: np.ndarray, labels: np.ndarray, colour: str = "#FFFFFF") -> np.ndarray:
    """The picture with a line around each region of a mask or label image."""
    edge = np.zeros(labels.shape, bool)
    edge[1:] = labels[1:] != labels[:-1]
    edge[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    lined = picture.copy()
    lined[edge] = ImageColor.getrgb(colour)[:3]
    return lined


def with_scale_bar(picture: np.ndarray, raster: Raster) -> np.ndarray:
    """The picture with a scale bar drawn into its bottom left corner."""
    rows, columns = raster.shape
    bar_nm = scale_bar_nm(0.6 * columns * raster.pixel_nm)
    image = Image.fromarray(picture)
    pen = ImageDraw.Draw(image)
    pen.rectangle((16, rows - 18, 15 + max(round(bar_nm / raster.pixel_nm), 1), rows - 15), "white")
    pen.text((16, rows - 22), length_label(bar_nm), "white", picture_font(15), "ld", stroke_width=2, stroke_fill=0)
    return np.asarray(image)


def as_png(picture: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()


def as_data_url(picture: np.ndarray) -> str:
    return data_url(as_png(picture))


def picture_figure(picture: np.ndarray, raster: Raster, *, title: str = "", height: int = 560) -> go.Figure:
    """Draw an RGB picture on axes in nm, with a scale bar. Add traces in nm to mark things on it."""
    left, right, top, bottom = raster.bounds
    pixel = raster.pixel_nm
    image = {"type": "image", "source": as_data_url(picture), "hoverinfo": "none"}
    image_place = {"x0": left + pixel / 2, "dx": pixel, "y0": top + pixel / 2, "dy": pixel}
    figure = new_figure({**image, **image_place}, title=title, height=height)
    return frame_as_image(figure, (left, right), (bottom, top))


def field_figure(field: Field, raster: Raster | None = None, *, title: str = "", height: int = 560) -> go.Figure:
    """Draw a field, or the part that `raster` covers, with a legend of its channels."""
    raster = raster or Raster.fitting(field.extent)
    figure = picture_figure(field_picture(field, raster), raster, title=title, height=height)
    if len(field.channel_names) > 1:
        for name, look in zip(field.channel_names, channel_looks(field.channel_names), strict=True):
            figure.add_scatter(x=[None], y=[None], mode="markers", marker={"color": look.colour}, name=literal(name))
        figure.update_layout(showlegend=True, legend={"itemclick": False, "itemdoubleclick": False})
    return figure
