"""Calibration takes the labels' shares from the user, and never guesses them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from pct_tf.own_task.calibration import fit_answer_offset, label_beliefs, worth_labelling
from tests import tiny

PAIRS = tiny.labelled(tiny.make_pairs(150, language="fr", start=100))
# One pair in ten is neutral.
TRAFFIC = pd.concat([PAIRS[PAIRS["label"] != "neutral"][:90], PAIRS[PAIRS["label"] == "neutral"][:10]])


def test_the_answers_meet_the_shares():
    logits, shares = np.random.default_rng(0).normal([2, 0, -1], 1, (400, 3)), np.array([0.05, 0.25, 0.7])
    answers = (logits + fit_answer_offset(logits, shares)).argmax(1)
    np.testing.assert_allclose(np.bincount(answers) / 400, shares, atol=0.005)


def test_a_few_labels_tell_a_rare_label_from_a_bias():
    random = np.random.default_rng(0)
    truth = (random.random(1000) < 0.1).astype(int)
    logits = np.stack([np.zeros(1000), random.normal(3 * truth, 1)], 1)
    asked = worth_labelling(logits, 40)
    assert len(set(asked)) == 40 and softmax(logits, axis=1)[:, 1].mean() > 0.5
    beliefs = label_beliefs(logits, np.where(np.isin(np.arange(1000), asked), truth, -1))
    assert beliefs[:, 1].mean() == pytest.approx(0.1, abs=0.06)


def test_a_distribution_is_met_by_answers_and_by_probabilities(run):
    run.calibrate(TRAFFIC.drop(columns="label"), distribution={"entailment": 7, "neutral": 1, "contradiction": 2})
    answers = run.predict(TRAFFIC)
    np.testing.assert_allclose(answers["label"].value_counts()[list(run.labels)], [70, 10, 20], atol=2)
    np.testing.assert_allclose(answers.filter(like="probability_").mean(), [0.7, 0.1, 0.2], atol=1e-3)


def test_text_alone_changes_nothing_and_its_sheet_can_be_given_back(run, caplog):
    assert run.calibrate(TRAFFIC.drop(columns="label")) == {} and not (run.path / "calibration.json").exists()
    assert "nothing has changed for fr" in caplog.text
    sheet = pd.read_excel(path := run.path / "to-label.xlsx")
    assert sheet["note"].str.startswith("write one of").tolist() == [True] * 20 + [False] * 80
    sheet["label"] = sheet["premise"].map(TRAFFIC.set_index("premise")["label"])[:20]
    sheet.to_excel(path, index=False)
    filled = path.read_bytes()

    run.calibrate(TRAFFIC.drop(columns="label").assign(language="de"))
    assert path.read_bytes() == filled and (run.path / "to-label-2.xlsx").exists()
    assert list(run.calibrate(path, sample=50)) == ["fr"]
    labels = run._trained.calibration().traffic["fr"].labels
    assert (len(labels), (labels >= 0).sum()) == (50, 20)
    assert run._trained.calibration().shares("fr")[1] < 0.25


def test_training_pairs_do_not_calibrate(run, rows, caplog):
    run.calibrate(pd.concat([rows, TRAFFIC.assign(language="en")]))
    assert "left out 24 pairs that the run was trained on" in caplog.text
    np.testing.assert_allclose(run._trained.calibration().shares("en"), [0.45, 0.1, 0.45], atol=0.01)
