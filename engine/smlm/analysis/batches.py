"""Analysing many fields, in memory or from file to file."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from engine.errors import printable
from engine.running.batch import run_each
from engine.running.parallel import over_cores
from engine.running.progress import Progress, silent
from engine.smlm.analysis.archive import write_analysis
from engine.smlm.analysis.clustered import CLUSTERED_WRITERS
from engine.smlm.analysis.labelling import learnt_from
from engine.smlm.analysis.matching import Reduction, matched, measure_reduced
from engine.smlm.analysis.results import Analysis, combine
from engine.smlm.analysis.settings import DEFAULTS, AnalysisSettings
from engine.smlm.analysis.survey import FieldAnalyser
from engine.smlm.field import Field
from engine.smlm.formats import read_field
from engine.smlm.mixture.blinking import Patch


def analyse(
    fields: Field | Iterable[Field] | Mapping[str, Field],
    settings: AnalysisSettings = DEFAULTS,
    *,
    conditions: Mapping[str, str] | None = None,
    replicates: Mapping[str, object] | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Analysis:
    """Compare the membrane and the interior of each cell, in one field or several.

    A field is named by its key in a mapping, or else by its source; `conditions` and `replicates` give each name
    its own; fields of different conditions that share a replicate are paired.
    """
    named = (
        dict(fields) if isinstance(fields, Mapping) else _name_fields([fields] if isinstance(fields, Field) else fields)
    )
    each = partial(run_each, items=list(named.items()), unit="fields", executor=executor, progress=progress)
    if settings.must_learn and len(named) > 1:
        settings = learnt_from((outcome.result() for outcome in each(_sample_named)), settings)
    outcomes = each(partial(_analyse_named, settings))
    # A comparison that lacks a field would pass for the whole, so a failure is raised.
    analysis = combine([outcome.result() for outcome in outcomes]).with_conditions(conditions or {}, replicates)
    return with_matching(analysis, named, executor=executor, progress=progress)


def with_matching(
    analysis: Analysis,
    sources: Mapping[str, Field | Path],
    *,
    cells: Collection[int] | None = None,
    table_options: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Analysis:
    """Match its conditions in movie length and density, going back to the fields or their files, by name."""

    def remeasure(jobs: list[tuple[str, Reduction]]) -> list[pd.DataFrame]:
        task = partial(_measure_reduced, analysis.settings, cells, table_options)
        items = [(sources[name], reduction) for name, reduction in jobs]
        return [each.result() for each in run_each(task, items, unit="fields", executor=executor, progress=progress)]

    return matched(analysis, remeasure)


def learnt_from_files(
    sources: Sequence[Path],
    settings: AnalysisSettings,
    *,
    cells: Collection[int] | None = None,
    table_options: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> AnalysisSettings:
    """The settings with one model for all these tables. A bad one is passed over, as `analyse_file` will name it."""
    sources = list({source.resolve(): source.absolute() for source in sources}.values())
    if not settings.must_learn or len(sources) == 1:  # a lone field learns the same as it is analysed
        return settings
    outcomes = run_each(partial(_sample_file, cells, table_options), sources, executor=executor, progress=progress)
    return learnt_from((outcome.value or () for outcome in outcomes), settings)


def analyse_file(
    source: Path,
    target: Path,
    *clustered: Path,
    settings: AnalysisSettings = DEFAULTS,
    cells: Collection[int] | None = None,
    table_options: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """One step of a batch: analyse a table, save the result and say what was found.

    `clustered` are where each localisation's cluster goes, one for each of `CLUSTERED_WRITERS`.
    """
    field = read_field(source, progress=progress, **(table_options or {}))
    survey, notes = FieldAnalyser(field, target.name.rsplit(".", 2)[0], cells), field.notes
    del field  # the survey has what it needs, and the table may be large
    analysis = survey.analyse(settings, progress)
    write_analysis(analysis, target)
    if clustered:
        table = survey.clustered(analysis.settings)
        writers = list(zip(CLUSTERED_WRITERS.values(), clustered, strict=True))
        over_cores(lambda index, _: writers[index][0](table, writers[index][1]), len(writers), chunk=1)
    merged = analysis.of_channel()
    found = merged.cells["cell"]
    return {"cells": found[found > 0].nunique(), "clusters": len(merged.clusters), "notes": notes}


def _measure_reduced(
    settings: AnalysisSettings,
    cells: Collection[int] | None,
    table_options: Mapping[str, Any] | None,
    item: tuple[Field | Path, Reduction],
) -> pd.DataFrame:
    source, reduction = item
    field = source if isinstance(source, Field) else read_field(source, **(table_options or {}))
    return measure_reduced(field, reduction, settings, cells)


def _sample_file(cells: Collection[int] | None, table_options: Mapping[str, Any] | None, source: Path) -> list[Patch]:
    return FieldAnalyser(read_field(source, **(table_options or {})), source.name, cells).sample()


def _sample_named(item: tuple[str, Field]) -> list[Patch]:
    return FieldAnalyser(item[1], item[0]).sample()


def _analyse_named(settings: AnalysisSettings, item: tuple[str, Field]) -> Analysis:
    return FieldAnalyser(item[1], item[0]).analyse(settings)


def _name_fields(fields: Iterable[Field]) -> dict[str, Field]:
    named: dict[str, Field] = {}
    for field in fields:
        stem = printable(Path(field.source).stem) or "field"
        choices = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        named[next(name for name in choices if name not in named)] = field
    return named
