"""Any order of adding, preparing, tracing, segmenting, correcting, reading again, deleting and restarting.

`Expected` follows what a user would expect, and knows nothing of how the workspace tells what is current.
"""

import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from engine.errors import InputError
from engine.smlm.analysis import FieldAnalyser
from engine.smlm.annotation import Brush
from engine.smlm.preparation import PrepareSettings
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.analysing import DividedField, analysed_field
from engine.workspace.smlm.fields import PREPARED
from engine.workspace.smlm.kind import FIELDS
from engine.workspace.smlm.preparations import prepare_field
from engine.workspace.smlm.segmentations import CONDITION, SEGMENTED, Condition
from engine.workspace.smlm.segmenting import segment_field
from engine.workspace.smlm.tracings import TRACING, record_edits
from tests.workspace.rooms import OTSU, PIXEL_NM, click, draft_of, middle, rooms_of, write_rooms

ROOMS, WHICH = st.integers(0, 2), st.integers(0, 1)


@dataclass
class Expected:
    """`prepared` and `segmented` are the inputs that each was last made from."""

    id: str
    strokes: int = 0
    pixel_nm: int = PIXEL_NM
    picked: frozenset = frozenset()
    left_out: set = field(default_factory=set)
    condition: str = ""
    prepared: tuple | None = None
    segmented: tuple | None = None

    @property
    def inputs(self):
        return self.pixel_nm, self.prepared, self.strokes

    @property
    def has_table(self):
        return self.prepared is None or self.prepared[0] == self.pixel_nm

    @property
    def is_segmented(self):
        return self.segmented == self.inputs


class Sequences(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.library = Library(Workspace(self.folder / "workspace"), FIELDS)
        self.fields, self.left_strokes = {}, {}

    def teardown(self):
        shutil.rmtree(self.folder)

    def one(self, which):
        expected = list(self.fields.values())[which % len(self.fields)]
        return expected, self.library.find(expected.id)

    @initialize()
    def start(self):
        self.add(0)

    @rule(seed=WHICH)
    def add(self, seed):
        options = {} if seed in self.fields else {"unit": "px", "pixel_nm": PIXEL_NM}
        dataset = self.library.add([write_rooms(self.folder / f"rooms{seed}.csv", seed)], options)
        self.fields.setdefault(seed, Expected(dataset.id, self.left_strokes.pop(seed, 0)))

    @rule(which=WHICH, group_nm=st.sampled_from([20.0, 30.0]))
    def prepare(self, which, group_nm):
        expected, dataset = self.one(which)
        prepare_field(dataset, PrepareSettings(group_nm=group_nm))
        expected.prepared = expected.pixel_nm, group_nm

    @rule(which=WHICH, room=ROOMS)
    def trace(self, which, room):
        expected, dataset = self.one(which)
        record_edits(dataset, [Brush([middle(room)], 300)])
        expected.strokes += 1

    @rule(which=WHICH)
    def segment(self, which):
        expected, dataset = self.one(which)
        if expected.has_table:
            segment_field(dataset, OTSU)
            expected.segmented = expected.inputs
        else:
            with pytest.raises(InputError, match="prepare it again"):
                segment_field(dataset, OTSU)

    @rule(which=WHICH, room=ROOMS)
    def correct(self, which, room):
        expected, dataset = self.one(which)
        if expected.has_table:
            click(draft_of(dataset), middle(room, expected.pixel_nm))
            expected.picked, expected.segmented = expected.picked ^ {room}, expected.inputs

    @rule(which=WHICH, room=ROOMS, condition=st.sampled_from(["control", "treated"]))
    def decide_on_the_analyse_page(self, which, room, condition):
        expected, dataset = self.one(which)
        dataset.decide(CONDITION, lambda _: Condition(condition))
        expected.condition = condition
        if expected.is_segmented and room in (expected.picked or {room}):
            divided = DividedField(dataset, FieldAnalyser(analysed_field(dataset), "field"))
            divided.leave_out(divided.analyser.cell_at(middle(room, expected.pixel_nm)), room not in expected.left_out)
            expected.left_out ^= {room}

    @rule(which=WHICH, pixel_nm=st.sampled_from([PIXEL_NM, 130]))
    def read_again(self, which, pixel_nm):
        expected, dataset = self.one(which)
        self.library.read_again(dataset, {"unit": "px", "pixel_nm": pixel_nm})
        expected.pixel_nm = pixel_nm

    @rule(which=WHICH)
    def redo(self, which):
        expected, dataset = self.one(which)
        self.library.redo(dataset)
        expected.prepared = expected.prepared and (expected.pixel_nm, expected.prepared[1])
        expected.segmented = expected.segmented and expected.inputs

    @rule(which=WHICH, add_again=st.booleans())
    def delete(self, which, add_again):
        seed = list(self.fields)[which % len(self.fields)]
        expected = self.fields.pop(seed)
        self.library.delete(expected.id)
        self.left_strokes[seed] = expected.strokes
        if add_again or not self.fields:
            self.add(seed)

    @rule()
    def restart(self):
        """In another folder, so that nothing in memory can stand in for what is saved."""
        root = self.library.workspace.root
        self.library = Library(Workspace(root.rename(root.with_name(f"{root.name}+"))), FIELDS)

    @invariant()
    def nothing_out_of_date_is_current_and_no_decision_is_lost(self):
        datasets = {dataset.id: dataset for dataset in self.library.datasets()}
        assert datasets.keys() == {expected.id for expected in self.fields.values()}
        for expected in self.fields.values():
            dataset = datasets[expected.id]
            assert len(dataset.decision(TRACING).edits) == expected.strokes
            assert dataset.decision(CONDITION).name == expected.condition
            assert bool(dataset.result(PREPARED)) == bool(expected.prepared and expected.has_table)
            assert bool(dataset.result(SEGMENTED)) == expected.is_segmented
            if expected.is_segmented:
                self.check_cells(expected, dataset)
            elif expected.segmented or not expected.has_table:
                with pytest.raises(InputError, match=dataset.name):
                    analysed_field(dataset)

    def check_cells(self, expected, dataset):
        segmented = analysed_field(dataset)
        divided, chosen = DividedField(dataset, FieldAnalyser(segmented, "field")), expected.picked or {0, 1, 2}
        assert segmented.bounds[1] == pytest.approx(155 * expected.pixel_nm, rel=0.01)
        assert rooms_of(segmented.table, divided.analyser.cell_sizes) == chosen
        assert rooms_of(segmented.table, divided.left_out()) == expected.left_out & chosen


TestSequences = Sequences.TestCase
TestSequences.settings = settings(
    max_examples=12, stateful_step_count=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
