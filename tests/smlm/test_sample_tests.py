"""The analysis's own statistical tests give what SciPy's do."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from engine.smlm.analysis.inference import two_groups
from engine.smlm.analysis.sample_tests import mann_whitney, shapiro_p


@pytest.mark.parametrize("size", [3, 4, 5, 6, 11, 12, 13, 200, 5000])
def test_shapiro_wilk(size):
    rng = np.random.default_rng(size)
    lone = np.append(np.full(size - 1, 5.0), 9)
    for sample in (rng.normal(1e4, 1, size), rng.lognormal(size=size), np.arange(size) // 2 * 1.0, lone):
        assert shapiro_p(sample) == pytest.approx(stats.shapiro(sample).pvalue, rel=1e-4, abs=1e-7 * (size == 3))


@pytest.mark.parametrize("sizes", [(1, 1), (1, 30), (3, 4), (8, 8), (300, 8), (9, 9), (500, 2000)])
@pytest.mark.parametrize("step", [1e-12, 0.5, 100])
def test_mann_whitney_with_and_without_ties(sizes, step):
    rng = np.random.default_rng(sizes)
    for shift in (0, 1, -10):
        first, second = (
            np.sort(np.round(rng.normal(own, 1, size) / step)) for own, size in zip((shift, 0), sizes, strict=True)
        )
        u, p = stats.mannwhitneyu(first, second)
        assert mann_whitney(first, second) == pytest.approx((u, np.nan_to_num(p, nan=1)), rel=1e-9, abs=0)


def test_welch():
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 1, (4, 3)), rng.normal(0, 3, (7, 3))
    found = two_groups(pd.DataFrame(first), pd.DataFrame(second, range(10, 17)))
    expected = stats.ttest_ind(first, second, equal_var=False)
    np.testing.assert_allclose(found["p"], expected.pvalue)
    np.testing.assert_allclose(np.log(found[["ratio_low", "ratio_high"]]).T, expected.confidence_interval())
