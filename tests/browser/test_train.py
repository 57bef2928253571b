import zipfile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from engine.smlm.annotation import Brush, Clear
from engine.smlm.formats import write_field
from engine.smlm.segmentation import read_model
from engine.smlm.simulation import simulate_field
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.fields import prepared_field
from engine.workspace.smlm.kind import FIELDS
from engine.workspace.smlm.models import saved_models
from engine.workspace.smlm.tracings import TRACING, record_edits
from tests.browser.harness import download, settle, visit
from tests.browser.stage import Stage


@pytest.fixture
def workspace(server, tmp_path):
    """Three small traced fields."""
    workspace = Workspace(server.workspace)
    for seed in range(3):
        write_field(simulate_field(seed, size_nm=(24_000, 18_000)).field, tmp_path / f"field{seed}.parquet")
        Library(workspace, FIELDS).add([tmp_path / f"field{seed}.parquet"])
    return workspace


def test_fine_tuning_draws_its_loss_and_can_be_cancelled(tab, server, workspace):
    record_edits(Library(workspace, FIELDS).datasets()[2], [Clear(), Brush([(2000, 2000), (9000, 9000)], 900)])
    visit(tab, server, "train")
    expect(tab.get_by_text("The shipped U-Net: F1 0.9")).to_be_visible()
    expect(tab.get_by_text("Left out until you press Done on the Annotate page: field2")).to_be_visible()
    expect(tab.get_by_text("Fields in which it is traced: 2 of 3")).to_be_visible()
    tab.get_by_role("button", name="Train", exact=True).click()
    tab.get_by_role("button", name="Cancel").wait_for()
    tab.reload()
    expect(tab.locator(".st-key-loss")).to_contain_text("Validation")
    tab.get_by_role("button", name="Cancel").click()
    expect(tab.get_by_text("Cancelled.")).to_be_visible()
    assert saved_models(workspace) == {}


def test_a_forest_learns_from_strokes_and_is_compared_with_the_others(tab, server, workspace, tmp_path):
    entry = Library(workspace, FIELDS).datasets()[0]
    field = prepared_field(entry)
    truth = field.table["gt_label"].to_numpy() == 1
    visit(tab, server, "train")
    tab.get_by_role("tab", name="Paint a forest").click()
    stage, rng = Stage(tab).wait(), np.random.default_rng(0)
    stage.click(*rng.choice(field.xy[truth], 5))
    stage.tool("Anything else")
    stage.click(*rng.choice(field.xy[~truth], 5))
    expect(stage.wait().status).to_contain_text("The forest marks")
    marked = stage.status.inner_text().split()[3]
    tab.get_by_role("button", name="Save and segment with it").click()
    expect(stage.status).to_contain_text(f"{marked} of {len(field):,} are membrane")
    forest = read_model(saved_models(workspace)["painted membrane"])
    assert np.mean((forest.predict(field).at(field) >= forest.threshold) == truth) > 0.75
    assert entry.decision(TRACING).edits == []

    visit(tab, server, "train")
    tab.get_by_role("tab", name="Compare methods").click()
    expect(tab.get_by_text("tested on 1 of 4 fields")).to_be_visible()
    tab.get_by_role("combobox", name="Methods").click()
    tab.get_by_role("option", name="painted membrane").click()
    tab.keyboard.press("Escape")
    settle(tab)
    tab.get_by_role("button", name="Compare", exact=True).click()
    expect(tab.get_by_text("tested on 1 of 3 fields")).to_be_visible()
    settle(tab)
    with zipfile.ZipFile(download(tab, "Report and tables", tmp_path)) as archive:
        scores = pd.read_csv(archive.open("scores.csv"), index_col="method")
    assert list(scores.index) == ["otsu", "forest", "shipped", "painted membrane"]
    assert scores["aucnpr"].idxmin() == "otsu"
    expect(tab.get_by_test_id("stTable")).to_contain_text(f"{scores.loc['forest', 'f1']:.3f}")

    visit(tab, server, "train")
    expect(tab.get_by_test_id("stTable")).to_contain_text("painted membrane")
    record_edits(entry, [Brush([(2000, 2000), (9000, 9000)], 900)])
    visit(tab, server, "train")
    expect(tab.get_by_text("have changed since the last comparison")).to_be_visible()
    expect(tab.get_by_test_id("stTable")).to_be_hidden()
