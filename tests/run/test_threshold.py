"""A label's threshold: how it is chosen, and all that follows it."""

import shutil

import numpy as np
import pytest

import pct_tf
from pct_tf.cli.main import main
from pct_tf.run.threshold import lowest_threshold
from tests import tiny

ROWS = tiny.labelled(tiny.make_pairs(60, start=100))


@pytest.fixture(scope="module")
def original(tiny_nli, tmp_path_factory):
    rows = tiny.labelled(tiny.make_pairs(45))
    return pct_tf.train(train=rows, model=tiny_nli, out=tmp_path_factory.mktemp("threshold"))


@pytest.fixture
def run(original, tmp_path):
    return pct_tf.load(shutil.copytree(original.path, tmp_path / "run"))


def test_the_lowest_threshold_finds_most_and_keeps_ties_together():
    probabilities, is_label = np.array([0.9, 0.8, 0.8, 0.6, 0.4, 0.2]), np.array([1, 1, 0, 1, 0, 0], bool)
    found = [lowest_threshold(probabilities, is_label, np.ones(6), wanted) for wanted in (1.0, 0.75, 0.5)]
    assert found == pytest.approx([0.85, 0.5, 0.5])
    with pytest.raises(pct_tf.InputError, match=r"the highest is 0\.50"):
        lowest_threshold(probabilities, ~is_label, np.ones(6), 0.9)


def test_predict_and_evaluate_follow_it_until_it_is_removed(run):
    before, score = run.predict(ROWS), run.evaluate(ROWS)
    at = float(before["probability_neutral"].quantile(0.9))
    run.set_threshold("Neutral", at=at)
    after = run.predict(ROWS)
    assert (after["label"] == "neutral").tolist() == (before["probability_neutral"] >= at).tolist()
    assert after.drop(columns="label").equals(before.drop(columns="label"))
    assert run.evaluate(ROWS)["average"] == pytest.approx((after["label"] == ROWS["label"]).mean()) != score["average"]
    assert main(["threshold", str(run.path), "--remove"]) == 0
    assert run.predict(ROWS).equals(before)


def test_a_wanted_precision_is_reached_on_the_pairs_that_chose_it(run):
    found = run.set_threshold("neutral", wanted_precision=0.8, pairs=ROWS)
    is_right = ROWS["label"][run.predict(ROWS)["label"] == "neutral"] == "neutral"
    assert found["precision"] == pytest.approx(is_right.mean()) and is_right.mean() >= 0.8
    assert found["recall"] == pytest.approx(is_right.sum() / 20)


def test_with_no_file_the_cross_validated_answers_choose(run, capsys):
    assert main(["threshold", str(run.path), "--label", "neutral", "--wanted-precision", "0.5"]) == 0
    assert "On 45 pairs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("label", "how", "message"),
    [("nuetral", {"at": 0.5}, "Did you mean"), ("neutral", {"at": 90}, "between 0 and 1"), ("neutral", {}, "either")],
)
def test_a_mistake_sets_nothing(run, label, how, message):
    with pytest.raises(pct_tf.InputError, match=message):
        run.set_threshold(label, **how)
    assert not (run.path / "threshold.json").exists()


def test_a_damaged_threshold_is_never_passed_over(run):
    (run.path / "threshold.json").write_text("{")
    with pytest.raises(pct_tf.InputError, match="Set the threshold again"):
        run.predict(ROWS)
