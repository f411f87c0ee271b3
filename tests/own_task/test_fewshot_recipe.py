"""The token match in training: when it applies, how it is fitted, and what a run keeps of it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import pct_tf
from pct_tf.own_task.fitted_head import head_features
from pct_tf.own_task.match_fit import fit_match, fit_share
from pct_tf.runs.plan import make_plan
from pct_tf.tasks import presets
from pct_tf.tasks.task_file import load_task
from pct_tf.training import loop
from tests import tiny

XNLI, ROWS = load_task("xnli"), tiny.labelled(tiny.make_pairs(12))


def test_the_fit_recovers_the_rule_that_drew_the_labels():
    generator = np.random.default_rng(0)
    scores, slopes, intercepts = generator.normal(0.4, 0.1, 5000), np.array([8, -2, -6]), np.array([-3, 1, 2])
    labels = (scores[:, None] * slopes + intercepts + generator.gumbel(size=(5000, 3))).argmax(1)
    found = fit_match(scores, labels, 3)
    np.testing.assert_allclose(found[0], slopes, atol=0.6)
    np.testing.assert_allclose(found[1], intercepts, atol=0.3)


def test_equal_scores_give_the_labels_shares_even_if_one_has_no_pair():
    slopes, intercepts = fit_match(np.full(40, 0.3, np.float32), np.array([0] * 30 + [1] * 10), 3)
    np.testing.assert_allclose(softmax(0.9 * slopes + intercepts), [0.75, 0.25, 0], atol=0.01)


@pytest.mark.parametrize(
    ("gap", "cloze_margin", "least", "most"), [(2, 30, 0.79, 0.8), (0, 30, 0, 0.4), (2, 1, 0, 0.6)]
)
def test_the_match_gets_its_share_only_if_it_tells_and_overrules_little(gap, cloze_margin, least, most):
    labels = np.arange(60) % 2
    scores = np.random.default_rng(1).normal(size=60) + gap * labels
    slopes, intercepts = fit_match(scores, labels, 2)
    share = fit_share(cloze_margin * np.eye(2)[labels], scores[:, None] * slopes + intercepts, labels, 0.8)
    assert least <= share <= most


def test_a_share_that_is_asked_for_is_not_lowered():
    assert presets.resolve(XNLI, "fewshot", {}).fit_match_share
    assert not presets.resolve(XNLI, "fewshot", {"match_share": 0.8}).fit_match_share


@pytest.mark.parametrize("pairs", [1000, 5000, 40_000])
def test_one_pair_more_makes_no_great_difference_to_the_updates(tmp_path, pairs):
    rows = tiny.labelled(tiny.make_pairs(pairs + 1))
    fewer, more = (make_plan("xnli", tmp_path, train=each).settings for each in (rows[:-1], rows))
    assert more.epochs / more.batch_size == pytest.approx(fewer.epochs / fewer.batch_size, rel=0.1)


def test_a_dev_share_holds_pairs_out_and_gives_a_score_and_a_task_may_be_a_dict(tiny_model, tmp_path, caplog):
    words = {"entailment": "Yes", "neutral": "Maybe", "contradiction": "No"}
    task = {"labels": list(words), "words": words, "templates": {"en": "{premise} {mask}, {hypothesis}"}}
    run = pct_tf.train(task, train=ROWS, model=tiny_model, out=tmp_path, epochs=1, dev_share=0.25)
    assert (run.validation["kind"], run.validation["pairs"]) == ("held out", 3)
    assert "training starts from an NLI model" in caplog.text


@pytest.mark.parametrize(
    ("task", "overrides"), [("pawsx", {}), ("xnli", {"prompt": "default"}), ("xnli", {"method": "ft"})]
)
def test_with_no_mask_between_the_sentences_the_preset_drops_it_and_the_flag_is_refused(task, overrides):
    assert presets.resolve(XNLI, "fewshot", {}).match_share > 0
    assert presets.resolve(load_task(task), "fewshot", overrides).match_share == 0
    with pytest.raises(pct_tf.InputError, match="between the sentences"):
        presets.resolve(load_task(task), "fewshot", {**overrides, "match_share": 0.5})


@pytest.mark.parametrize("keep", ["last", "best"])
def test_a_run_keeps_the_match_of_its_kept_weights_through_a_stop(tiny_model, tmp_path, monkeypatch, caplog, keep):
    # With its labels moved round, dev is at its best before the model has learned.
    dev = ROWS.assign(label=np.roll(ROWS["label"], 1)) if keep == "best" else None
    options = {"train": ROWS, "dev": dev, "model": tiny_model, "out": tmp_path, "keep": keep, "max_length": 40}
    options |= {"epochs": 6, "learning_rate": 0.02, "checkpoint_every": 12, "seed": 2}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop.Checkpoints, "restore_best", lambda *_: 1 / 0)
        pct_tf.train("xnli", **options)
    pct_tf.train("xnli", **options)
    assert "resuming at step 12 of 12" in caplog.text
    assert caplog.text.count("pairs cut to fit") == (2 if keep == "best" else 1)

    run, stored, pairs = pct_tf.load(tmp_path), tiny.run_weights(tmp_path), tiny.make_pairs(12)
    assert (run._trained.folder.record().kept_epoch < 6) == (keep == "best")
    expected = fit_match(run._trained.compute(head_features, pairs).values[:, -1], pairs["label"].to_numpy(), 3)
    assert np.abs(expected[0]).max() > 0.1
    np.testing.assert_allclose([stored["token_match.slopes"], stored["token_match.intercepts"]], expected, atol=1e-3)
    np.testing.assert_equal(
        run._trained.predictor().classifier.model.fitted_head.slopes.numpy(), stored["token_match.slopes"]
    )


def test_scores_with_and_without_calibration_take_one_pass(tiny_model, tmp_path, monkeypatch):
    run, passes = pct_tf.train("xnli", train=ROWS, model=tiny_model, out=tmp_path, epochs=1), []
    run.calibrate(tiny.labelled(tiny.make_pairs(20, start=50)))
    compute = run._trained.compute
    monkeypatch.setattr(run._trained, "compute", lambda *arguments: passes.append(1) or compute(*arguments))
    run.evaluate(ROWS, calibrated=False)
    run.evaluate(ROWS)
    first, second = (pd.read_csv(path)["probability_neutral"] for path in tmp_path.glob("evaluations/*.csv"))
    assert len(passes) == 1 and (first != second).all()
    run.evaluate(ROWS[::-1])
    assert len(passes) == 2
