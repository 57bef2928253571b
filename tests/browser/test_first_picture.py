"""What a new browser shows while Plotly starts."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.harness import settle, visit

PLOTLY = "**/PlotlyChart.*.js"
SIDE = 48


def pixels_of(part):
    return Image.open(io.BytesIO(part.screenshot())).convert("RGB")


def dark_square(picture):
    """The image without the white page, lettering and colour bar around it, at a small size."""
    dark = np.asarray(picture).sum(axis=2) < 600
    rows, columns = (np.flatnonzero(dark.mean(axis=axis) > 0.5) for axis in (1, 0))
    columns = columns[columns < columns[0] + len(rows) * 1.02]
    return np.asarray(picture.crop((columns[0], rows[0], columns[-1], rows[-1])).resize((SIDE, SIDE)), float)


@pytest.mark.parametrize("address, key", [("lafm", "mean-image"), ("prepare", "after")])
def test_the_preview_is_the_picture_that_plotly_then_draws(tab, server, address, key):
    held = []
    tab.route(PLOTLY, lambda route: held.append(route))
    tab.goto(server.link(address))
    preview = tab.locator(f".st-key-chart-of-{key} img")
    expect(preview).to_have_css("max-height", "none")  # the page's style has arrived
    before = dark_square(pixels_of(preview))

    held[0].continue_()
    expect(preview).to_be_hidden()
    settle(tab)
    after = dark_square(pixels_of(tab.locator(f".st-key-{key}")))
    upper = slice(0, SIDE * 3 // 4)  # above the scale bar

    def correlation(other):
        return np.corrcoef(before[upper].ravel(), other[upper].ravel())[0, 1]

    assert correlation(after) > max(0.8, correlation(after[::-1]), correlation(after[:, ::-1]))


def test_home_loads_plotly_ahead(tab, server):
    with tab.expect_response(PLOTLY) as loaded:
        visit(tab, server)
    assert loaded.value.ok
