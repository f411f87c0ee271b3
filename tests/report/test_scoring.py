import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from pct_tf.errors import InputError
from pct_tf.report.scoring import collapsed_groups, score
from pct_tf.report.statistics import paired_bootstrap, paired_t_test, premise_clusters, welch_t_test
from pct_tf.report.terminal import format_scores


def test_scores_equal_scikit_learns(make_table, labels):
    table = make_table(groups=("ur", "en")).iloc[:-20].copy()
    table.loc[::7, "prediction"] = -1
    scores = score(table, labels)
    assert list(scores["languages"]) == ["ur", "en"]
    for group, ours in scores["languages"].items():
        truth, answers = table[table["group"] == group][["label", "prediction"]].to_numpy().T
        assert ours["n"] == len(truth)
        assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(truth, answers))
        assert ours["macro_f1"] == pytest.approx(metrics.f1_score(truth, answers, labels=[0, 1, 2], average="macro"))
        recalls = metrics.recall_score(truth, answers, labels=[0, 1, 2], average=None)
        assert list(ours["per_label"].values()) == pytest.approx(recalls)
        assert ours["confusion"] == metrics.confusion_matrix(truth, answers, labels=[0, 1, 2, -1])[:3].tolist()
    assert scores["average"] == pytest.approx(np.mean([each["accuracy"] for each in scores["languages"].values()]))
    assert np.sum(scores["confusion"]) == len(table)
    assert "(no label)" in format_scores(scores)


def test_a_label_with_no_pairs_has_no_recall(make_table, labels):
    scores = score(make_table(accuracy=1).query("label < 2"), labels)
    assert scores["per_label"] == {"entailment": 1, "neutral": 1, "contradiction": None}
    assert scores["macro_f1"] == 1


def test_translations_do_not_narrow_the_interval(make_table, labels):
    english = make_table(groups=["en"], pairs=300)
    copies = pd.concat(english.assign(group=code, premise=code + english["premise"]) for code in "abcdefghi")
    alone = score(english, labels)["interval"]
    assert score(copies, labels)["interval"] == pytest.approx(alone)
    assert np.ptp(score(copies.assign(pair_id=""), labels)["interval"]) == pytest.approx(np.ptp(alone) / 3, rel=0.2)


def test_the_interval_equals_scipys_bootstrap_over_premises(make_table, labels):
    table = make_table(groups=["en"], pairs=600)
    by_premise = np.random.default_rng(0).random(200) < 0.6
    table["prediction"] = np.where(by_premise.repeat(3), table["label"], (table["label"] + 1) % 3)
    expected = stats.bootstrap([by_premise], np.mean, method="percentile", random_state=0).confidence_interval
    assert score(table, labels)["interval"] == pytest.approx(expected, abs=0.011)


@pytest.mark.parametrize(("pairs", "accuracy"), [(12, 0.6), (300, 1.0), (1, 0.0)])
def test_wilsons_interval_serves_where_resampling_cannot(make_table, labels, pairs, accuracy):
    scores = score(make_table(groups=["en"], pairs=pairs, accuracy=accuracy), labels)
    expected = stats.binomtest(round(scores["average"] * pairs), pairs).proportion_ci(method="wilson")
    assert scores["interval"] == pytest.approx(expected)


def test_clusters_follow_premises_and_pair_ids():
    table = pd.DataFrame({"premise": list("aabcde"), "pair_id": ["1", "2", "2", "", "", "1"]})
    assert premise_clusters(table).tolist() == [0, 0, 0, 1, 2, 0]


def test_the_paired_bootstrap_agrees_with_a_t_test_over_premises():
    gains = np.random.default_rng(1).normal(0.08, 1, 400)
    interval, p = paired_bootstrap([gains] * 5, [np.arange(400)] * 5)
    expected = stats.ttest_1samp(gains, 0)
    assert interval == pytest.approx(expected.confidence_interval(), abs=0.01)
    assert p == pytest.approx(expected.pvalue, abs=0.05)


def test_tests_that_cannot_be_made_give_none():
    assert paired_t_test([0.5], [0.4]) is None
    assert paired_t_test([0.5, 0.6], [0.4, 0.5]) is None
    assert welch_t_test([0.5], [0.4, 0.3]) is None
    assert welch_t_test([0.5, 0.5], [0.4, 0.4]) is None
    assert paired_bootstrap([np.ones(5)], [np.arange(5)]) is None


def test_one_answer_for_every_pair_draws_a_notice(make_table, labels, caplog):
    score(make_table(), labels)
    assert not caplog.messages
    score(make_table().assign(prediction=1), labels)
    assert "answered 'neutral' for all 270 pairs" in caplog.text


@pytest.mark.parametrize(
    ("pairs", "true", "answered", "answer", "marked"),
    [
        (100, 50, 90, 0, True),
        (100, 50, 89, 0, False),
        (100, 50, 100, -1, True),
        (100, 92, 94, 0, False),
        (100, 92, 100, 0, True),
        (100, 100, 100, 0, False),
        (6, 3, 6, 0, False),
    ],
)
def test_one_answer_for_nearly_every_pair_is_marked(make_table, labels, pairs, true, answered, answer, marked):
    rows = np.arange(pairs)
    french = make_table(["fr"], pairs).assign(
        label=np.where(rows < true, 0, 1), prediction=np.where(rows < answered, answer, 1)
    )
    scores = score(pd.concat([make_table(["en"]), french]), labels)
    assert collapsed_groups(scores) == ["fr"] * marked
    text = format_scores(scores)
    assert ("\nfr †" in text, "† At least 90%" in text, "en †" in text) == (marked, marked, False)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.iloc[:0], "no pairs"),
        (lambda table: table.drop(columns="pair_id"), "Add pair_id"),
        (lambda table: table.assign(label=-1), "every label"),
        (lambda table: table.assign(prediction=3), "every prediction"),
    ],
)
def test_a_wrong_table_is_refused(make_table, labels, spoil, message):
    with pytest.raises(InputError, match=message):
        score(spoil(make_table()), labels)


def test_pooled_figures_count_all_pairs_alike_and_come_first(make_table, labels):
    few, many = make_table(["en"], 2).assign(label=0, prediction=0), make_table(["fr"], 8).assign(label=1, prediction=0)
    scores = score(pd.concat([few, many]), labels)
    assert (scores["pooled"]["precision"][labels[0]], scores["precision"][labels[0]]) == (0.2, 0.5)
    assert format_scores(scores).startswith("All pairs together: accuracy 20.0")
