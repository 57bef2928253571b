"""An analysis as one HTML file that needs no network and runs no script, and its figures as SVG files."""

import zipfile
from collections.abc import Callable
from functools import cached_property

import pandas as pd

from engine.figures.analysis import colocalisation, tables
from engine.figures.analysis.clusters import paired_figure, pooled_figure
from engine.figures.analysis.curves import channel_pairs, cross_figure, radial_figure, ripley_figure
from engine.figures.analysis.maps import cell_map
from engine.figures.analysis.superplots import effects_figure, superplot
from engine.figures.report import render_report
from engine.figures.style import PlainFigure
from engine.figures.svg import to_svg
from engine.smlm.analysis import Analysis
from engine.smlm.analysis.colocalisation_findings import meeting_findings, of_pair
from engine.smlm.analysis.design import conditions_of
from engine.smlm.analysis.headline import findings
from engine.smlm.analysis.settings import MEASURES, MEMBRANE, MERGED
from engine.smlm.analysis.wording import accounting_notes, blinks_note, clustering_notes
from engine.smlm.methods import methods
from engine.storing.files import Target, safe_name, to_record, writing

_LIBRARIES = ("numpy", "scipy", "numba", "pandas")
_MOST_MEETING_MAPS = 3  # each has thousands of dots; the page maps any field


class _Section:
    """One channel's part of a report. Figures are SVG text by name."""

    def __init__(self, analysis: Analysis, channel: str) -> None:
        analysis = analysis.of_channel(channel)
        paired, conditions = analysis.paired_tests, analysis.condition_tests
        self.title = "All channels merged" if channel == MERGED else channel
        self.findings, self.notes = findings(analysis), clustering_notes(analysis)
        self.conditions = tables.conditions_table(conditions)
        self.cells = tables.short_table(analysis.cells, tables.CELL_COLUMNS)
        self.tests = [
            ("Within each cell", tables.PAIRED_NOTE, tables.paired_table(paired)),
            ("All clusters pooled", tables.POOLED_NOTE, tables.pooled_table(analysis.pooled_tests)),
        ]

        def drawn(figures: dict[str, PlainFigure]) -> dict[str, str]:
            return {name if channel == MERGED else f"{channel}-{name}": to_svg(each) for name, each in figures.items()}

        kinds: dict[str, Callable[[Analysis, str], PlainFigure]]
        kinds = {"cells": paired_figure} if len(analysis.cells) > 1 else {}  # one dot shows nothing
        kinds |= {"pooled": pooled_figure}
        self.cluster_figures = drawn(
            {f"{measure}-{kind}": draw(analysis, measure) for measure in MEASURES for kind, draw in kinds.items()}
        )
        compared = {"conditions": superplot, "effects": effects_figure} if len(conditions) else {}
        self.condition_figures = drawn(
            {f"{measure}-{kind}": draw(analysis, measure) for measure in MEASURES for kind, draw in compared.items()}
        )
        self.blinks_note = blinks_note(analysis)
        self.pair_figures = drawn({"radial": radial_figure(analysis), "ripley": ripley_figure(analysis)})


class _Meeting:
    """One pair of channels' part of a report."""

    def __init__(self, analysis: Analysis, pair: tuple[str, str]) -> None:
        self.title, stem = " with ".join(pair), "-".join(pair)
        self.findings = meeting_findings(analysis, pair)
        self.tests = colocalisation.tests_table(of_pair(analysis.colocalisation_tests, pair))
        self.figures = {f"cross-{stem}": to_svg(cross_figure(analysis, pair))}
        for field in of_pair(analysis.blocks, pair)["field"].unique()[:_MOST_MEETING_MAPS]:
            self.figures[f"meetings-{stem}-{field}"] = to_svg(colocalisation.meeting_map(analysis, field, pair))


class Report:
    """The figures and words about an analysis, drawn once for any number of outputs."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self.history = analysis, analysis.history
        self._sections = [_Section(analysis, channel) for channel in analysis.channels]
        self._meetings = [_Meeting(analysis, pair) for pair in channel_pairs(analysis)]
        self._maps = {}
        for field, outlines in analysis.outlines.groupby("field", sort=False):
            analysed = analysis.cells.loc[analysis.cells["field"] == field, "cell"]
            left_out = set(outlines["cell"].unique()) - set(analysed)
            self._maps[f"map-{field}"] = to_svg(cell_map(outlines, title=field, left_out=left_out))

    @cached_property
    def figures(self) -> dict[str, str]:
        """SVG text by file name."""
        groups = [(each.condition_figures, each.cluster_figures, each.pair_figures) for each in self._sections]
        others = (*(each.figures for each in self._meetings), self._maps)
        drawings = [item for group in [*groups, others] for figures in group for item in figures.items()]
        return {f"{number:02}-{safe_name(name)}.svg": svg for number, (name, svg) in enumerate(drawings, 1)}

    def html(self) -> str:
        analysis = self._analysis
        settings = {
            name: str(value) for name, value in vars(analysis.settings).items() if value is not None and name != "model"
        }
        return render_report(
            "analysis.html",
            title=_title(analysis),
            notes=[
                *(f"{name} is not analysed: {why}" for name, why in analysis.held_back),
                *accounting_notes(analysis),
                *self.history.notes,
            ],
            sections=self._sections,
            fields=tables.accounting_table(analysis),
            maps=self._maps,
            methods=methods(analysis.history),
            settings=pd.DataFrame([settings]),
            history=to_record({"history": self.history}),
            libraries=_LIBRARIES,
            controls_note=tables.CONTROLS_NOTE,
            conditions_note=f"{tables.SUPERPLOT_NOTE} {tables.CONDITIONS_NOTE}",
            meetings=self._meetings,
            meeting_notes=[colocalisation.CROSS_NOTE, colocalisation.MAP_NOTE, colocalisation.TESTS_NOTE],
        )


def _title(analysis: Analysis) -> str:
    if len(conditions_of(analysis.fields)) > 1:
        return "Clustering by condition"
    return "Clustering" + " in membranes and cell interiors" * bool((analysis.cells["region"] == MEMBRANE).any())


def write_report(report: Report | Analysis, target: Target) -> None:
    """Write the self-contained HTML file."""
    text = _as_report(report).html()
    with writing(target) as file:
        file.write(text.encode())


def write_figures(report: Report | Analysis, target: Target) -> None:
    """Write a ZIP file of the report's figures as SVG."""
    with writing(target) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, svg in _as_report(report).figures.items():
            archive.writestr(name, svg)


def _as_report(report: Report | Analysis) -> Report:
    return report if isinstance(report, Report) else Report(report)
