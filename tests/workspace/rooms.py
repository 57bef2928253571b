"""A tiny field of three square cells in a row, which Otsu's threshold segments in a few milliseconds."""

import numpy as np
import pandas as pd

from engine.smlm.segmentation import CellEdit
from engine.smlm.segmentation.pipeline import Segmenter
from engine.workspace.folder import Workspace
from engine.workspace.smlm.fields import prepared_field
from engine.workspace.smlm.models import named_model
from engine.workspace.smlm.segmentations import SegmentChoice
from engine.workspace.smlm.segmenting import Draft

SIDE_NM, PIXEL_NM = 5000, 100
OTSU = SegmentChoice(outlines="membrane", model="otsu")


def write_rooms(path, seed=0):
    """In camera pixels, with the column `room`, and with old labels that call the whole field one cell."""
    rng = np.random.default_rng(seed)
    corners = [((0, y), (3, y)) for y in (0, 1)] + [((x, 0), (x, 1)) for x in range(4)]
    walls = np.concatenate([np.linspace(a, b, 250 * int(np.hypot(*np.subtract(a, b)))) for a, b in corners])
    xy = np.concatenate([walls + rng.normal(0, 0.004, walls.shape), rng.random((900, 2)) * (3, 1)])
    table = pd.DataFrame((xy + 0.1) * SIDE_NM / PIXEL_NM, columns=["x", "y"]).round(2)
    on_wall = np.arange(len(xy)) < len(walls)
    table.assign(gt_label=1 * on_wall, pred_label=1, room=np.where(on_wall, -1, xy[:, 0] // 1)).to_csv(
        path, index=False
    )
    return path


def middle(room, pixel_nm=PIXEL_NM):
    return (room + 0.6) * SIDE_NM * pixel_nm / PIXEL_NM, 0.6 * SIDE_NM * pixel_nm / PIXEL_NM


def draft_of(dataset, choice=OTSU):
    dataset = dataset.refreshed()
    return Draft(
        dataset, Segmenter(prepared_field(dataset), named_model(Workspace(dataset.root), choice.model)), choice
    )


def click(draft, place):
    draft.correct(lambda saved: saved.adding(*draft.cells(saved).edits_for_click(place)))


def correct(draft, action, *places):
    draft.correct(lambda saved: saved.adding(CellEdit(action, *places)))


def rooms_of(table, cells):
    """The rooms that these cells of a segmented table cover."""
    usual = table[table["room"] >= 0].groupby("room")["cell"].agg(lambda cells: cells.mode()[0])
    return {int(room) for room, cell in usual.items() if cell in cells}
