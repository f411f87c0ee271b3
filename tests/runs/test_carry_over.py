"""Retraining keeps a run's calibration and threshold, or is refused before it starts."""

import shutil

import numpy as np
import pandas as pd
import pytest

import pct_tf
from pct_tf.runs import calibrate, set_threshold, train
from pct_tf.runs.carry_over import Carried
from tests import tiny

FIRST, SECOND = (tiny.labelled(tiny.make_pairs(45, start=start)) for start in (0, 50))
TRAFFIC = tiny.labelled(tiny.make_pairs(60, language="de", start=100))
SHARES = {"entailment": 8, "neutral": 1, "contradiction": 3}


@pytest.fixture(scope="module")
def original(tiny_nli, tmp_path_factory):
    return pct_tf.train(train=FIRST, model=tiny_nli, out=tmp_path_factory.mktemp("carried"))


@pytest.fixture
def run(original, tmp_path):
    copy = pct_tf.load(shutil.copytree(original.path, tmp_path / "run"))
    copy._trained._predictor = original._trained.predictor()
    return copy


def configure(run):
    run.calibrate(TRAFFIC, distribution=SHARES)
    run.set_threshold("neutral", wanted_precision=0.2, pairs=TRAFFIC)


def test_the_new_run_answers_as_if_it_had_been_set_by_hand_even_after_a_kill(run, tiny_nli, tmp_path, monkeypatch):
    configure(run)
    before, by_hand = run.predict(TRAFFIC), pct_tf.train(train=SECOND, model=tiny_nli, out=tmp_path / "by-hand")
    configure(by_hand)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Carried, "apply", lambda *_: 1 / 0)
        pct_tf.train(train=SECOND, model=tiny_nli, out=run.path, overwrite=True)
    assert pct_tf.load(run.path).predict(TRAFFIC).equals(before)
    monkeypatch.setattr(train, "_fit", None)
    pct_tf.train(train=SECOND, model=tiny_nli, out=run.path, overwrite=True)
    ours, expected = run.predict(TRAFFIC), by_hand.predict(TRAFFIC)
    assert ours["label"].equals(expected["label"]) and not ours.equals(before)
    np.testing.assert_allclose(ours.filter(like="probability"), expected.filter(like="probability"), atol=1e-3)
    assert run._trained.threshold().probability == pytest.approx(by_hand._trained.threshold().probability, abs=1e-3)


@pytest.mark.parametrize(
    ("pairs", "lost", "cause"),
    [
        (pd.concat([SECOND, TRAFFIC]), None, "fewer than 20 of its de pairs are left"),
        (SECOND.replace({"neutral": "other"}), None, "the labels have changed"),
        (SECOND, "calibration.parquet", "the calibration of .* does not hold the pairs"),
        (SECOND, "threshold.parquet", "the threshold of .* does not hold the pairs"),
    ],
)
def test_what_cannot_be_carried_over_is_refused_before_training(run, tiny_nli, monkeypatch, pairs, lost, cause):
    configure(run)
    if lost:
        (run.path / lost).unlink()
    monkeypatch.setattr(train, "_fit", None)
    with pytest.raises(pct_tf.InputError, match=f"{cause}.*To go without it, delete"):
        pct_tf.train(train=pairs, model=tiny_nli, out=run.path, overwrite=True)
    assert run._trained.threshold() and not (run.path / ".replacement").exists()


@pytest.mark.parametrize(("module", "name"), [(calibrate, "fit_languages"), (set_threshold, "expectation")])
def test_a_setting_that_a_retraining_overtakes_is_refused(run, tiny_nli, monkeypatch, module, name):
    real = getattr(module, name)

    def overtaken(*arguments):
        result = real(*arguments)
        pct_tf.import_model(tiny_nli, out=run.path, overwrite=True)
        return result

    monkeypatch.setattr(module, name, overtaken)
    with pytest.raises(pct_tf.InputError, match="trained again meanwhile"):
        run.calibrate(TRAFFIC) if module is calibrate else run.set_threshold("neutral", at=0.3)
    assert not [*run.path.glob("calibration.*"), *run.path.glob("threshold.*")]


def test_a_row_with_no_language_is_decided_as_the_calibrated_ones(run, tmp_path):
    plain = run.predict(TRAFFIC)
    configure(run)
    named, unnamed = run.predict(TRAFFIC), TRAFFIC.drop(columns="language")
    assert run.predict(unnamed).equals(named) and not named["label"].equals(plain["label"])
    assert (
        run.predict(TRAFFIC.assign(language="en")).filter(like="probability").equals(plain.filter(like="probability"))
    )


def test_calibrating_on_the_training_pairs_is_refused_for_that(run):
    with pytest.raises(pct_tf.InputError, match="trained on all of these pairs"):
        run.calibrate(FIRST)


@pytest.mark.parametrize("words", [("supported", "unsupported"), ("Faithful", "hallucinated"), (True, False)])
def test_a_file_that_says_only_supported_or_not_sets_a_three_label_run(run, words):
    is_supported = TRAFFIC["label"] == "entailment"
    pairs = TRAFFIC.assign(label=np.where(is_supported, *words))
    found = run.set_threshold("entailment", wanted_precision=0.5, pairs=pairs)
    assert found == run.set_threshold("entailment", wanted_precision=0.5, pairs=TRAFFIC)
    with pytest.raises(pct_tf.InputError, match="do not tell 'neutral'"):
        run.set_threshold("neutral", at=0.5, pairs=pairs)
    run.calibrate(pairs[is_supported | (pairs.index < 15)])
    share = run.predict(pairs[is_supported | (pairs.index < 15)])["probability_entailment"].mean()
    assert share == pytest.approx(2 / 3, abs=0.02)


def test_claims_labelled_0_and_1_need_a_map(run):
    pairs = TRAFFIC.set_axis(["document", "claim", "language", "label"], axis=1)
    pairs["label"] = (pairs["label"] == "entailment") * 1
    with pytest.raises(pct_tf.InputError, match="either may mean supported"):
        run.set_threshold("entailment", at=0.5, pairs=pairs)
    options = pct_tf.ReadOptions(label_map="1=entailment,0=neutral+contradiction")
    assert run.set_threshold("entailment", at=0.5, pairs=pairs, read_options=options)["labelled"] == 60


def test_a_run_reads_later_files_by_its_training_files_names(tiny_nli, tmp_path):
    own = FIRST.set_axis(["ticket", "reply", "language", "verdict"], axis=1)
    options = pct_tf.ReadOptions(premise_column="ticket", hypothesis_column="reply", label_column="verdict")
    run = pct_tf.train(train=own, read_options=options, model=tiny_nli, out=tmp_path)
    later = SECOND.set_axis(own.columns, axis=1).assign(text1="Other.", text2="Text.")
    assert run.predict(later).equals(run.predict(SECOND))
    assert run.evaluate(later)["average"] == run.evaluate(SECOND)["average"]
