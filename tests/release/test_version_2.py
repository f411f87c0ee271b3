"""Runs of format version 2 open, answer and resume, and those with no KL term lose the name PCT."""

import io
import re
import shutil

import pandas as pd
import pytest

from pct_tf.runs.folder import RunFolder
from tests import tiny
from tests.release.stored import NO_DROPOUT
from tests.release.test_stored_runs import assert_holds, files, json_lines

pytestmark = pytest.mark.slow

TRAIN = f"pct train --task xnli --model tiny --epochs 1 {NO_DROPOUT}"
# Each run's flags, and its name in a report.
RUNS = {
    "one-question": ("--train pairs.csv --method pct", "fewshot recipe"),
    "no-kl": ("--data-dir data --shots 16 --consistency-weight 0", "cloze, no consistency loss, K=16"),
    "shots": ("--data-dir data --shots 16", "PCT, K=16"),
    "own": ("--train pairs.csv --preset paper-fullshot --method js:METHOD", "js"),
}


@pytest.fixture(scope="module")
def made(second_release, tiny_model, tiny_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("version-2")
    shutil.copytree(tiny_model, folder / "tiny")
    shutil.copytree(tiny_data, folder / "data")
    tiny.labelled(tiny.make_pairs(12)).to_csv(folder / "pairs.csv", index=False)
    page = (second_release.checkout / "docs/own-method.md").read_text()
    (folder / "js.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    for name, (flags, _) in RUNS.items():
        second_release.run(folder, f"{TRAIN} {flags} --out runs/{name}")
        second_release.run(folder, f"pct evaluate runs/{name} --test pairs.csv")
    return folder


@pytest.mark.parametrize("name", RUNS)
def test_a_run_answers_as_it_did_and_is_reported_under_its_true_name(name, made, second_release, present):
    run, (flags, system) = made / "runs" / name, RUNS[name]
    before, predict = files(run), f"pct predict {run} pairs.csv"
    assert_holds(*(json_lines(version.run(made, predict)) for version in (present, second_release)))
    present.run(made, f"{TRAIN} {flags} --out {run}")
    assert files(run) == before
    shutil.copytree(run / "evaluations", made / "results" / name)
    for source in (run, made / "results" / name):
        assert set(pd.read_csv(io.StringIO(present.run(made, f"pct report {source} --format csv")))["system"]) == {
            system
        }

    weights = tiny.run_weights(run)
    shutil.rmtree(run / "model")
    present.run(made, f"{TRAIN} {flags} --out {run}")
    for key, values in tiny.run_weights(run).items():
        assert key.endswith("key.bias") or values == pytest.approx(weights[key], abs=1e-6), key


def test_a_new_seed_is_pooled_with_an_old_one(made, present):
    present.run(made, f"{TRAIN} --data-dir data --shots 16 --preset paper-fewshot --seed 2 --out runs/shots-2")
    RunFolder(made / "runs/shots-2").update(sources={})  # as for a model on the hub, which its name identifies
    present.run(made, "pct evaluate runs/shots-2 --test pairs.csv")
    scores = pd.read_csv(io.StringIO(present.run(made, "pct report runs/shots runs/shots-2 --format csv")))
    assert set(scores["seeds"]) == {2}


def test_a_calibration_a_threshold_and_their_exports_answer_as_they_did(made, second_release, present):
    shutil.copytree(made / "runs/shots", made / "tuned")
    tiny.labelled(tiny.make_pairs(30, language="fr", start=100)).to_csv(made / "french.csv", index=False)
    for line in (
        "pct calibrate tuned french.csv",
        "pct threshold tuned --label neutral --at 0.33",
        "pct export tuned --to litert --out small",
        "pct export tuned --out whole",
    ):
        second_release.run(made, line)
    for source in ("tuned", "small", "whole"):
        now, before = (
            json_lines(each.run(made, f"pct predict {source} french.csv")) for each in (present, second_release)
        )
        assert_holds(now, before)
        assert len({answer["label"] for answer in before}) > 1
