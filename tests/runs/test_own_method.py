"""A user's own method: the docs' page as it is written, and subclasses that change more."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tf_keras as keras
from scipy.spatial.distance import jensenshannon
from scipy.special import log_softmax

import pct_tf
from pct_tf.cli.main import main
from pct_tf.report.sections import build_report
from pct_tf.training import loop
from pct_tf.training.dropout import Dropout
from tests import processes, tiny

PAGE = (processes.CHECKOUT / "docs" / "own-method.md").read_text()
ROWS = tiny.labelled(tiny.make_pairs(6))


@pytest.fixture
def page_folder(tiny_data, tmp_path, monkeypatch):
    (tmp_path / "js.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    (tmp_path / "data").symlink_to(tiny_data)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("js", None)


def test_the_page_runs_as_written(page_folder, tiny_model, capsys):
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        small = ["--model", str(tiny_model), "--epochs", "1"] if line.startswith("pct train") else []
        assert main([*shlex.split(line)[1:], *small]) == 0, capsys.readouterr().err
    compared = pd.read_csv("report/comparisons.csv")
    assert compared[["system", "baseline"]].to_numpy().tolist() == [["js, K=16", "PCT, K=16"]]
    assert json.loads((page_folder / "runs/js/run.json").read_text())["own_method"]["settings"] == {"scale": 8.0}
    assert tiny.largest_difference("runs/js", "runs/pct") > 0

    log_p, log_q = log_softmax(np.random.default_rng(0).normal(size=(2, 4, 9)), axis=-1)
    model = sys.modules.pop("js").JSModel.from_pretrained(tiny_model)
    expected = jensenshannon(np.exp(log_p), np.exp(log_q), axis=1) ** 2
    np.testing.assert_allclose(model.consistency(log_p, log_q), expected, rtol=1e-6)

    assert main(["export", "runs/js", "--to", "huggingface", "--out", "exported"]) == 0
    assert "js" not in sys.modules, "opening a run imports nothing"


@pytest.fixture
def ideas(page_folder):
    (page_folder / "ideas.py").write_text(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    yield runpy.run_path("ideas.py")
    sys.modules.pop("ideas", None)


def first_batch(model, pairs=ROWS, **options):
    return {name: values[0] for name, values in next(iter(pct_tf.make_dataset(pairs, model=model, **options))).items()}


def test_the_pages_ideas_about_data_run_as_written(ideas, tiny_model, monkeypatch, capsys):
    from experiments import run_fewshot

    monkeypatch.setattr("experiments.runner.process.in_new_process", lambda name, function: function())
    words = shlex.split(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1])[2:]
    small = ["--model", str(tiny_model), "--seeds", "1", "--epochs", "1", "--sample", "3", "--languages", "en,de"]
    assert run_fewshot.main([*words, *small]) == 0
    report, (plain,) = capsys.readouterr().out, Path().glob("runs/fewshot/pct-*")
    for name in ("third-view", "code-switched", "german-words"):
        (folder,) = Path().glob(f"runs/fewshot/{name}-*")
        assert re.search(rf"^{name}, K=16 .* PCT, K=16", report, re.MULTILINE)
        assert tiny.largest_difference(folder, plain) > 0
        assert json.loads((folder / "run.json").read_text())["needs_class"] == (name == "german-words")
    run = pct_tf.load(folder, method="ideas:WORDS")
    assert (run.export("export") / "saved_model.pb").exists()  # which compares its answers with the run's


class EnglishTwice(pct_tf.PCTModel):
    def views(self, pairs, other_language, random):
        return [pairs, pairs]


def test_a_method_answers_in_the_templates_that_it_trained_in(ideas, tiny_model):
    def train(method):
        return pct_tf.train(
            "xnli", train=ROWS, model=tiny_model, preset="paper-fullshot", method=method, out=method.name
        )

    def asked_apart(model):
        answers = {code: model.predict(ROWS.assign(language=code)).filter(like="prob") for code in ("en", "de", "ar")}
        return [code for code in ("de", "ar") if np.abs(answers[code] - answers["en"]).max(axis=None) > 1e-5]

    one, two, drawn = map(train, (pct_tf.Method("twice", EnglishTwice), ideas["SWITCHED"], ideas["THIRD"]))
    assert [asked_apart(run) for run in (pct_tf.load(one.path), two, drawn)] == [[], ["de"], ["de", "ar"]]
    two.export("served")  # which compares its answers with the run's in every language
    manifest = json.loads((two.export("exported", to="huggingface") / "pct.json").read_text())
    assert list(manifest["templates"]) == ["en", "de"]
    test = ROWS.assign(language="ar")
    results = [one.evaluate(test), one.evaluate(test, templates="own"), two.evaluate(test), drawn.evaluate(test)]
    notes = [" ".join(build_report([result]).sections[0].systems[0].caveats) for result in results]
    expected = ["source template, as it trained in no other", "though it trained only in that of en"]
    expected += ["the templates of en, de", "Tested in each language's own template."]
    assert all(words in note for words, note in zip(expected, notes, strict=True))


def test_a_third_view_gives_the_mean_of_two_pct_losses(ideas, tiny_model):
    model, plain = (kind.from_pretrained(tiny_model) for kind in (ideas["ThirdView"], pct_tf.PCTModel))
    part = first_batch(model)
    assert part["slots"].shape[0] == 3 and np.any(part["templates"][1] != part["templates"][2])
    twos = [plain.pair_losses({**part, "slots": tf.gather(part["slots"], [0, n])}, Dropout())[0] for n in (1, 2)]
    for name, values in model.pair_losses(part, Dropout())[0].items():
        np.testing.assert_allclose(values, (twos[0][name] + twos[1][name]) / 2, rtol=1e-4, atol=1e-6)


def test_switched_text_reaches_the_model(ideas, tiny_model):
    model = ideas["CodeSwitched"].from_pretrained(tiny_model)
    text = model.setup.pretrained.tokenizer.encode("Mann")
    ids = first_batch(model)["input_ids"].numpy().ravel().tolist()
    assert 0 < sum(ids[at : at + len(text)] == list(text) for at in range(len(ids))) < len(ROWS)


def test_a_languages_words_answer_only_its_questions(ideas, tiny_model):
    own = ideas["GermanWords"].from_pretrained(tiny_model, whole_vocabulary=False)
    german = {"extends": "xnli", "words": own.label_words("de")}
    models = [own, pct_tf.PCTModel.from_pretrained(tiny_model), pct_tf.PCTModel.from_pretrained(tiny_model, german)]
    ours, english, german = (
        each.predict(pct_tf.make_dataset(ROWS.assign(language=["en", "de"] * 3), model=each, training=False), verbose=0)
        for each in models
    )
    np.testing.assert_allclose(ours[::2], english[::2], atol=1e-5)
    np.testing.assert_allclose(ours[1::2], german[1::2], atol=1e-5)
    assert np.abs(english - german).min() > 1e-4


def test_runs_from_before_and_after_an_edit_stay_apart(page_folder, tiny_model):
    def train(out, seed):
        sys.modules.pop("js", None)
        return pct_tf.train("xnli", train=ROWS, model=tiny_model, epochs=1, method="js:METHOD", out=out, seed=seed)

    source = page_folder / "js.py"
    first = train("runs/first", 1).evaluate(ROWS)
    source.write_text(f"# A comment.\nUNUSED = 1\n{source.read_text()}")
    second = train("runs/second", 2).evaluate(ROWS)
    source.write_text(source.read_text().replace("axis=-1) / 2", "axis=-1) / 20"))
    with pytest.raises(pct_tf.InputError, match="the code of JSModel has changed"):
        train("runs/first", 1)
    third = train("runs/third", 3).evaluate(ROWS)
    rescored = pct_tf.load("runs/first", method="js:METHOD").evaluate(ROWS)
    old, new = (each["run"]["own_method"]["code"] for each in (first, third))
    systems = build_report([first, second, third, rescored]).sections[0].systems
    assert {system.name: len(system.results) for system in systems} == {
        f"js, code={old}": 2,
        f"js, code={new}": 1,
        f"js, scored with code={new}": 1,
    }


@pytest.mark.slow
def test_an_experiment_script_takes_the_method(page_folder, tiny_model, capsys):
    from experiments import run_fullshot

    flags = ["--model", str(tiny_model), "--seeds", "1", "--epochs", "1", "--sample", "3"]
    assert run_fullshot.main(["--method", "js:METHOD", *flags]) == 0
    assert re.search(r"^js\b", capsys.readouterr().out, re.MULTILINE)
    assert [path.name for path in page_folder.glob("runs/fullshot/*")] == [f"xnli-js-{tiny_model.name}-seed1"]


class Tilted(pct_tf.PCTModel):
    """A layer that Keras builds late, a loss term of its own, and other predictions."""

    def __init__(self, *args, strength, **kwargs):
        super().__init__(*args, **kwargs)
        self.strength, self.tilt = strength, keras.layers.Dense(3, kernel_initializer="zeros")

    def pair_losses(self, part, dropout):
        losses, logits = super().pair_losses(part, dropout)
        tilted = tf.nn.sparse_softmax_cross_entropy_with_logits(part["labels"], self.tilt(logits))
        return {"loss": losses["loss"] + tilted, "tilted_loss": tilted}, logits

    def label_logits(self, part, dropout):
        return self.strength * self.tilt(super().label_logits(part, dropout))


def test_a_method_that_changes_prediction_resumes_exports_and_asks_for_its_class(tiny_model, tmp_path, monkeypatch):
    method = pct_tf.Method("tilted", Tilted, {"strength": 5})
    options = {"train": ROWS, "model": tiny_model, "preset": "paper-fullshot", "epochs": 4, "learning_rate": 0.01}
    whole = pct_tf.train("xnli", out=tmp_path / "whole", method=method, **options)
    assert np.abs(tiny.run_weights(whole.path)["method.0"]).min() > 0
    assert pd.read_csv(whole.path / "history.csv")["tilted_loss"][0] == pytest.approx(np.log(3), abs=1e-5)

    out, rate = tmp_path / "broken", loop.current_rate
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "current_rate", lambda optimizer, step: rate(optimizer, step) + 0 / (step - 2))
        pct_tf.train("xnli", out=out, method=method, checkpoint_every=2, **options)
    with pytest.raises(pct_tf.InputError, match="own_method is"):
        pct_tf.train("xnli", out=out, method=pct_tf.Method("tilted", Tilted, {"strength": 6}), **options)
    pct_tf.train("xnli", out=out, method=method, **options)
    assert tiny.largest_difference(out, whole.path) == 0

    with pytest.raises(pct_tf.InputError, match=r"class Tilted.*Pass that Method"):
        pct_tf.load(out).predict(ROWS)
    with pytest.raises(pct_tf.InputError, match="not with the method pct"):
        pct_tf.load(out, method="pct")
    with pytest.raises(pct_tf.InputError, match="to train with the method tilted"):
        pct_tf.train("xnli", train=ROWS, out=tmp_path / "more", continue_from=out)
    run = pct_tf.load(out, method=method)
    pd.testing.assert_frame_equal(run.predict(ROWS), whole.predict(ROWS), atol=1e-6)
    assert (run.export(tmp_path / "export") / "saved_model.pb").exists()  # which compares its answers with the run's
    with pytest.raises(pct_tf.InputError, match="transformers has no class"):
        run.export(tmp_path / "other", to="huggingface")


class OtherWords(pct_tf.PCTModel):
    def __init__(self, backbone, label_ids, **kwargs):
        super().__init__(backbone, label_ids[::-1], **kwargs)


def test_a_constructor_that_changes_prediction_is_noticed(tiny_model, tmp_path):
    pct_tf.train("xnli", train=ROWS, model=tiny_model, out=tmp_path, epochs=1, method=pct_tf.Method("x", OtherWords))
    with pytest.raises(pct_tf.InputError, match="changes how it predicts"):
        pct_tf.load(tmp_path).predict(ROWS)


class Averaged(pct_tf.PCTModel):
    def consistency(self, log_p, log_q):
        return tf.reduce_mean(super().consistency(log_p, log_q))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda: pct_tf.Method("PCT", Averaged), "name of a built-in method"),
        (lambda: pct_tf.Method("../x", Averaged), "a method's name"),
        (lambda: pct_tf.Method("x"), "needs its model"),
        (lambda: pct_tf.Method("x", dict), "subclass of pct_tf.PCTModel"),
        (lambda: pct_tf.Method("x", Averaged, {"f": print}), "JSON values"),
        (lambda: pct_tf.Method("x", Averaged, {"dropout": 0.5}), "comes from the run's settings"),
        (lambda: pct_tf.Method("x", Averaged), "one value for each pair"),
        (lambda: pct_tf.Method("x", Averaged, {"heat": 1}), "does not take the settings"),
        (lambda: pct_tf.Method("x", Averaged, cross_lingual=False), "consistency would never be called"),
        (lambda: Averaged, r"pct_tf.Method\(NAME"),
        (lambda: "js.py:METHOD", "MODULE:NAME"),
        (lambda: "no_such_module:METHOD", "cannot import no_such_module"),
        (lambda: "json:loads", "is not a Method"),
    ],
)
def test_a_wrong_method_is_refused_before_the_run_begins(tiny_model, tmp_path, method, message):
    with pytest.raises(pct_tf.InputError, match=message):
        pct_tf.train("xnli", train=ROWS, model=tiny_model, out=tmp_path, preset="paper-fullshot", method=method())
    assert not (tmp_path / "run.json").exists()
