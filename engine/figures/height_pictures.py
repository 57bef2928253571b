"""Height images and maps as PNG, SVG and GIF pictures, in the colours of `height_figure`."""

import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from engine.afm.stack import Stack
from engine.figures.panels import Panel, Range
from engine.figures.style import data_url

if TYPE_CHECKING:
    from engine.afm.sharpening.true_heights import PeakHeights

MOST_ANIMATED_FRAMES = 200
PICTURE_SUFFIXES = (".png", ".svg")

_FRAME_MS = 80

Images = Mapping[str, "Stack | PeakHeights"]


def height_data_url(image: np.ndarray, range_nm: Range) -> str:
    """One (y, x) image, pixel for pixel, for a browser."""
    return _data_url(Panel(image, 1.0, range_nm))


def map_data_url(image: np.ndarray) -> str:
    """The same for an LAFM map, from zero to its top."""
    return _data_url(Panel.of_map(image, 1.0))


def panels_png(images: Images, range_nm: Range, *, side: int = 720) -> bytes:
    """Images side by side, each under its title, with a scale bar and a scale of its colours.

    `range_nm` is that of the height images. An LAFM map runs from zero to its top.
    """
    pictures, gap = [Panel.of(image, range_nm, title).picture(side) for title, image in images.items()], side // 60
    sheet = Image.new("RGB", (len(images) * (side + gap) - gap, max(each.height for each in pictures)), "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index * (side + gap), 0))
    return _saved(sheet, "PNG")


def panels_file(images: Images, range_nm: Range, suffix: str) -> bytes:
    """The same in the format of one of `PICTURE_SUFFIXES`."""
    if suffix == ".png":
        return panels_png(images, range_nm)
    from engine.figures.panel_svg import panels_svg  # Matplotlib is slow to load

    return panels_svg([Panel.of(image, range_nm, title) for title, image in images.items()]).encode()


def animation_gif(stack: Stack, range_nm: Range, title: str, *, side: int = 400) -> bytes:
    """A stack as a looping animation; of a long one, evenly spaced frames."""
    frames = np.linspace(0, len(stack) - 1, min(len(stack), MOST_ANIMATED_FRAMES)).round().astype(int)
    first, *rest = (
        Panel(stack.heights[frame], stack.pixel_nm, range_nm, f"{title}  frame {frame}").picture(side)
        for frame in frames
    )
    options = {"duration": _FRAME_MS, "loop": 0, "optimize": False}
    return _saved(first, "GIF", save_all=True, append_images=rest, **options)


def _data_url(panel: Panel) -> str:
    return data_url(_saved(panel.pixels(), "PNG", compress_level=1))


def _saved(picture: Image.Image, kind: str, **options: Any) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()
