"""The still picture that stands in for a figure until Plotly has started."""

from xml.etree import ElementTree

import numpy as np

from engine.figures.heights import height_figure
from engine.figures.preview import preview_svg
from engine.figures.style import literal, new_figure


def test_curves_have_no_preview():
    assert preview_svg(new_figure({"type": "scatter", "mode": "lines", "x": [0, 1], "y": [0, 1]})) is None


def test_users_text_stays_text_and_missing_values_do_no_harm():
    title = "<script>a & b</script>"
    figure = height_figure(np.full((4, 6), np.nan), 1.0, title=literal(title), range_nm=(0, 1))
    assert [each.text for each in ElementTree.fromstring(preview_svg(figure)).iterfind(".//{*}text")] == [title]
