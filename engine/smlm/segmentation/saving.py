"""A library field's segmentation: the user's corrections to its cells, and the table that the next step reads.

Corrections have a file of their own, so that they outlast preparing the field again.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from engine.errors import EXPECTED_FAILURES, describe, naming, reading
from engine.running.progress import Progress, silent
from engine.smlm.annotation import BACKGROUND, Tracing, labelled_field, read_tracing
from engine.smlm.field import Field
from engine.smlm.library import LibraryField, locked
from engine.smlm.segmentation.cells import Cells, apply_edits, find_cells
from engine.smlm.segmentation.edits import CellEdit, edits_from_records
from engine.smlm.segmentation.model import Model, Prediction
from engine.smlm.segmentation.pipeline import SegmentSettings, label_field, outlines_for
from engine.smlm.segmentation.regions import stored_edits
from engine.storing.files import from_record, write_record
from engine.storing.fingerprint import fingerprint

_CORRECTIONS, _RECEIPT = "corrections.json", "segmented.json"


@dataclass
class Corrections:
    edits: list[CellEdit]
    undone: list[CellEdit]

    def add(self, edit: CellEdit) -> None:
        self.edits.append(edit)
        self.undone.clear()

    def undo(self) -> None:
        if self.edits:
            self.undone.append(self.edits.pop())

    def redo(self) -> None:
        if self.undone:
            self.edits.append(self.undone.pop())


def read_corrections(entry: LibraryField, field: Field) -> Corrections:
    """The saved corrections or, until there are some, those that came with `field`, the prepared table."""
    if not (path := entry.folder / _CORRECTIONS).exists():
        return Corrections(list(stored_edits(field)), [])
    with naming(entry.name), reading(path, "corrections to cells"):
        record = from_record(path.read_bytes())
        return Corrections(*(list(edits_from_records(record[name])) for name in ("edits", "undone")))


@contextmanager
def changing_corrections(entry: LibraryField, field: Field) -> Iterator[Corrections]:
    """Yield the saved corrections to be changed, and save them."""
    with locked(entry.folder):
        corrections = read_corrections(entry, field)
        yield corrections
        write_record(vars(corrections), entry.folder / _CORRECTIONS)


def edits_for_seeds(cells: Cells, tracing: Tracing) -> list[CellEdit]:
    """What gives each traced cell seed a cell to itself, and leaves each background seed outside every cell."""
    edits, claimed = [], set()
    for kind in ("cell", BACKGROUND):
        seeds = tracing.seeds(kind)
        for (x, y), number in zip(seeds.tolist(), cells.raster.values_at(cells.image, seeds).tolist(), strict=True):
            if number in claimed or (kind == "cell" and not number):
                edits.append(CellEdit("add", (x, y)))
            if number and kind == BACKGROUND:
                edits.append(CellEdit("erase", (x, y)))
            elif number:
                claimed.add(number)
    return edits


@dataclass(frozen=True, eq=False)
class Draft:
    """What a model made of `field`, the prepared table of `entry`, before any correction.

    `model_key` is the model's fingerprint.
    """

    entry: LibraryField
    field: Field
    model: Model
    model_key: str
    settings: SegmentSettings
    maps: Prediction
    found: Cells

    def edits(self) -> list[CellEdit]:
        """Those saved now: the tracing's seeds, then the corrections."""
        seeded = edits_for_seeds(self.found, read_tracing(self.entry))
        return [*seeded, *read_corrections(self.entry, self.field).edits]

    def key(self) -> str:
        """It changes whenever `table` would."""
        tables = self.entry.version("prepared"), read_tracing(self.entry).key
        return fingerprint(tables, self.model_key, self.settings, self.edits())

    def table(self) -> Field:
        edits, field = self.edits(), labelled_field(self.entry, self.field)
        return label_field(field, self.maps, apply_edits(self.found, edits), self.model, self.settings, edits)

    def save(self) -> Field:
        """Keep the corrected table as the field's segmented step."""
        key, table = self.key(), self.table()
        version = self.entry.save("segmented", table).version()
        receipt = {"version": version, "key": key, "model": self.model.name, "settings": self.settings}
        write_record(receipt, self.entry.folder / _RECEIPT)
        return table


@dataclass(frozen=True)
class Receipt:
    """How the saved table was made: the `key` of its draft, and the name of its `model`."""

    key: str
    model: str
    settings: SegmentSettings


def read_receipt(entry: LibraryField) -> Receipt | None:
    """None if the field is not segmented now, or if nothing readable says how it was."""
    try:
        record = from_record((entry.folder / _RECEIPT).read_bytes())
        if record["version"] == entry.refreshed().versions.get("segmented"):
            return Receipt(record["key"], record["model"], SegmentSettings(**record["settings"]))
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def segment_all(
    entries: Sequence[LibraryField], model: Model, settings: SegmentSettings, *, progress: Progress = silent
) -> list[str]:
    """Segment and save each field with its own corrections; say in a line what became of each."""
    lines, model_key = [], fingerprint(model)
    for done, entry in enumerate(entries):
        progress(done / len(entries), f"Field {done + 1} of {len(entries)}: {entry.name}")
        try:
            with naming(entry.name):
                field = entry.read("prepared")
                maps = model.predict(field)
                found = find_cells(outlines_for(field, maps, model, settings), settings.smallest_cell_um2)
                table = Draft(entry, field, model, model_key, settings, maps, found).save()
            share, cells = table.table["membrane"].mean(), table.settings["segment"]["cells"]
            lines.append(f"{entry.name}: {share:.0%} {model.label}, {cells} cells.")
        except EXPECTED_FAILURES as error:
            lines.append(f"Not segmented. {describe(error)}")
    return lines
