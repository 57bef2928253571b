"""A diagnosis with its shapes, as sentences and as files."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from engine.afm.formats import write_stack
from engine.afm.methods import methods
from engine.afm.movies.levelling import level
from engine.afm.movies.screening import describe_left_out
from engine.afm.noise import robust_spread
from engine.afm.recorded import TIP_STUDIED
from engine.afm.spoilt_frames import screened, spoilt_frames
from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.diagnosis import diagnose_tip
from engine.afm.tips.faults import AT_REST
from engine.afm.tips.findings import Stretch, TipDiagnosis
from engine.afm.tips.shape import TipShape, reconstruct_tips
from engine.afm.tips.survey import on_support, spread_over
from engine.errors import naming
from engine.history import History
from engine.storing.files import Writers, write_folder, write_record

RECORD = "tip.json"
_BOUND = "A radius is an upper bound: a sharper tip on a rounder sample gives the same images."


@dataclass(frozen=True, eq=False)
class TipReport:
    """The `diagnosis` of a stack's tip, and for each of its stretches one of `shapes`, or None if it shows none."""

    diagnosis: TipDiagnosis
    shapes: tuple[TipShape | None, ...]
    source: str = ""
    notes: tuple[str, ...] = ()
    history: History = field(kw_only=True)

    @property
    def sentences(self) -> tuple[str, ...]:
        """One for each stretch."""
        return tuple(map(_sentence, self.diagnosis.stretches, self.shapes))


def study_tip(stack: Stack) -> TipReport:
    """Diagnose the tip and reconstruct its shape in each stretch. Frames that are not level are levelled first."""
    notes: tuple[str, ...] = ()
    with naming(stack.source):
        if spoilt := spoilt_frames(stack):  # streaks pass for a second apex
            stack, notes = screened(stack, spoilt), (describe_left_out(spoilt, len(stack)),)
        if _is_tilted(stack.without_left_out()):
            stack, notes = level(stack), (*notes, "The frames were not level, so they were levelled first.")
        diagnosis = diagnose_tip(stack)
        shapes = reconstruct_tips(stack, diagnosis)
    # The opening places an apex more finely than the diagnosis does, and the two should be reported alike.
    stretches = tuple(
        replace(stretch, second_apex=shape.second_apex) if shape else stretch
        for stretch, shape in zip(diagnosis.stretches, shapes, strict=True)
    )
    diagnosis, notes = replace(diagnosis, stretches=stretches), notes + (_BOUND,) * any(shapes)
    findings = list(map(_sentence, stretches, shapes))
    history = stack.history.then(TIP_STUDIED, notes=notes, findings=findings, **stack.frame_counts)
    return TipReport(diagnosis, shapes, stack.source, notes, history=history)


def report_names(folder: Path) -> list[str]:
    """The names of `write_report` that could be taken in `folder`, before the number of tips is known."""
    return [RECORD, *sorted(path.name for path in folder.glob("tip_*.tif") if path.stem[4:].isdecimal())]


def report_files(report: TipReport) -> Writers:
    """What writes tip.json and, for each stretch that shows a shape, tip_N.tif, counting from 0."""
    tips: list[dict[str, Any]] = []
    files: Writers = {}
    for number, (stretch, shape) in enumerate(zip(report.diagnosis.stretches, report.shapes, strict=True)):
        tips.append(_entry(stretch, shape) | {"image": shape and f"tip_{number}.tif"})
        if shape:
            image = replace(shape.image, settings={"tip": tips[-1]}, recorded=report.history)
            files[f"tip_{number}.tif"] = partial(write_stack, image)
    record: dict[str, Any] = {"source": report.source, "tips": tips, "notes": [*report.sentences, *report.notes]}
    record |= {"methods": methods(report.history), "history": report.history}
    return {**files, RECORD: partial(write_record, record)}


def write_report(report: TipReport, folder: Path) -> None:
    write_folder(report_files(report), folder)


def _entry(stretch: Stretch, shape: TipShape | None) -> dict[str, Any]:
    apex, fall = stretch.second_apex, stretch.parachuting
    return {
        "first_frame": stretch.first_frame,
        "apexes": shape and 1 + (apex is not None),
        "radius_nm": shape and round(shape.tip.radius_nm, 2),
        "radius_is_upper_bound": shape is not None,
        "half_angle_deg": shape and round(shape.tip.half_angle_deg, 1),
        "touched_depth_nm": shape and round(shape.depth_nm, 2),
        "second_apex": apex and {name: round(nm, 2) for name, nm in apex._asdict().items()},
        "parachuting": fall and {"slope": round(fall.slope, 3), "direction": fall.direction},
        "cannot_tell": stretch.doubt or None,
    }


def _sentence(stretch: Stretch, shape: TipShape | None) -> str:
    start = f"From frame {stretch.first_frame}:"
    if shape is None:
        return f"{start} the data cannot tell, as {why_no_shape(stretch)}."
    found = stretch.faults or ("one apex" if not stretch.doubt else "no fault is established")
    doubt = f"; {stretch.doubt}" if stretch.doubt else ""
    like = ". The images may show a double tip" * stretch.suspect
    return f"{start} a radius of at most {shape.tip.radius_nm:.1f} nm; {found}{doubt}{like}."


def why_no_shape(stretch: Stretch) -> str:
    blunt = "nothing in the frames is sharp enough to set a limit"
    return blunt if stretch.doubt in ("", AT_REST) else stretch.doubt


def _is_tilted(stack: Stack) -> bool:
    """Whether opposite edges of the frames differ by a good share of the relief, always the same way."""
    if min(stack.heights.shape[1:]) < thresholds.SMALLEST_SIDE:
        return False
    heights = on_support(stack.heights[spread_over(np.arange(len(stack)), thresholds.SURVEYED_FRAMES)])
    tilts = (heights[:, 0] - heights[:, -1], heights[:, :, 0] - heights[:, :, -1])
    tilt = max(abs(float(np.median(each))) - robust_spread(each - np.median(each)) for each in tilts)
    return tilt > thresholds.TILT * float(np.median(heights.max(axis=(1, 2))))
