"""experiments/run_tasks.py, on a made-up task."""

import pandas as pd
import pytest

from experiments import run_tasks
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
