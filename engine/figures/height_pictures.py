"""Height images as PNG and GIF pictures, in the colours of `height_figure`."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from engine.afm.stack import Stack
from engine.figures.fonts import picture_font
from engine.figures.heights import HEIGHT_COLOURS
from engine.figures.style import length_label, scale_bar_nm

MOST_ANIMATED_FRAMES = 200

_STOPS = np.array([ImageColor.getrgb(colour) for colour in HEIGHT_COLOURS])
PALETTE = np.column_stack(
    [np.interp(np.linspace(0, 1, 256), np.linspace(0, 1, len(_STOPS)), channel) for channel in _STOPS.T]
).astype(np.uint8)
_FRAME_MS = 80

Range = tuple[float, float]


def height_data_url(image: np.ndarray, range_nm: Range) -> str:
    """One (y, x) image, pixel for pixel, for a browser."""
    content = _saved(_coloured(_levels(image, range_nm)), "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def panels_png(panels: Mapping[str, Stack], range_nm: Range, *, side: int = 720) -> bytes:
    """Square one-frame stacks side by side, each under its title, with a scale bar and a height scale."""
    gap = side // 60
    sheet = Image.new("RGB", (len(panels) * (side + gap) - gap, side), "white")
    for index, (title, image) in enumerate(panels.items()):
        sheet.paste(_panel(image.heights[0], image.pixel_nm, range_nm, title, side), (index * (side + gap), 0))
    return _saved(sheet, "PNG")


def animation_gif(stack: Stack, range_nm: Range, title: str, *, side: int = 400) -> bytes:
    """A square stack as a looping animation; of a long one, evenly spaced frames."""
    frames = np.linspace(0, len(stack) - 1, min(len(stack), MOST_ANIMATED_FRAMES)).round().astype(int)
    first, *rest = (
        _panel(stack.heights[frame], stack.pixel_nm, range_nm, f"{title}  frame {frame}", side) for frame in frames
    )
    options = {"duration": _FRAME_MS, "loop": 0, "optimize": False}
    return _saved(first, "GIF", save_all=True, append_images=rest, **options)


def _levels(image: np.ndarray, range_nm: Range) -> Image.Image:
    low, high = range_nm
    shares = np.clip((image[::-1] - low) / max(high - low, 1e-6), 0, 1)
    return Image.fromarray(np.rint(255 * shares).astype(np.uint8))


def _coloured(levels: Image.Image) -> Image.Image:
    levels.putpalette(PALETTE.tobytes())
    return levels


def _panel(image: np.ndarray, pixel_nm: float, range_nm: Range, title: str, side: int) -> Image.Image:
    """Drawn in grey levels and coloured last, so that lettering needs no colours beyond the palette."""
    levels = _levels(image, range_nm).resize((side, side), Image.Resampling.NEAREST)
    pen, edge = ImageDraw.Draw(levels), side // 25
    lettering: dict[str, Any] = {"fill": 255, "font": picture_font(side / 28), "stroke_fill": 0}
    pen.text((edge, edge), title, stroke_width=1, **lettering)

    width_nm = image.shape[1] * pixel_nm
    bar_nm, level = scale_bar_nm(width_nm), side - edge
    pen.rectangle((edge, level - edge // 4, edge + round(side * bar_nm / width_nm) - 1, level), 255)
    pen.text((edge, level - edge // 2), length_label(bar_nm), anchor="ls", stroke_width=1, **lettering)

    left, top = side - edge - edge // 2, level - side // 4
    levels.paste(Image.linear_gradient("L").rotate(180).resize((edge // 2, level - top)), (left, top))
    pen.rectangle((left, top, left + edge // 2, level), outline=255)
    pen.text((side - edge, top - edge // 3), f"{range_nm[1]:.1f} nm", anchor="rs", stroke_width=1, **lettering)
    pen.text((left - edge // 3, level), f"{range_nm[0]:.1f}", anchor="rs", stroke_width=1, **lettering)
    return _coloured(levels)


def _saved(picture: Image.Image, kind: str, **options: Any) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()
