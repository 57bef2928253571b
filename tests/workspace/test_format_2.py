"""`samples/workspace-2` was written by version 0.2.0; the counts here are those that it gave."""

import shutil
from pathlib import Path

from engine.afm import ClusterSettings
from engine.smlm.annotation import label_mask
from engine.workspace.afm.maps import MAP
from engine.workspace.afm.states import states_slot
from engine.workspace.folder import Workspace
from engine.workspace.kinds import KINDS
from engine.workspace.library import Library
from engine.workspace.smlm.segmentations import SEGMENTED
from engine.workspace.smlm.tracings import is_done, labelled_field


def test_its_results_are_current_and_open_wherever_it_is_copied(tmp_path):
    workspace = Workspace(shutil.copytree(Path(__file__).parents[1] / "samples/workspace-2", tmp_path / "copy"))
    (stack,), (field,) = (Library(workspace, KINDS[kind]).datasets() for kind in ("stacks", "fields"))
    assert stack.load(states_slot(ClusterSettings(aligned=True))).sizes.tolist() == [40, 20]
    assert stack.load(MAP).history.origins == stack.record.history.origins
    assert is_done(field) and label_mask(labelled_field(field)).sum() == 29
    assert field.load(SEGMENTED).history.caption == "read → prepared → traced → segmented"
