"""The app where the training libraries have no wheels."""

from playwright.sync_api import expect

from tests.browser.harness import Server, choose, settle, visit
from tests.tasks import hiding


def test_pages_work_and_only_training_says_what_it_lacks(tab, tmp_path):
    environment = hiding(tmp_path / "hidden", "torch", "cellpose", "tensorflow", "keras", "pystackreg")
    with Server(tmp_path / "workspace", env=environment) as server:
        for address in ("segment", "clustering"):
            visit(tab, server, address)
            expect(tab.get_by_test_id("stAlertContentError")).to_have_count(0)
        choose(tab, "Method", "HDSC")
        settle(tab)
        tab.get_by_role("button", name="Train", exact=True).click()
        expect(tab.get_by_text("needs TensorFlow")).to_be_visible()

        visit(tab, server, "train")
        tab.get_by_role("button", name="Train", exact=True).click()
        expect(tab.get_by_text("needs PyTorch")).to_be_visible()
