import zipfile
from functools import cache

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from scipy import stats

from benchmarks.known_partners import Scene, scene
from engine.cli import main
from engine.errors import InputError
from engine.figures.analysis import report
from engine.figures.analysis.colocalisation import meeting_map
from engine.smlm.analysis import PAPER, analyse, combine, read_analysis, read_design, write_analysis
from engine.smlm.analysis.colocalisation_findings import meeting_answers, meeting_findings
from engine.smlm.field import Field

SMALL = Scene("even", units=1200, side=11_000.0, blinks=3.0)


@cache
def analysed(seed, bound):
    return analyse({f"f{seed}": Field(scene(SMALL, seed, bound), ("a", "b"))}, PAPER)


def halves(left, right):
    """Two cells side by side, with these shares."""
    first, second = scene(SMALL, 1, left), scene(SMALL, 2, right)
    return pd.concat([first.assign(cell=1), second.assign(cell=2, x=second["x"] + SMALL.side)], ignore_index=True)


def test_each_cell_has_its_share_and_leaving_one_out_changes_the_answer():
    analysis = analyse({"f": Field(halves(0.7, 0), ("a", "b"))}, PAPER)
    by_cell = analysis.colocalisation.groupby("cell")["share"].mean()
    np.testing.assert_allclose(by_cell, [0.7, 0], atol=0.06)
    assert "a and b is beyond chance" in meeting_answers(analysis)[0]
    assert meeting_answers(analysis.without([("f", 1)]))[0].startswith("No colocalisation")
    assert len(analysis.of_channel().colocalisation) == 4

    coloured = np.concatenate([trace["x"] for trace in meeting_map(analysis, "f", ("a", "b"))["data"][1:]])
    assert len(coloured) > 200
    assert (coloured < SMALL.side + 1000).mean() > 0.95


def test_membrane_is_compared_with_interior():
    table = halves(0.7, 0.1)
    analysis = analyse(Field(table.assign(membrane=table["cell"] == 1, cell=1), ("a", "b")), PAPER)
    difference = analysis.colocalisation_tests.query("against == 'region'")
    np.testing.assert_allclose(difference["share"], 0.6, atol=0.08)
    assert "points higher than in the interior" in meeting_findings(analysis, ("a", "b"))[1]


def test_replicates_are_what_counts_and_conditions_are_compared():
    bound = [0.2, 0.3, 0.25, 0.6, 0.7, 0.62]
    names = [f"f{seed}" for seed in range(6)]
    analysis = combine([analysed(*each) for each in enumerate(bound)]).with_conditions(
        dict(zip(names, ["control"] * 3 + ["treated"] * 3, strict=True)), dict(zip(names, "123123", strict=True))
    )
    tests = analysis.colocalisation_tests.query("channel == 'a'").set_index(["against", "condition"])
    shares = analysis.colocalisation.query("channel == 'a'")["share"].to_numpy()
    assert set(zip(tests["unit"], tests["n"], strict=True)) == {("replicate", 3)}
    assert tests.loc[("chance", "control"), "share"] == pytest.approx(shares[:3].mean())
    assert tests.loc[("condition", "treated"), "p"] == pytest.approx(stats.ttest_rel(shares[3:], shares[:3]).pvalue)
    assert "over 3 replicates" in meeting_answers(analysis)[0]


def test_one_bound_replicate_among_unbound_ones_is_no_finding():
    analysis = combine([analysed(3, 0.6), analysed(7, 0), analysed(8, 0)])
    replicated = analysis.with_conditions({}, {"f3": 1, "f7": 2, "f8": 3})
    assert meeting_answers(replicated)[0].startswith("The data cannot tell")


def test_the_cross_correlation_leaves_its_band_only_when_bound():
    bound, unbound = (each.cross.dropna() for each in (analysed(3, 0.6), analysed(7, 0)))
    assert (bound["g"] > bound["g_high"])[:4].all()
    assert unbound["g"].between(unbound["g_low"], unbound["g_high"]).mean() > 0.7


