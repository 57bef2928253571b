import numpy as np
import pandas as pd
from playwright.sync_api import expect

from engine.smlm.preparation import PrepareSettings
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.fields import prepared_field
from engine.workspace.smlm.kind import FIELDS
from engine.workspace.smlm.preparations import prepare_field
from tests.browser.harness import settle, visit


def add_field(library, name, seed):
    rows = pd.DataFrame(np.random.default_rng(seed).uniform(0, 100, (500, 2)), columns=["x [px]", "y [px]"])
    paths = library.workspace.store_uploads([(name, rows.to_csv(index=False).encode())])
    return prepare_field(library.add(paths, {"pixel_nm": 100}), PrepareSettings())


def press(tab, name):
    tab.get_by_role("button", name=name).locator("visible=true").first.click()
    settle(tab)


def test_a_field_is_renamed_corrected_redone_and_deleted(server, tab):
    library = Library(Workspace(server.workspace), FIELDS)
    field, damaged = add_field(library, "*day 1*.csv", 0), add_field(library, "other.csv", 1)
    (damaged.folder / "dataset.json").write_text("{")
    width = prepared_field(field).bounds[1]
    visit(tab, server, "workspace")
    expect(tab.get_by_text(f"The field {damaged.id} is skipped")).to_be_visible()
    card = tab.locator(f".st-key-dataset-fields-{field.id}")
    press(tab, "Details")

    press(tab, "Rename")
    tab.get_by_role("textbox", name="Name").fill("**control**")
    press(tab, "Save the name")
    expect(card).to_contain_text("**control**")
    tab.keyboard.press("Escape")

    press(tab, "How it was read")
    pixel = tab.get_by_role("spinbutton", name="Camera pixel (nm)")
    expect(pixel).to_have_value("100")
    pixel.fill("160")
    press(tab, "Read again")
    expect(card).to_contain_text("Out of date: its reading changed")
    tab.keyboard.press("Escape")
    press(tab, "Redo what is out of date in 1 dataset")
    expect(card.get_by_role("link", name="Show")).to_be_visible()
    assert np.isclose(prepared_field(field.refreshed()).bounds[1], 1.6 * width)

    card.get_by_role("button", name="Delete").click()
    expect(tab.get_by_text("its upload, and cannot be undone. What stays: your own file")).to_be_visible()
    press(tab, "Delete **control**")
    expect(card).to_have_count(0)
    assert not field.folder.exists() and not field.files[0].exists()


def test_an_address_that_names_what_the_visitor_lacks_says_so(server, tab):
    for address in ("view?field=theirs-123", "lafm?stack=stacks/theirs-123", "particles?movie=theirs-123"):
        visit(tab, server, address)
        expect(tab.get_by_test_id("stAlertContentWarning").first).to_contain_text("not in your workspace")
