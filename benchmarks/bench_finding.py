"""Whether the twelve real fields show larger and longer clusters at the membrane, and how much density explains."""

from benchmarks.bench_clusters import real_fields
from benchmarks.timing import print_table
from engine.smlm.analysis import PAPER, analyse, compare_paired, compare_pooled
from engine.smlm.segmentation import segment

COLUMNS = {
    "Observed, by cell": ("observed", "cell"),
    "Observed, by field": ("observed", "field"),
    "Density alone": ("scattered", "cell"),
    "Beyond density": ("observed / scattered", "cell"),
    "Random points": ("random", "cell"),
}


def rows(regions, fields):
    analysis = analyse(fields, PAPER)
    pooled = compare_pooled(analysis).set_index("measure")
    paired = {(row.measure, row.pattern, row.unit): row for row in compare_paired(analysis).itertuples()}
    for measure in ("localisations", "length_nm"):
        medians = "{membrane_median:.0f} against {interior_median:.0f}".format(**pooled.loc[measure])
        tests = [paired[measure, *column] for column in COLUMNS.values()]
        ratios = (f"{test.ratio:.2f} ({test.ratio_low:.2f} to {test.ratio_high:.2f})" for test in tests)
        yield f"{regions}, {tests[0].n} cells", measure, medians, *ratios


def main():
    fields = real_fields()
    segmented = [segment(field) for field in fields]
    traced = [field.with_columns(membrane=field.table["gt_label"].to_numpy()) for field in segmented]
    table = [
        *rows("Authors' tracing and cells", fields),
        *rows("Authors' tracing, the model's cells", traced),
        *rows("The model's membranes and cells", segmented),
    ]
    print_table(["Regions", "Measure", "Pooled medians", *COLUMNS], table)


if __name__ == "__main__":
    main()
