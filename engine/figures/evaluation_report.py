"""An evaluation as files: tables, and one HTML page that needs no network and runs no script."""

from collections.abc import Sequence

from engine.figures.fields import as_data_url, with_scale_bar
from engine.figures.report import render_report
from engine.figures.segmentation import OUTCOMES, overlay_picture, precision_recall_figure, scores_table
from engine.figures.svg import to_svg
from engine.smlm.annotation.labels import label_mask
from engine.smlm.field import Field
from engine.smlm.methods import methods
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.evaluation import Evaluation
from engine.storing.files import as_bytes, to_record
from engine.storing.tables import write_csv

FILE_NAMES = ("scores.csv", "folds.csv", "curves.csv", "fields.csv", "curves.svg", "settings.json", "report.html")


def evaluation_files(evaluation: Evaluation, fields: Sequence[Field]) -> dict[str, bytes]:
    """The content of each of FILE_NAMES. `fields` are those that were given to `evaluate`."""
    tables = evaluation.scores(), evaluation.folds, evaluation.curves, evaluation.fields.drop(columns="given")
    curves = to_svg(precision_recall_figure(evaluation), 640)
    record = {"evaluate": evaluation.settings, "notes": evaluation.notes, "history": evaluation.history}
    texts = curves, to_record(record, indent=1), _report(evaluation, fields, curves)
    contents = [*(as_bytes(write_csv, table) for table in tables), *(text.encode(errors="replace") for text in texts)]
    return dict(zip(FILE_NAMES, contents, strict=True))


def _report(evaluation: Evaluation, fields: Sequence[Field], curves: str) -> str:
    def overlays(index: int) -> dict[str, str]:
        field = fields[index]
        truth, raster = label_mask(field, evaluation.settings.label), Raster.fitting(field.extent, 640)
        pictures = {
            name: overlay_picture(field, truth, calls[index], raster) for name, calls in evaluation.calls.items()
        }
        return {name: as_data_url(with_scale_bar(picture, raster)) for name, picture in pictures.items()}

    tested = evaluation.fields.loc[evaluation.fields["set"] == "test", "given"]
    settings = evaluation.settings
    return render_report(
        "evaluation.html",
        title=f"Finding {settings.label}: methods compared",
        methods=methods(evaluation.history),
        history=to_record({"history": evaluation.history}),
        evaluation=evaluation,
        scores=scores_table(evaluation),
        curves=curves,
        outcomes=OUTCOMES,
        overlays=[(fields[index].source, overlays(index)) for index in tested],
    )
