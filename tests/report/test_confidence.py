import numpy as np
import pytest

from pct_tf.report.scoring import areas_under_roc, coverage


def test_auc_is_the_share_of_rightly_ordered_couples_with_ties_as_half():
    generator = np.random.default_rng(0)
    truth, probabilities = generator.integers(0, 2, 50), generator.random((50, 3)).round(1)
    gaps = probabilities[truth == 1, 1][:, None] - probabilities[truth == 0, 1]
    areas = areas_under_roc(truth, probabilities)
    assert areas[1] == pytest.approx(np.mean(gaps > 0) + np.mean(gaps == 0) / 2)
    assert areas[2] is None


def test_accuracy_rises_as_unsure_pairs_are_set_aside():
    sure = np.linspace(0.51, 0.99, 100)
    rows = coverage((sure < 0.7).astype(int), np.zeros(100, int), np.stack([sure, 1 - sure], 1))
    assert [row["answered"] for row in rows] == [1, 0.9, 0.75, 0.5, 0.25]
    assert [row["accuracy"] for row in rows] == pytest.approx([0.6, 60 / 90, 60 / 75, 1, 1])
