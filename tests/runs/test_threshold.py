"""A label's threshold: how it is chosen, and all that follows it."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import pct_tf
from pct_tf.cli.main import main
from pct_tf.own_task.threshold import lowest_threshold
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
    assert lowest_threshold(probabilities, ~is_label, np.ones(6), 0.9) == pytest.approx(0.1), "the highest there is"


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


def test_a_wanted_precision_follows_a_later_calibration_and_its_shares(run, tmp_path, caplog):
    first = run.set_threshold("neutral", wanted_precision=0.8, pairs=ROWS)
    traffic = tiny.labelled(tiny.make_pairs(30, start=300))
    run.calibrate(traffic, distribution={"entailment": 19, "neutral": 2, "contradiction": 19})
    assert "the threshold for 'neutral' is now" in caplog.text
    is_found, is_label = run.predict(ROWS)["label"] == "neutral", ROWS["label"] == "neutral"
    assert np.average(is_label[is_found], weights=np.where(is_label, 2, 19)[is_found]) >= 0.8
    exported = json.loads((run.export(tmp_path / "out", to="huggingface") / "pct.json").read_bytes())["threshold"]
    assert exported == run.evaluate(ROWS)["test"]["threshold"] and exported["probability"] < first["probability"]
    assert run.evaluate(ROWS, calibrated=False)["test"]["threshold"]["probability"] == pytest.approx(
        first["probability"], abs=1e-4
    )


def test_a_precision_is_promised_only_on_enough_pairs_of_the_traffic(run, caplog):
    assert not run.set_threshold("neutral", wanted_precision=0.5)["promised"]
    assert "cannot be promised: it is measured only in the training language" in caplog.text
    assert not run.set_threshold("neutral", wanted_precision=0.7, pairs=ROWS[:6])["promised"]
    assert run.set_threshold("neutral", wanted_precision=0.7, pairs=tiny.labelled(tiny.make_pairs(400, start=100)))[
        "promised"
    ]
    with pytest.raises(pct_tf.InputError, match=r"no threshold reaches a precision of 0\.9.*the highest is 0\."):
        run.set_threshold("neutral", wanted_precision=0.9, pairs=ROWS.assign(label=np.roll(ROWS["label"], 1)))


def test_a_threshold_of_version_1_is_its_probability(run):
    (run.path / "threshold.json").write_text(
        '{"format_version": 1, "label": "neutral", "probability": 0.2, "pairs": "a"}'
    )
    answers = run.predict(ROWS)
    assert (answers["label"] == "neutral").equals(answers["probability_neutral"] >= 0.2)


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


def test_a_training_pair_is_left_out_in_either_order(run, caplog):
    trained_on = tiny.labelled(tiny.make_pairs(45)).rename(columns={"premise": "hypothesis", "hypothesis": "premise"})
    rows = pd.concat([trained_on, ROWS], ignore_index=True)
    assert run.set_threshold("neutral", at=0.5, pairs=rows)["pairs"] == len(ROWS)
    caplog.clear()
    run.calibrate(rows)
    assert "left out 45 pairs that the run was trained on" in caplog.text
