"""Whether and where two channels meet."""

import numpy as np
import pandas as pd

from engine.figures.analysis.look import REGION_NAMES
from engine.figures.analysis.maps import on_black
from engine.figures.style import PlainFigure, literal, plain_figure
from engine.smlm.analysis.colocalisation_tests import BLOCK, CHANCE
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.wording import p_text
from engine.smlm.mixture.strips import nearest_rows

CROSS_NOTE = (
    "How much more of one channel lies around the other than if both were even, with all cells pooled. A shared stain "
    "also raises it. The band is what chance gives once the stain, clusters and blinks are kept, out to the radius "
    "within which partners count. Bright spots weigh more here than in the shares."
)
MAP_NOTE = (
    "The share beyond chance around each place, both ways. Grey is what chance could give. The map shows where to "
    "look; it is not a test."
)
TESTS_NOTE = (
    "The share of a channel's localisations that have the partner nearby, beyond those that still do after a short "
    "shift. Each replicate counts as one, or failing those each field, or else small blocks of the field. P-values are "
    "adjusted over the table, by Holm's method."
)
_CELL_COLUMNS = {
    "region": "Region",
    "channel": "Channel",
    "partner": "On",
    "share": "Share",
    "share_low": "From",
    "share_high": "To",
    "p": "p",
}
_POOLED_BLOCKS = 12  # around each place on the map: one alone holds a few molecules
_SHOWN_FROM = 2.0  # standard errors
_MOST_PLACES = 6000
# The least share of each colour; they rise in lightness, as in viridis.
_SHADES = {-np.inf: ("Chance", "#4D4D4D"), 0.0: ("Under 25%", "#2C8FC9"), 0.25: ("25 to 50%", "#5EC962")}
_SHADES |= {0.5: ("Over 50%", "#FDE725")}


def meeting_map(analysis: Analysis, field: str, pair: tuple[str, str]) -> PlainFigure:
    """A dot for each small block of a field, coloured by the share beyond chance in the blocks around it."""
    blocks = analysis.blocks
    blocks = blocks[(blocks["field"] == field) & blocks["channel"].isin(pair) & blocks["partner"].isin(pair)]
    xy = blocks[["x_nm", "y_nm"]].to_numpy(float)
    shown = xy[:: 1 + len(xy) // _MOST_PLACES]
    traces = []
    if len(xy) >= _POOLED_BLOCKS:
        around = nearest_rows(xy, shown, _POOLED_BLOCKS)[1]
        alone, likely, fewest = (
            blocks[name].to_numpy(float)[around] for name in ("alone", "by_chance", "by_chance_low")
        )
        excess, shifting = fewest - alone, blocks["chance_variance"].to_numpy(float)[around].sum(axis=1)
        # A meeting shows in both channels' blocks, so their variances are doubled.
        sure = excess.sum(axis=1) > _SHOWN_FROM * np.sqrt(2 * np.maximum(shifting, excess.var(axis=1) * _POOLED_BLOCKS))
        share = 1 - alone.sum(axis=1) / np.maximum(likely.sum(axis=1), 1e-9)
        shades = np.where(sure, np.searchsorted(list(_SHADES), share.clip(0), "right") - 1, 0)
        for shade, (name, tint) in enumerate(_SHADES.values()):
            x, y = shown[shades == shade].round().astype(np.float32).T
            marker = {"color": tint, "size": 5 if shade else 3}
            traces.append({"x": x, "y": y, "mode": "markers", "marker": marker, "name": name, "hoverinfo": "skip"})
    figure = plain_figure(*traces, title=literal(f"Where they meet in {field}"), height=420)
    return on_black(figure, shown)


def cell_table(rows: pd.DataFrame) -> pd.DataFrame:
    """One cell's rows of `colocalisation` for people."""
    shown = rows.assign(region=rows["region"].map(REGION_NAMES), p=rows["p"].map(p_text))
    return shown[list(_CELL_COLUMNS)].round(2).rename(columns=_CELL_COLUMNS)


def tests_table(tests: pd.DataFrame) -> pd.DataFrame:
    """`colocalisation_tests` for people."""

    def row_of(test: pd.Series) -> dict[str, str]:
        against = "Beyond chance" if test["against"] == CHANCE else f"Less {test['reference']}"
        interval = "" if pd.isna(test["share_low"]) else f"{test['share_low']:.2f} to {test['share_high']:.2f}"
        return {
            "Share of": f"{test['channel']} on {test['partner']}",
            "Condition": test["condition"],
            "Region": REGION_NAMES[test["region"]],
            "Comparison": against,
            "Share": "Cannot tell" if pd.isna(test["share"]) else f"{test['share']:.2f}",
            "95% interval": interval,
            "Adjusted p": p_text(test["p_adjusted"]),
            "Counted": f"{test['n']:,} {test['unit']}s" + " of the fields in hand" * (test["unit"] == BLOCK),
        }

    table = pd.DataFrame([row_of(test) for _, test in tests.iterrows()])
    return table if (tests["condition"] != "").any() else table.drop(columns="Condition", errors="ignore")
