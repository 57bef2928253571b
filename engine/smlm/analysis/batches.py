"""Analysing many fields, in memory or from file to file."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

from engine.errors import printable
from engine.running.batch import run_each
from engine.running.progress import Progress, silent
from engine.smlm.analysis.results import Analysis, combine, write_analysis
from engine.smlm.analysis.settings import DEFAULTS, AnalysisSettings
from engine.smlm.analysis.survey import FieldAnalyser
from engine.smlm.field import Field
from engine.smlm.formats import read_field


def analyse(
    fields: Field | Iterable[Field] | Mapping[str, Field],
    settings: AnalysisSettings = DEFAULTS,
    *,
    conditions: Mapping[str, str] | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Analysis:
    """Compare the membrane and the interior of each cell, in one field or several.

    A field is named by its key in a mapping, or else by its source; `conditions` gives a condition for each name.
    """
    named = (
        dict(fields) if isinstance(fields, Mapping) else _name_fields([fields] if isinstance(fields, Field) else fields)
    )
    task = partial(_analyse_named, settings)
    outcomes = run_each(task, list(named.items()), unit="fields", executor=executor, progress=progress)
    # A comparison that lacks a field would pass for the whole, so a failure is raised.
    return combine([outcome.result() for outcome in outcomes]).with_conditions(conditions or {})


def analyse_file(
    source: Path,
    target: Path,
    *,
    settings: AnalysisSettings = DEFAULTS,
    cells: Collection[int] | None = None,
    table_options: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """One step of a batch: analyse a table, save the result and say what was found."""
    field = read_field(source, progress=progress, **(table_options or {}))
    survey, notes = FieldAnalyser(field, target.name.rsplit(".", 2)[0], cells), field.notes
    del field  # the survey has what it needs, and the table may be large
    analysis = survey.analyse(settings, progress)
    write_analysis(analysis, target)
    merged = analysis.of_channel()
    found = merged.cells["cell"]
    return {"cells": found[found > 0].nunique(), "clusters": len(merged.clusters), "notes": notes}


def _analyse_named(settings: AnalysisSettings, item: tuple[str, Field]) -> Analysis:
    return FieldAnalyser(item[1], item[0]).analyse(settings)


def _name_fields(fields: Iterable[Field]) -> dict[str, Field]:
    named: dict[str, Field] = {}
    for field in fields:
        stem = printable(Path(field.source).stem) or "field"
        choices = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        named[next(name for name in choices if name not in named)] = field
    return named
