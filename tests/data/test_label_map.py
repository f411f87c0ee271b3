"""Scoring a run on a file with other labels than its own."""

import json
import shutil

import pandas as pd
import pytest

import pct_tf
from pct_tf.cli.main import main
from tests import tiny


def test_an_answer_is_right_if_the_files_label_stands_for_it(trained_run, tmp_path, capsys):
    run = pct_tf.load(shutil.copytree(trained_run.path, tmp_path / "run"))
    pairs = tiny.make_pairs(12)[["premise", "hypothesis"]]
    answers = run.predict(pairs)["label"]
    assert {"neutral", "contradiction"} <= set(answers)
    gold = answers.where(answers == "entailment", "other")
    gold[:3] = gold[:3].map({"entailment": "other", "other": "entailment"})
    pairs.assign(label=gold.replace("entailment", "e")).to_csv(tmp_path / "two.csv", index=False)

    command = ["evaluate", str(run.path), "--test", str(tmp_path / "two.csv"), "--json"]
    assert main(command) == 2
    assert "--label-map" in capsys.readouterr().err
    assert main([*command, "--label-map", "e=entailment,other=neutral+contradiction"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["labels"], result["average"]) == (["entailment", "other"], 0.75)
    [stored] = (run.path / "evaluations").glob("file-*.csv")
    assert pd.read_csv(stored)["gold_label"].tolist() == gold.tolist()

    # The same rows and label numbers with another meaning: the stored score is not taken for it.
    options = pct_tf.ReadOptions(label_map={"e": ["entailment", "neutral"], "other": "contradiction"})
    expected = ((gold == "other") == (answers == "contradiction")).mean()
    assert run.evaluate(tmp_path / "two.csv", read_options=options)["average"] == pytest.approx(expected)
