import json
import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file
from scipy.special import softmax

import pct_tf
from pct_tf.data.table import table_hash
from pct_tf.data.training_data import from_tables
from pct_tf.migrations import earlier_hashes
from pct_tf.own_task.calibration import fit_offset
from pct_tf.runs.folder import RunFolder
from pct_tf.tasks.presets import PRESETS
from pct_tf.tasks.settings import Settings
from pct_tf.tasks.task_file import load_task
from tests import tiny

ROWS = tiny.labelled(tiny.make_pairs(24))


@pytest.fixture
def run(trained_run, tmp_path):
    return pct_tf.load(
        shutil.copytree(trained_run.path, tmp_path / "copy", ignore=shutil.ignore_patterns("evaluations"))
    )


def probabilities(result):
    return result.filter(like="probability_").to_numpy()


def test_the_same_seed_gives_the_same_model_and_another_seed_another(tiny_model, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        pct_tf.train(
            "xnli", train=ROWS, model=tiny_model, out=tmp_path / name, preset="ft-fewshot", epochs=2, seed=seed
        )
    assert tiny.largest_difference(tmp_path / "a", tmp_path / "b") == 0
    assert tiny.largest_difference(tmp_path / "a", tmp_path / "c") > 1e-3


def test_the_best_epoch_on_dev_is_kept(trained_run, tmp_path):
    # A model that knows the dev pairs is taught other labels for them, so it gets worse there.
    dev, shifted = ROWS[:12], tiny.labelled(tiny.make_pairs(24).assign(label=lambda pairs: (pairs["label"] + 1) % 3))
    options = {"keep": "best", "epochs": 25, "tensorboard": True}
    run = pct_tf.train("xnli", train=shifted, dev=dev, continue_from=trained_run.path, out=tmp_path, **options)
    history = pd.read_csv(tmp_path / "history.csv").dropna(subset="dev_accuracy")
    best = history.sort_values(["dev_accuracy", "dev_loss"], ascending=[False, True]).iloc[0]
    assert RunFolder(tmp_path).record().kept_epoch == best["epoch"] < 25
    kept = probabilities(pct_tf.load(run.path).predict(dev))[np.arange(12), [run.labels.index(x) for x in dev["label"]]]
    assert -np.log(kept).mean() == pytest.approx(best["dev_loss"], abs=1e-4)
    assert next((tmp_path / "tensorboard").iterdir()).stat().st_size > 1000
    assert not (tmp_path / "checkpoints").exists()


def test_a_recipe_that_needs_dev_pairs_holds_some_out_and_warns_of_a_single_answer(tiny_model, tmp_path, caplog):
    # With no embeddings, every pair looks the same.
    blind = shutil.copytree(tiny_model, tmp_path / "model")
    weights = load_file(tiny_model / "model.safetensors")
    weights["roberta.embeddings.word_embeddings.weight"] *= 0
    save_file(weights, blind / "model.safetensors")
    options = {"preset": "paper-fewshot", "epochs": 1, "learning_rate": 1e-9}
    pct_tf.train("xnli", train=ROWS, model=blind, out=tmp_path / "run", **options)
    data = RunFolder(tmp_path / "run").record().data
    assert (data["train_rows"], data["dev_rows"]) == (18, 6)
    assert "held out" in caplog.text
    assert "same label for every dev pair" in caplog.text


def test_a_run_goes_on_from_another(trained_run, tmp_path):
    run = pct_tf.train("xnli", train=ROWS, out=tmp_path, continue_from=trained_run.path, epochs=1, learning_rate=1e-6)
    assert 0 < tiny.largest_difference(run.path, trained_run.path) < 1e-4
    with pytest.raises(pct_tf.InputError, match="can only be continued as one"):
        pct_tf.train("xnli", train=ROWS, out=tmp_path / "other", continue_from=trained_run.path, method="ft")


def test_other_settings_or_pairs_on_the_same_folder_are_refused_by_name(run, tiny_model):
    same = {"train": ROWS, "model": tiny_model, "preset": "paper-fullshot", "epochs": 40, "batch_size": 12}
    same |= {"learning_rate": 0.02, "out": run.path}
    written = (run.path / "model" / "model.safetensors").stat().st_mtime_ns
    pct_tf.train("xnli", **same, accumulation=2)
    with pytest.raises(pct_tf.InputError, match="epochs is 40 there and 41 now"):
        pct_tf.train("xnli", **same | {"epochs": 41})
    with pytest.raises(pct_tf.InputError, match="the train pairs differ"):
        pct_tf.train("xnli", **same | {"train": ROWS[1:]})
    assert (run.path / "model" / "model.safetensors").stat().st_mtime_ns == written


def test_a_run_keeps_the_settings_that_it_began_with(run, tiny_model, monkeypatch, caplog):
    same = {"train": ROWS, "model": tiny_model, "preset": "paper-fullshot", "batch_size": 12, "learning_rate": 0.02}
    monkeypatch.setitem(PRESETS, "paper-fullshot", {**PRESETS["paper-fullshot"], "warmup": 0.5, "prompt": "mask-last"})
    assert pct_tf.train("xnli", **same, epochs=40, out=run.path).path == run.path
    assert pct_tf.train("xnli", train=ROWS, out=run.path).path == run.path
    assert "began with, among them epochs=40, batch_size=12" in caplog.text
    with pytest.raises(pct_tf.InputError, match="the preset is paper-fullshot there and fewshot now"):
        pct_tf.train("xnli", train=ROWS, out=run.path, preset="fewshot")
    with pytest.raises(pct_tf.InputError, match="method is 'pct' there and 'cloze' now"):
        pct_tf.train("xnli", train=ROWS, out=run.path, method="cloze")


def test_pairs_that_an_earlier_release_hashed_under_another_language_code_are_the_same_pairs():
    pairs, xnli = tiny.make_pairs(6), load_task("xnli")
    data = from_tables(xnli, Settings(), pairs, None)
    hashes = set(earlier_hashes(data.train))
    assert table_hash(pairs.assign(language="eng", premise_language="eng")) in hashes
    assert table_hash(pairs.assign(language="deu", premise_language="deu")) not in hashes


def test_only_one_process_writes_to_a_run(tiny_model, tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(pct_tf.InputError, match="another process"):
        pct_tf.train("xnli", train=ROWS, model=tiny_model, out=tmp_path)


def test_a_label_with_no_pair_is_refused(tiny_model, tmp_path):
    with pytest.raises(pct_tf.InputError, match="no training pair has the label 'neutral'"):
        pct_tf.train("xnli", train=ROWS[ROWS["label"] != "neutral"], model=tiny_model, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_newer_run_format_is_refused(run):
    RunFolder(run.path).update(format_version=99)
    with pytest.raises(pct_tf.InputError, match="Upgrade"):
        pct_tf.load(run.path)


def test_predict_keeps_every_row_in_its_place_and_says_what_it_did(trained_run, caplog):
    rows = ROWS[:4].copy().set_axis(list("abcd"))
    rows.loc["b", "premise"], rows.loc["c", "language"], rows.loc["d", "premise"] = "", "it", "The man sings. " * 100
    result = trained_run.predict(rows)
    assert result.index.tolist() == list("abcd")
    assert result["label"].isna().tolist() == [False, True, False, False]
    assert "empty" in result.loc["b", "problem"]
    np.testing.assert_allclose(probabilities(result)[2], probabilities(trained_run.predict(ROWS[2:3]))[0], atol=1e-5)
    assert "no template for it" in caplog.text
    assert "with the prompt whole: 1" in caplog.text


def test_a_mixed_pair_is_asked_in_the_hypothesiss_template(trained_run):
    mixed, arabic, english = (
        probabilities(trained_run.predict(ROWS[:3].assign(language=hypothesis, premise_language=premise)))
        for premise, hypothesis in (("en", "ar"), ("ar", "ar"), ("en", "en"))
    )
    np.testing.assert_array_equal(mixed, arabic)
    assert not np.array_equal(mixed, english)


def test_an_evaluation_is_kept_with_each_pairs_prediction(run, tiny_data, caplog):
    result = run.evaluate(data_dir=tiny_data, sample=9)
    (stored,) = (run.path / "evaluations").glob("*.json")
    pairs = pd.read_csv(stored.with_suffix(".csv"))
    accuracies = (pairs["gold_label"] == pairs["label"]).groupby(pairs["group"]).mean()
    assert len(pairs) == 15 * 9
    assert {code: scores["accuracy"] for code, scores in result["languages"].items()} == pytest.approx(
        dict(accuracies), abs=1e-4
    )
    assert json.loads(stored.read_text())["test"]["complete"] is False
    assert run.evaluate(data_dir=tiny_data, scenario="cross", languages="fr")["test"]["scenario"] == "cross"
    assert run.evaluate(ROWS)["test"]["also_in_training"] == 24
    assert "24 of the 24 test pairs are also training pairs" in caplog.text
    assert len(list((run.path / "evaluations").glob("*.json"))) == 3


def test_the_offset_gives_the_expected_distribution():
    logits, shares = np.random.default_rng(0).normal([9, 0, -4], 5, (300, 3)), np.array([0.2, 0.3, 0.5])
    np.testing.assert_allclose(softmax(logits + fit_offset(logits, shares), axis=1).mean(0), shares, atol=1e-4)


def test_calibration_shifts_its_language_alone_and_its_pairs_are_never_scored(run, caplog):
    french = tiny.labelled(tiny.make_pairs(30, language="fr", start=100))
    english = probabilities(run.predict(ROWS))
    run.calibrate(french.assign(label="unread"), distribution={"entailment": 6, "neutral": 3, "contradiction": 1})
    together = probabilities(run.predict(french))
    np.testing.assert_allclose(together.mean(0), [0.6, 0.3, 0.1], atol=1e-3)
    np.testing.assert_allclose(probabilities(pct_tf.load(run.path).predict(french[4:5])), together[4:5], atol=1e-4)
    np.testing.assert_array_equal(probabilities(run.predict(ROWS)), english)

    result = run.evaluate(tiny.labelled(tiny.make_pairs(40, language="fr", start=100)))
    assert (result["languages"]["fr"]["n"], result["test"]["calibrated"]) == (10, True)
    assert run.evaluate(french, calibrated=False)["languages"]["fr"]["n"] == 30
    with pytest.raises(pct_tf.InputError, match="already calibrated for fr"):
        run.calibrate(french)
    with pytest.raises(pct_tf.InputError, match="needs 20 pairs"):
        run.calibrate(french[:5], replace=True)
