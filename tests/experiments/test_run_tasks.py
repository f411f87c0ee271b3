"""experiments/run_tasks.py, on a made-up task."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from experiments import run_tasks
from experiments.tasks import traffic
from tests import tiny


@pytest.fixture
def command(tmp_path):
    (tmp_path / "tasks/cues").mkdir(parents=True)
    test = pd.concat([tiny.make_pairs(12, language=code, start=100) for code in ("en", "de", "fr")])
    for split, pairs in (("train", tiny.make_pairs(60)), ("test", test)):
        tiny.labelled(pairs).to_parquet(tmp_path / f"tasks/cues/{split}.parquet")
    return [str(tmp_path / "tasks"), "--out", str(tmp_path / "out"), "--shots", "8"]


def test_macro_f1_counts_a_label_that_is_never_answered():
    assert run_tasks.macro_f1(pd.Series(list("aabc")), pd.Series(list("abbb"))) == pytest.approx((2 / 3 + 1 / 2) / 3)


def test_only_other_languages_are_scored_and_no_score_is_made_twice(command, tmp_path, monkeypatch):
    command += ["--systems", "majority,overlap", "--draws", "1,2"]
    assert run_tasks.main(command) == 0
    scores = pd.read_csv(tmp_path / "out/scores.csv")
    assert scores["pairs"].tolist() == [24] * 4 and scores["data"].nunique() == 2
    assert scores.query("system == 'majority'")["macro_f1"].tolist() == [16.67] * 2
    monkeypatch.setattr(run_tasks, "answers", None)
    assert run_tasks.main(command) == 0


@pytest.mark.slow
def test_our_two_recipes_run(command, tiny_model, tiny_nli, tmp_path):
    models = ["--model", str(tiny_nli), "--cloze-model", str(tiny_model)]
    assert run_tasks.main([*command, *models, "--systems", "nli,cloze", "--draws", "1"]) == 0
    assert pd.read_csv(tmp_path / "out/scores.csv")["system"].tolist() == ["cloze", "nli"]


def test_calibration_wins_where_a_label_is_rare_and_the_scores_lean():
    random = np.random.default_rng(0)
    truth = np.arange(600) % 2
    first = expit(2 * (1 - 2 * truth) + random.normal(1, 2, 600))
    table = pd.DataFrame({"premise": range(600), "language": "de", "label": np.array(["a", "b"])[truth]})
    scores = pd.DataFrame(traffic.trials(table.assign(probability_a=first, probability_b=1 - first))).assign(task="t")
    rare = scores[scores["share"] == 0.1].groupby("way")[["macro_f1", "brier"]].mean()
    assert (rare.drop("none")["macro_f1"] > rare.loc["none", "macro_f1"] + 8).all()
    assert (rare.drop("none")["brier"] < rare.loc["none", "brier"] / 2).all()
    assert "true shares" in traffic.format_trials(scores)


@pytest.mark.slow
def test_traffic_is_tried_on_stored_probabilities(command, tiny_nli, tmp_path, monkeypatch):
    tiny.labelled(tiny.make_pairs(300, language="de", start=100)).to_parquet(tmp_path / "tasks/cues/test.parquet")
    command += ["--model", str(tiny_nli), "--traffic", "--draws", "1"]
    assert run_tasks.main(command) == 0
    assert set(pd.read_csv(tmp_path / "out/traffic.csv")["share"]) == {0.1, 0.8}
    monkeypatch.setattr(run_tasks, "in_new_process", None)
    assert run_tasks.main(command) == 0
