"""Conditions, replicates, matching, and what the headline makes of them."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from scipy import stats

from benchmarks.known_experiments import days, experiment, pellet
from engine.errors import InputError
from engine.figures.analysis.superplots import effects_figure, superplot
from engine.paths import APP_FOLDER
from engine.smlm import Field, read_field
from engine.smlm.analysis import PAPER, FieldAnalyser, analyse, read_analysis, write_analysis
from engine.smlm.analysis.conditions import LABELLING, STANDS
from engine.smlm.analysis.headline import findings
from engine.smlm.analysis.inference import holm, two_groups
from engine.smlm.analysis.wording import accounting_notes
from engine.smlm.methods import methods
from tests.smlm.patterns import field_of, thomas


def analysed(samples, settings=PAPER):
    conditions, replicates, tables = (
        {str(n): each for n, each in enumerate(part)} for part in zip(*samples, strict=True)
    )
    fields = {name: Field(table) for name, table in tables.items()}
    return analyse(fields, settings, conditions=conditions, replicates=replicates)


def size_row(analysis):
    return analysis.condition_tests.query("measure == 'localisations'").iloc[0]


@pytest.fixture(scope="module")
def by_day():
    return analysed(days(0, 2.5, replicates=4))


def test_shared_replicates_are_paired_as_scipy_pairs_the_wide_table(by_day):
    logs = np.log(by_day.cells["typical_localisations"]).groupby([by_day.cells["condition"], by_day.cells["replicate"]])
    wide = by_day.prism.set_index("replicate").filter(like="localisations")
    np.testing.assert_allclose(np.log(wide), logs.mean().unstack().T)
    expected, row = stats.ttest_rel(*np.log(wide).to_numpy().T[::-1]), size_row(by_day)
    assert (row.unit, row.test, row.n, row.reference) == ("replicate", "paired t", 4, "control")
    np.testing.assert_allclose(
        [row.p, row.ratio_low, row.ratio_high], [expected.pvalue, *np.exp(expected.confidence_interval())]
    )
    assert row.p < row.p_adjusted < 0.05
    assert "paired by replicate" in methods(by_day.history) and "nothing to compare" not in " ".join(findings(by_day))


@pytest.mark.parametrize(
    ("others", "test", "n"), [("abcd", "paired t", 4), ("abcx", "paired t", 3), ("axyz", "Welch t", 4)]
)
def test_partly_shared_replicates_keep_their_coverage(others, test, n):
    rng = np.random.default_rng(0)
    days = pd.DataFrame(rng.normal(0, 0.2, (7, 2000)), list("abcdxyz"))
    tests = two_groups(*(days.loc[list(own)] + rng.normal(0, 0.1, (4, 2000)) for own in ("abcd", others)))
    assert set(tests["test"]) == {test} and set(tests["n"]) == {n}
    assert 0.93 < ((tests["ratio_low"] < 1) & (tests["ratio_high"] > 1)).mean() < 0.985


def test_holm_steps_down_and_passes_over_blanks():
    np.testing.assert_allclose(holm(pd.Series([0.04, np.nan, 0.01, 0.03, 0.6])), [0.09, np.nan, 0.04, 0.09, 0.6])


def test_spellings_are_one_label_and_what_cannot_be_tested_is_said(by_day):
    names = by_day.fields["field"].tolist()
    conditions = dict(zip(names, ["Control", " control", "drug", "DRUG", "other", "drug"], strict=False))
    replicates = dict(zip(names, ["1", 2, "01", 2.0, "1"], strict=False))
    analysis = by_day.with_conditions(conditions, replicates)
    rows = analysis.condition_tests.query("measure == 'localisations'")
    assert rows[["condition", "reference", "test", "n"]].values.tolist() == [
        ["drug", "Control", "paired t", 2],
        ["other", "Control", "Welch t", 1],
        ["other", "drug", "Welch t", 1],
    ]
    said = " ".join(findings(analysis))
    assert "too few replicates to test other against Control" in said and "1 field without a replicate" in said
    assert f"{len(names) - 6} fields without a condition" in said
    with pytest.raises(InputError, match="no field called nowhere"):
        by_day.with_conditions({"nowhere": "control"})


def test_a_design_that_is_half_typed_in_cannot_tell(by_day):
    first, second = by_day.fields["field"][:2]
    analysis = by_day.with_conditions({first: "control", second: "treated"}, {first: "day 1"})
    assert "cannot tell" in findings(analysis)[0] and len(analysis.condition_tests) == 0
    assert analysis.prism["replicate"].tolist() == ["day 1"] and "Conditions were" not in methods(analysis.history)


def test_halved_movies_are_no_difference(tmp_path):
    whole = [(f"day {n}", table) for n, (*_, table) in enumerate(experiment(0, replicates=2, fields=1))]
    halved = [("half", day, table[table["frame"] < 2500]) for day, table in whole]
    analysis = analysed([*(("whole", *each) for each in whole), *halved])
    np.testing.assert_allclose(analysis.condition_tests["ratio"], 1, atol=0.002)
    assert findings(analysis)[0].startswith("No difference") and "4 longer ones" in " ".join(findings(analysis))
    assert size_row(replace(analysis, matched=analysis.matched[:0])).ratio < 0.7
    write_analysis(analysis, tmp_path / "saved.zip")
    pd.testing.assert_frame_equal(read_analysis(tmp_path / "saved.zip").condition_tests, analysis.condition_tests)


def test_stronger_labelling_is_named_as_an_explanation_and_regrouped_molecules_are_not():
    labelled = analysed(experiment(0, 2.5, replicates=5, fields=1))
    assert set(labelled.condition_tests["verdict"]) == {LABELLING} and "labelling" in findings(labelled)[0]
    thinned = labelled.matched.groupby("condition")["density_per_um2"].mean()
    assert thinned["treated"] == pytest.approx(thinned["control"], rel=0.03)
    rng = np.random.default_rng(0)
    regrouped = analysed(
        (name, day, field_of(thomas(rng, 60, 3000, members=members)).table)
        for name, members in (("control", 10), ("treated", 25))
        for day in range(4)
    )
    assert size_row(regrouped).verdict == STANDS and "labelling" not in findings(regrouped)[0]


def test_the_superplot_shows_what_the_test_counts(by_day):
    means = [trace for trace in go.Figure(superplot(by_day, "length_nm")).data if trace.name]
    np.testing.assert_allclose([trace.y for trace in means], by_day.prism.filter(like="length_nm"))
    row = by_day.condition_tests.query("measure == 'length_nm'").iloc[0]
    assert list(go.Figure(effects_figure(by_day, "length_nm")).data[1].y[:2]) == [row.ratio_low, row.ratio_high]


def test_beyond_density_is_one_for_identical_clusters_whatever_the_seed():
    analyser = FieldAnalyser(Field(pellet(0, columns=4, rows=3)), "field")
    tests = pd.concat(analyser.analyse(replace(PAPER, seed=seed)).paired_tests for seed in range(3))
    observed, beyond = (
        tests.query("measure == 'length_nm' and pattern == @name") for name in ("observed", "observed / scattered")
    )
    assert (observed["p_adjusted"] < 0.01).all() and (beyond["p"] > 0.05).all()
    assert np.ptp(beyond["ratio"]) < 0.25 * (beyond["ratio_high"] - beyond["ratio_low"]).min()


def test_a_membrane_that_is_whatever_is_dense_gives_no_verdict_beyond_density():
    field = Field(pellet(0, columns=2, rows=1))
    analysis = analyse(field.with_history(field.history.then("segmented", {"method": "otsu"})), PAPER)
    assert "cannot tell" in findings(analysis)[0] and "Otsu" in findings(analysis)[0]


def test_every_row_and_cell_is_accounted_for_and_z_is_said_to_be_ignored():
    cell = np.repeat([0, 1, 2, 3], [5, 20, 30, 40])
    field = field_of(np.random.default_rng(0).uniform(0, 900, (95, 2)), cell=cell, z=np.arange(95.0))
    analysis = analyse(field.with_history(field.history.then("segmented", doubtful_cells=[3])), PAPER).without(
        [("field", 1)]
    )
    assert analysis.accounting["status"].tolist() == ["outside cells", "left out", "analysed", "doubtful"]
    rows, z = accounting_notes(analysis)
    assert rows.startswith("Of 95 localisations, 30 were analysed; 5 lay outside every cell, 40 lay in 1 cell found")
    assert "z was ignored" in z and z in methods(analysis.history)


def test_the_lessons_false_finding_goes_when_replicates_are_declared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", (APP_FOLDER / "docs/lesson-smlm.md").read_text("utf-8"), re.DOTALL)[0], {})
    fields = {path.stem: read_field(path) for path in sorted(Path("drug").iterdir())}
    conditions, replicates = ({name: name.split("-")[part] for name in fields} for part in (0, 1))
    analysis = analyse(fields, PAPER, conditions=conditions)
    assert findings(analysis)[0].startswith("A difference is found") and "these samples only" in findings(analysis)[0]
    assert findings(analysis.with_conditions(conditions, replicates))[0].startswith("No difference")