def test_g_without_repeats_is_flat_for_single_molecules():
    pairs = analysed(7, 0).pairs.query("r_nm < 40")
    assert pairs["g"].mean() > 5
    assert pairs["g_without_repeats"].mean() == pytest.approx(1, abs=0.3)


def test_an_offset_that_hides_the_partners_is_the_answer():
    table = scene(SMALL, 0, 0.6)
    (answer,) = meeting_answers(analyse(Field(table.assign(y=table["y"] - 300 * table["channel"]), ("a", "b")), PAPER))
    assert "cannot tell whether a and b meet until they are aligned" in answer
    assert any(f"b lies {distance} nm from a" in answer for distance in range(295, 306))


def test_a_field_of_one_channel_joins_in_and_all_is_saved(tmp_path):
    lone = analyse({"lone": Field(scene(SMALL, 0, 0).drop(columns=["channel", "frame"]))}, PAPER)
    assert meeting_answers(lone) == []
    write_analysis(both := combine([lone, analysed(3, 0.6)]), tmp_path / "a.zip")
    pd.testing.assert_frame_equal(read_analysis(tmp_path / "a.zip").colocalisation_tests, both.colocalisation_tests)
    assert (both.colocalisation_tests["p_adjusted"] < 0.001).all()


def test_a_design_sheet_joins_each_fields_files(tmp_path, capsys):
    lines = ["File,Condition,Replicate,Field,Channel"]
    for replicate in (1, 2):
        for channel, rows in scene(SMALL, replicate, 0.5).groupby("channel"):
            rows.drop(columns="channel").to_csv(tmp_path / f"{replicate}{channel}.csv", index=False)
            lines.append(f"{replicate}{channel}.csv,wt,{replicate},1,{['EGFR', 'EREG', 'ereg'][channel * replicate]}")
    (sheet := tmp_path / "design.csv").write_text("\n".join(lines))
    assert main(["analyse", "--design", str(sheet), "-o", str(tmp_path / "out"), "--preset", "paper"]) == 0
    table = pd.read_csv(tmp_path / "out" / "colocalisation.csv")
    assert {"field", "cell", "region", "channel", "partner", "share", "p"} <= set(table)
    assert (set(table["field"]), set(table["channel"])) == ({"wt-1-1", "wt-2-1"}, {"EGFR", "EREG"})
    np.testing.assert_allclose(table["share"], 0.5, atol=0.06)
    assert "Colocalisation: EGFR with EREG" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "t-test over replicates" in (tmp_path / "out" / "methods.txt").read_text(encoding="utf-8")
    assert any("meetings" in name for name in zipfile.ZipFile(tmp_path / "out" / "figures.zip").namelist())
    assert main(["join", "--design", str(sheet), "-o", str(tmp_path / "joined")]) == 0
    assert sorted(path.name for path in (tmp_path / "joined").glob("*.parquet")) == ["wt-1-1.parquet", "wt-2-1.parquet"]


@pytest.mark.parametrize(
    ("rows", "why"),
    [(",red|,green", "no field"), ("1,red|2,green", "only channel"), ("1,red|1,Red|1,green", "both the channel")],
)
def test_a_sheet_that_does_not_say_what_to_join_is_refused(tmp_path, rows, why):
    lines = ["file,condition,replicate,field,channel"]
    for number, row in enumerate(rows.split("|")):
        (tmp_path / f"{number}.csv").touch()
        lines.append(f"{number}.csv,wt,1,{row}")
    (tmp_path / "design.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=why):
        read_design(tmp_path / "design.csv")


def test_a_report_draws_only_what_plotly_accepts(monkeypatch):
    """Its figures are plain dicts, which nothing else validates."""
    analysis, checked = analyse({"f": Field(halves(0.7, 0), ("a", "b"))}, PAPER), []
    monkeypatch.setattr(report, "to_svg", lambda figure: checked.append(go.Figure(figure)) or "")
    assert len(report.Report(analysis).figures) == len(checked) > 8
